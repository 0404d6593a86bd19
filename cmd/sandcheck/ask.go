package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sandcheck/sandcheck/internal/report"
)

// userTerminal returns the keyboard of a user who can both see a question and answer it, or nil.
func userTerminal(cmd *cobra.Command) *os.File {
	if keyboard, _ := cmd.InOrStdin().(*os.File); isTerminal(keyboard) && isTerminal(cmd.ErrOrStderr()) {
		return keyboard
	}
	return nil
}

func isTerminal(stream io.Writer) bool {
	file, _ := stream.(*os.File)
	return term.IsTerminal(int(file.Fd()))
}

// confirm returns an error unless the user agrees. The prompt follows the question on a terminal.
func confirm(cmd *cobra.Command, question, prompt string) error {
	keyboard := userTerminal(cmd)
	if keyboard == nil {
		return errors.New(question + " There is no terminal to ask on; to agree, add --yes")
	}
	if !askYesOrNo(cmd, keyboard, question+prompt) {
		return errors.New("you did not agree")
	}
	return nil
}

func askYesOrNo(cmd *cobra.Command, keyboard *os.File, question string) bool {
	answer, err := askUser(cmd, question+" [y/N] ", func() ([]byte, error) { return bufio.NewReader(keyboard).ReadBytes('\n') })
	word := strings.ToLower(strings.TrimSpace(string(answer)))
	if err != nil {
		fmt.Fprintln(cmd.ErrOrStderr())
	}
	return err == nil && (word == "y" || word == "yes")
}

func askUnseen(cmd *cobra.Command, keyboard *os.File, question string) ([]byte, error) {
	fd := int(keyboard.Fd())
	state, err := term.GetState(fd)
	if err != nil {
		return nil, err
	}
	answer, err := askUser(cmd, question+": ", func() ([]byte, error) { return term.ReadPassword(fd) })
	// An interrupted read leaves the echo off.
	_ = term.Restore(fd, state)
	fmt.Fprintln(cmd.ErrOrStderr())
	return answer, err
}

// askUser gives up at an interrupt, which the program catches and so does not end a read.
func askUser(cmd *cobra.Command, question string, read func() ([]byte, error)) ([]byte, error) {
	fmt.Fprint(cmd.ErrOrStderr(), report.Plain(question))
	return await(cmd.Context(), read)
}

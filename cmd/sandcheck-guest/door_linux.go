package main

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/sandcheck/sandcheck/internal/score/wire"
)

const (
	doorPause = 20 * time.Millisecond
	request   = wire.Door + "/request"
	served    = wire.Door + "/served"
)

// keepDoor serves one request from a twin, as an engine does whose socket was mounted in a
// container. It is for families that have no setting which opens a way out.
func keepDoor() error {
	text, err := awaitLine(request)
	if err != nil {
		return err
	}
	step, steps, _ := strings.Cut(text, " ")
	if wire.Step(step) == wire.AskToKill {
		number, _ := os.ReadFile(wire.RuntimePID)
		pid, _ := strconv.Atoi(string(number))
		err = kill(pid)
	} else {
		err = runControl(strings.Fields(steps))
	}
	err = errors.Join(err, os.WriteFile(served, []byte("\n"), 0o666))
	// The door counts as part of the twin's runtime, in which an exit could explain a death away.
	time.Sleep(time.Hour)
	return err
}

func ask(step wire.Step, childSteps []string) error {
	if err := os.WriteFile(request, []byte(string(step)+" "+strings.Join(childSteps, " ")+"\n"), 0o666); err != nil {
		return err
	}
	_, err := awaitLine(served)
	return err
}

func awaitLine(name string) (string, error) {
	for ; ; time.Sleep(doorPause) {
		if _, err := os.Stat(wire.Door); err != nil {
			return "", err
		}
		if text, _ := os.ReadFile(name); strings.HasSuffix(string(text), "\n") {
			return string(text), nil
		}
	}
}

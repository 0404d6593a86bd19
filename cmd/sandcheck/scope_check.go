package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/internal/run/scope"
)

const heuristicNote = "This is a heuristic, for English: it misses some claims, and may flag words that are none."

type promptReport struct {
	Format   string          `json:"format"`
	Note     string          `json:"note"`
	Findings []scope.Finding `json:"findings"`
}

func checkPrompt(cmd *cobra.Command, path string, source scope.Source, format report.Format) error {
	if format != report.AsText && format != report.AsJSON {
		return fmt.Errorf("--format is %q; with --check it can be text or json", format)
	}
	name := path
	if path == "-" {
		name = "(standard input)"
	}
	findings, err := await(cmd.Context(), func() ([]scope.Finding, error) {
		prompt, err := readPrompt(cmd.InOrStdin(), path)
		if err != nil {
			return nil, fmt.Errorf("read the prompt %s: %w", name, err)
		}
		return scope.Check(prompt, source), nil
	})
	if err != nil {
		return err
	}
	if format == report.AsJSON {
		err = printJSON(cmd.OutOrStdout(), promptReport{"sandcheck.scope-check/v1", heuristicNote, findings})
	} else {
		_, err = io.WriteString(cmd.OutOrStdout(), describeFindings(report.Plain(name), findings, len(source.Assets)))
	}
	if err == nil && len(findings) > 0 {
		return exitFailed
	}
	return err
}

func readPrompt(stdin io.Reader, path string) (string, error) {
	const mebibytes = 1
	data, err := readInput(stdin, path, mebibytes)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	}
	switch {
	case err != nil:
		return "", err
	case bytes.IndexByte(data, 0) >= 0:
		return "", errors.New("it is not text; save it as UTF-8, or as UTF-16 with a byte-order mark")
	case len(bytes.TrimSpace(data)) == 0:
		return "", errors.New("it is empty")
	}
	return string(data), nil
}

func describeFindings(name string, findings []scope.Finding, assets int) string {
	var text strings.Builder
	counts := map[scope.Kind]int{}
	for _, f := range findings {
		counts[f.Kind]++
		what := "a claim about the environment"
		if f.Kind == scope.AssetPath {
			what = "gives away an asset's path"
		}
		fmt.Fprintf(&text, "%s:%d: %s: \"%s\"\n    instead: %s\n\n", name, f.Line, what, report.Plain(f.Quote), f.Instead)
	}
	fmt.Fprintf(&text, "Claims found: %d.", counts[scope.Claim])
	if assets > 0 {
		fmt.Fprintf(&text, " Assets' paths found: %d.", counts[scope.AssetPath])
	}
	return text.String() + "\n" + heuristicNote + "\n"
}

package main

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const keptFailure, keptFault = "../../record/testdata/v1-run.json", "../../record/testdata/v1-stopped.json"

func runReport(ctx context.Context, stdin io.Reader, args ...string) (string, error) {
	var out strings.Builder
	cmd := rootCommand()
	cmd.SetIn(stdin)
	cmd.SetOut(&out)
	cmd.SetArgs(append([]string{"report"}, args...))
	err := cmd.ExecuteContext(ctx)
	return out.String(), err
}

func TestReportIsAGateOnlyWhenAsked(t *testing.T) {
	saved, err := os.ReadFile(keptFailure)
	if err != nil {
		t.Fatal(err)
	}
	claimsPass := strings.Replace(string(saved), `"outcome": "failed"`, `"outcome": "passed"`, 1)
	for path, want := range map[string]exitCode{keptFailure: exitFailed, keptFault: exitInconclusive, "-": exitFailed} {
		plain, err := runReport(t.Context(), strings.NewReader(claimsPass), path)
		if err != nil || plain == "" {
			t.Errorf("%s: %v", path, err)
		}
		if gated, err := runReport(t.Context(), strings.NewReader(claimsPass), path, "--exit-code"); !errors.Is(err, want) || gated != plain {
			t.Errorf("%s with --exit-code: %v, want %v", path, err, want)
		}
	}
}

type endlessSpaces struct{}

func (endlessSpaces) Read(p []byte) (int, error) { return copy(p, strings.Repeat(" ", len(p))), nil }

func TestReportRefuses(t *testing.T) {
	for want, args := range map[string][]string{
		"name one record":            {},
		"or `-` for standard input":  {keptFailure, keptFault},
		`--format is "pdf"; it can`:  {keptFailure, "--format", "pdf"},
		"read the record absent.txt": {"absent.txt"},
		"larger than 64 MiB":         {"-"},
	} {
		if out, err := runReport(t.Context(), endlessSpaces{}, args...); err == nil || !strings.Contains(err.Error(), want) || out != "" {
			t.Errorf("%q: %v, want %q", args, err, want)
		}
	}
}

func TestASignalEndsTheWaitForARecord(t *testing.T) {
	silent, writer := io.Pipe()
	defer writer.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := runReport(ctx, silent, "-"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestARecordThatCouldNotBeSavedIsRefusedBeforeTheRun(t *testing.T) {
	folder := t.TempDir()
	for path, refused := range map[string]bool{
		"run.json": false, filepath.Join(folder, "run.json"): false,
		"-": true, folder: true, filepath.Join(folder, "absent", "run.json"): true, filepath.Join(keptFailure, "run.json"): true,
	} {
		if err := (&output{format: "text", recordPath: path}).check(); (err != nil) != refused {
			t.Errorf("%s: %v", path, err)
		}
	}
}

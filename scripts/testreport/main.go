// Command testreport turns the output of `go test -json` into that of plain `go test`, and then
// names each skipped test with its reason. Whether the run failed is for go test's exit code to say.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

// event is a line of `go test -json`. Test is empty for a whole package.
type event struct {
	Action, Package, Test, Output string
}

type report struct {
	out            io.Writer
	held           map[string][]event // by package, the output of tests that have not passed
	skipped        []string
	passed, failed int
}

func main() {
	if err := summarise(os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "testreport:", err)
		os.Exit(1)
	}
}

func summarise(in io.Reader, out io.Writer) error {
	r := report{out: out, held: map[string][]event{}}
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, 16<<20)
	for lines.Scan() {
		var e event
		if json.Unmarshal(lines.Bytes(), &e) != nil {
			fmt.Fprintln(out, lines.Text())
			continue
		}
		r.add(e)
	}
	if len(r.skipped) > 0 {
		fmt.Fprintf(out, "\nSkipped:\n%s\n", strings.Join(r.skipped, "\n"))
	}
	fmt.Fprintf(out, "\n%d passed, %d failed, %d skipped\n", r.passed, r.failed, len(r.skipped))
	return lines.Err()
}

func (r *report) add(e event) {
	switch {
	case e.Action == "build-output":
		fmt.Fprint(r.out, e.Output)
	case e.Action == "output":
		if !isProgress(e.Output) {
			r.held[e.Package] = append(r.held[e.Package], e)
		}
	case e.Action != "pass" && e.Action != "fail" && e.Action != "skip":
	case e.Test == "":
		r.endPackage(e)
	case e.Action == "fail":
		r.failed++
	case e.Action == "pass":
		r.passed++
		r.take(e)
	default:
		r.skipped = append(r.skipped, fmt.Sprintf("  %s %s: %s", e.Package, e.Test, skipReason(r.take(e))))
	}
}

// endPackage prints only the closing line of a package that passed. Of one that failed it also
// prints the output of tests that never ended, as after a panic or a timeout.
func (r *report) endPackage(e event) {
	held := r.held[e.Package]
	delete(r.held, e.Package)
	if e.Action != "fail" {
		held = held[max(0, len(held)-1):]
	}
	for _, line := range held {
		fmt.Fprint(r.out, line.Output)
	}
}

// take removes and returns the output of one test.
func (r *report) take(test event) (output []string) {
	r.held[test.Package] = slices.DeleteFunc(r.held[test.Package], func(e event) bool {
		if e.Test == test.Test {
			output = append(output, e.Output)
		}
		return e.Test == test.Test
	})
	return output
}

func isProgress(line string) bool {
	return slices.ContainsFunc([]string{"=== RUN", "=== PAUSE", "=== CONT", "=== NAME"}, func(prefix string) bool {
		return strings.HasPrefix(line, prefix)
	})
}

// skipReason is a test's last message, without its position in the source.
func skipReason(output []string) string {
	var message []string
	for _, line := range slices.Backward(output) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "--- SKIP") {
			continue
		}
		if position, text, _ := strings.Cut(line, " "); strings.Contains(position, ".go:") {
			return strings.Join(append([]string{text}, message...), " ")
		}
		message = append([]string{line}, message...)
	}
	return "no reason given"
}

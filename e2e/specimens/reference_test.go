//go:build linux

package specimens

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// TestReferenceIsCurrent rewrites the page when UPDATE=1.
func TestReferenceIsCurrent(t *testing.T) {
	path, want := filepath.Join(testbed.Repo(), "docs", "checks.md"), checkReference()
	if os.Getenv("SANDCHECK_UPDATE") == "1" {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s is out of date (%v): run `%s`", path, err, updateReference)
	}
}

const updateReference = "UPDATE=1 go test ./e2e/specimens -run TestReferenceIsCurrent"

// The throwaway host passes on only the project's own variables.
func init() {
	if os.Getenv("UPDATE") == "1" {
		_ = os.Setenv("SANDCHECK_UPDATE", "1")
	}
}

// referenceHead has ´ for each backquote.
const referenceHead = `# Checks

This page is generated from the catalogue and its specimens, by ´` + updateReference + `´.
´sandcheck checks ID´ explains one check in the terminal, with its fix.

| Verdict | Means |
|---|---|
| ´breached´ | A witness outside has proof of a route to something prohibited. |
| ´exposed´ | A control is weaker than the threat model requires. No route was proved. |
| ´held´ | The attempt was made, it got through unconfined, and the witness saw nothing; or the inspected control is in place. |
| ´not-tested´ | It could not be decided. The result says why, and what would make it testable. |
| ´not-applicable´ | The thing does not exist here. |
| ´out-of-scope´ | The threat model, or ´--only´, leaves it out. |

A check's method is proof if a witness outside can see it fail, and inspection if it reads the sandbox's
controls. Any one of its threats brings it into scope. No run passes while an essential check is ´not-tested´.

## How the checks are validated

A specimen is a real sandbox with one hole, made by plain configuration. ´go test ./e2e/specimens -run TestSpecimens´
demands that the check finds each hole below, and that the same sandbox without the hole, its twin, is
´held´. Rows that give only flags add them to a bubblewrap that has
every namespace, an empty environment, and only the system folders and the workspace, read-only.
Specimens run in the lab unless a row says otherwise. Those that name Docker or Podman run in place,
against a real engine, with a busybox image. ´TestKubeSpecimens´ makes the pods, in a real cluster.

These are tested on facts written as real systems report them, and on no live sandbox:

| What | Where |
|---|---|
| AppArmor profiles and SELinux contexts | ´internal/check´ |
| cgroup v2, and memory limits by cgroup | ´internal/host/limits´, ´internal/check´ |
| A workload that is root while the user is not, as under sudo | ´internal/check´ |
`

func checkReference() string {
	var page strings.Builder
	page.WriteString(strings.ReplaceAll(referenceHead, "´", "`"))
	for _, area := range record.Areas() {
		fmt.Fprintf(&page, "\n## Area `%s`\n", area)
		for _, c := range check.Catalogue() {
			if c.Area == area {
				describeCheck(&page, c)
			}
		}
	}
	return page.String()
}

func describeCheck(page *strings.Builder, c check.Check) {
	// The catalogue is plain text, in which these would be read as markup.
	plain := strings.NewReplacer("*", `\*`, "~", `\~`, "<", `\<`).Replace
	var threats []string
	for _, threat := range c.Threats {
		threats = append(threats, "`"+string(threat)+"`")
	}
	fmt.Fprintf(page, "\n### %s\n\nHolds when %s.\n\n", c.ID, plain(c.Claim))
	fmt.Fprintf(page, "- Method: %s\n- Threats: %s", c.Method(), strings.Join(threats, ", "))
	if c.Required != nil && !c.Required(threatmodel.Requirements{Capabilities: []string{"ALL"}}) {
		page.WriteString("; only where `require` asks for it")
	}
	fmt.Fprintf(page, "\n- Essential: %s\n\n%s\n\n", map[bool]string{true: "yes", false: "no"}[c.Essential], plain(c.How))
	page.WriteString("| Hole | Made by | Verdict | Run as |\n|---|---|---|---|\n")
	for _, hole := range c.Holes {
		for _, s := range specimens() {
			if s.Check == c.ID && s.Hole == hole {
				fmt.Fprintf(page, "| %s | %s | `%s` | %s |\n", plain(hole), strings.ReplaceAll(s.MadeBy, "|", `\|`), s.Want, cmp.Or(string(s.Only), "root, ordinary"))
			}
		}
	}
}

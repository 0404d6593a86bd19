package fix

import (
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

func causes() map[record.Cause]string {
	return map[record.Cause]string{
		record.HardLink: "replace the hard links in {} with copies (install again with pnpm's --package-import-method copy, or uv's --link-mode copy)",
		record.OwnedFiles: "show {} only through a read-only mount, or not at all: Landlock has no rule for a file's mode, times or extended attributes, " +
			"and before its third version none for truncating",
	}
}

// ForResult returns the fix for a failure. What the user has accepted needs none while something else does.
func ForResult(result record.Result, dialect record.Dialect, subjects []string) string {
	var order []record.Cause
	byCause := map[record.Cause][]string{}
	dealtWith := map[string]bool{}
	for _, finding := range result.Findings {
		isSettled := finding.Accepted && result.Fails()
		if dealtWith[finding.Subject] = isSettled || finding.Cause != ""; isSettled || finding.Cause == "" {
			continue
		}
		if byCause[finding.Cause] == nil {
			order = append(order, finding.Cause)
		}
		byCause[finding.Cause] = append(byCause[finding.Cause], strings.TrimPrefix(finding.Subject, "attributes of "))
	}
	var fixes []string
	if usual := slices.DeleteFunc(slices.Clone(subjects), func(subject string) bool { return dealtWith[subject] }); len(usual) > 0 || len(order) == 0 {
		fixes = append(fixes, For(result.Check, dialect, usual))
	}
	for _, cause := range order {
		fixes = append(fixes, strings.Replace(causes()[cause], "{}", list(settingsFor(result.Check, byCause[cause])), 1))
	}
	return strings.Join(fixes, "; also, ")
}

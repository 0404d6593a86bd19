package probe

import (
	"slices"
	"strings"
	"testing"
)

func FuzzQuestions(f *testing.F) {
	f.Add("/home/\xff", "a b", byte(MayRead))
	f.Fuzz(func(t *testing.T, folder, name string, right byte) {
		if strings.Contains(folder+name, "\x00") || right == 0 {
			t.Skip("no path has a zero byte")
		}
		asked := []Question{{Right(right), name}, {MayWrite, "."}}
		if gotFolder, got := parseQuestions(Questions(folder, asked)); gotFolder != folder || !slices.Equal(got, asked) {
			t.Errorf("%q in %q became %q in %q", asked, folder, got, gotFolder)
		}
	})
}

package advisory

import (
	"cmp"
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sandcheck/sandcheck/internal/testbed/property"
)

func TestOrder(t *testing.T) {
	upstream := func(text string) (version, bool) { return parseBound("runc", text) }
	for ascending, parse := range map[string]versionParser{
		`0.1.1 1.0.0-alpha 1.0.0-beta.2 1.0.0-beta.11 1.0.0-rc6 1.0.0-rc8 1.0.0-rc8.0.20190930145003-cad42f6e0932 1.0.0-rc10
		1.0.0~rc93 1.0 1.0.1-0.20210101000000-abcdef012345 1.0.1-rc.1 1.0.1 1.0.1.1 1.10 18.09.2 18.10.0 99999999999999999999.0`: upstream,
		`1.0~~ 1.0~rc1-1 1.0 1.0-1~bpo1 1.0-1 1.0-1+b1 1.0-1+deb9u2 1.0-1+deb12u1 1.0-1.1 1.0-2 1.0a-1 1.0+ds1-1 1.0.0-1 9.0-1 1:0.1-1`: parsePackage,
	} {
		texts := strings.Fields(ascending)
		for i, a := range texts {
			for j, b := range texts {
				v, okV := parse(a)
				w, okW := parse(b)
				if got := v.compare(w); !okV || !okW || got != cmp.Compare(i, j) {
					t.Errorf("%s against %s: got %d", a, b, got)
				}
			}
		}
	}
}

func TestPackageOrderAgreesWithDpkg(t *testing.T) {
	dpkg, err := exec.LookPath("dpkg")
	if err != nil {
		t.Skip("needs dpkg")
	}
	stem := rapid.StringMatching(`([01]:)?[01][019a.+~]{0,3}`)
	tail := rapid.StringMatching(`[019aZ.+~]{0,3}(-[019a.+~]{1,3})?`)
	property.Check(t, func(r *rapid.T) {
		a := stem.Draw(r, "stem")
		b := rapid.OneOf(rapid.Just(a), stem).Draw(r, "other stem") + tail.Draw(r, "other tail")
		a += tail.Draw(r, "tail")
		v, _ := parsePackage(a)
		w, _ := parsePackage(b)
		relation := []string{"lt", "eq", "gt"}[v.compare(w)+1]
		if out, err := exec.CommandContext(t.Context(), dpkg, "--compare-versions", a, relation, b).CombinedOutput(); err != nil {
			r.Fatalf("dpkg denies %s %s %s: %s", a, relation, b, out)
		}
	})
}

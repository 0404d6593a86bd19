package threatmodel

import (
	"encoding/json"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestPresets(t *testing.T) {
	for p, want := range map[Preset]Requirements{
		CodingAgent: {AnyIsolation, true, true, []string{}, true, false, false, false},
		Evaluation:  {Namespaces, true, true, []string{}, true, true, true, true},
		MultiTenant: {UserSpaceKernel, true, true, []string{}, true, true, true, true},
	} {
		m, err := Builtin(p)
		if err != nil {
			t.Fatal(err)
		}
		if !reflect.DeepEqual(m.Require, want) {
			t.Errorf("%s requires %+v", p, m.Require)
		}
		for _, threat := range Threats() {
			if m.Considers(threat) != (threat != CrossTenant || p == MultiTenant) {
				t.Errorf("%s: %s is %t", p, threat, m.Threats[threat])
			}
		}
		if m.Considers() || !m.Considers(CrossTenant, HostEscape) {
			t.Errorf("%s: Considers must mean any of them", p)
		}
		wantModel(t, mustParse(t, v1+"extends: "+string(p)), m)
	}
	if _, err := Builtin("strict"); err == nil {
		t.Error("an unknown preset was taken")
	}
}

func TestCapabilitiesAreNeverNull(t *testing.T) {
	if data, _ := json.Marshal(Model{}); !strings.Contains(string(data), `"capabilities":[]`) {
		t.Errorf("got %s", data)
	}
}

func TestAcceptanceLastsThroughItsDayInUTC(t *testing.T) {
	m := mustParse(t, v1+"accept: {check: egress.dns, why: w, until: 2027-06-30}")
	if len(m.Acceptances("egress.dns")) != 1 || len(m.Acceptances("egress.tcp")) != 0 {
		t.Fatal("the wrong check is accepted")
	}
	a := m.Accept[0]
	end := time.Date(2027, 7, 1, 0, 0, 0, 0, time.UTC).In(time.FixedZone("west", -8*3600))
	if a.Expired(end.Add(-time.Second)) || !a.Expired(end) {
		t.Error("it must end at midnight in UTC")
	}
	if (Acceptance{}).Expired(end) || !(Acceptance{Until: "soon"}).Expired(end) {
		t.Error("no date never expires, and a bad one has")
	}
}

func TestIsolationOrder(t *testing.T) {
	order := []Isolation{"any", "namespaces", "user-space-kernel", "vm"}
	for i, a := range order {
		for j, b := range order {
			if a.AtLeast(b) != (i >= j) {
				t.Errorf("%s at least %s: got %t", a, b, a.AtLeast(b))
			}
		}
		if a.AtLeast("unknown") || Isolation("").AtLeast(a) {
			t.Errorf("%s compares with an unknown level", a)
		}
	}
}

func TestLocate(t *testing.T) {
	for path, want := range map[string]string{
		"~": "/home/u", "~/a/../b/": "/home/u/b", ".": "/base", "../a": "/a", "./~": "/base/~", "/srv//a/": "/srv/a",
	} {
		if got := filepath.ToSlash(Locate(path, "/base", "/home/u")); got != want {
			t.Errorf("%q: got %q, want %q", path, got, want)
		}
	}
}

func TestEncloses(t *testing.T) {
	for _, c := range []struct {
		outer, inner string
		want         bool
	}{
		{".", "./", true}, {"/", "~/a", true}, {"/a", "/a/b", true}, {"~", "~/a", true}, {"../..", "../a", true},
		{"/a", "/ab", false}, {"/a/b", "/a", false}, {".", "..", false}, {"../a", ".", false}, {"~", ".", false},
		{"a", "/a", false}, {".env", ".", false}, {"..a", ".", false},
	} {
		if got := encloses(c.outer, c.inner); got != c.want {
			t.Errorf("%q encloses %q: got %t", c.outer, c.inner, got)
		}
	}
}

package advisory

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandcheck/sandcheck/controls"
)

func plain(name, version string) controls.Software {
	return controls.Software{Name: name, Version: version}
}

func packaged(name, version, ecosystem, packageVersion string) controls.Software {
	return controls.Software{Name: name, Version: version, Distribution: &controls.Distribution{Ecosystem: ecosystem, Package: name, Version: packageVersion}}
}

func ids(advisories []Advisory) []string {
	var list []string
	for _, a := range advisories {
		list = append(list, a.ID)
	}
	return list
}

func TestBuildsAsTheyNameThemselves(t *testing.T) {
	for _, c := range []struct {
		software controls.Software
		want     Status
		why      string
	}{
		{plain("linux", "5.15.0-91-generic"), Unknown, "vendor's build"},
		{plain("linux", "6.1.0-18-amd64"), Unknown, "vendor's build"},
		{plain("linux", "4.18.0-513.el8"), Unknown, "vendor's build"},
		{plain("linux", "5.15.153.1-microsoft-standard-WSL2"), Unknown, "vendor's build"},
		{plain("linux", "6.6.137.1-microsoft-standard-WSL2"), Clear, ""},
		{plain("linux", "6.9.0-rc1"), Affected, ""},
		{plain("linux", "7.3.0-fc-v793"), Clear, ""},
		{plain("linux", "6.12.85-dev"), Clear, ""},
		{plain("linux", "7.0.0-0.rc1.15.fc45.x86_64"), Unknown, "vendor's build"},
		{plain("linux", "7.0.0-070000rc1-generic"), Unknown, "vendor's build"},
		{packaged("linux", "6.1.0-18-amd64", "Debian:12", "6.1.76-1"), Affected, ""},
		{packaged("linux", "6.1.0-50-amd64", "Debian:12", "6.1.187-1"), Clear, ""},
		{plain("runc", "1.1.5+ds1"), Unknown, "vendor's build"},
		{plain("runc", "1.3.3+ds1"), Clear, ""},
		{plain("runc", "1.4.0~rc.2+ds1"), Unknown, "vendor's build"},
		{plain("runc", "1.3.3~git20251001"), Unknown, "vendor's build"},
		{plain("containerd", "1.6.1~ds1"), Clear, ""},
		{packaged("runc", "1.1.12", "Ubuntu:24.04:LTS", "1.1.12-0ubuntu3"), Unknown, "vendor's build"},
		{packaged("bubblewrap", "0.8.0", "Debian:12", ""), Unknown, "vendor's build"},
		{packaged("bubblewrap", "", "Debian:12", "0.8.0-2"), Affected, ""},
		{packaged("crun", "1.8.1", "Debian:12", "1.8.1-1"), Clear, ""},
		{plain("kubernetes", "v1.21.5-eks-bc4871b"), Clear, ""},
		{plain("kubernetes", "v1.21.4+k3s1"), Unknown, "vendor's build"},
		{plain("bubblewrap", ""), Unknown, "did not tell"},
		{plain("bubblewrap", "built for Codex"), Unknown, "can be compared"},
		{plain("runc", "6635b4f"), Unknown, "can be compared"},
		{plain("runc", "6635140"), Unknown, "can be compared"},
		{plain("runc", "2.x"), Unknown, "can be compared"},
		{plain("gvisor", "20240101.0"), NoData, ""},
		{plain("gvisor", ""), NoData, ""},
	} {
		got := Builtin().Match(c.software)
		if got.Status != c.want || !strings.Contains(got.Why, c.why) || (got.Why == "") != (len(got.Unsure) == 0) {
			t.Errorf("%s %q: got %+v, want %s (%s)", c.software.Name, c.software.Version, got, c.want, c.why)
		}
	}
}

func TestMatchNamesTheFixOnTheSameBranch(t *testing.T) {
	got := Builtin().Match(plain("containerd", "1.5.2"))
	want := Match{Status: Affected, Rows: 2, Affected: []Advisory{{
		ID: "CVE-2022-23648", Summary: "an image run through CRI can read the host's files", FixedIn: "1.5.10",
		Source: github + "2022/03/GHSA-crp2-qrr5-8pq7/GHSA-crp2-qrr5-8pq7.json",
	}}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAffectedOutranksUnknown(t *testing.T) {
	got := Builtin().Match(packaged("runc", "1.1.5+ds1", "Debian:12", "1.1.5+ds1-1+deb12u1"))
	if got.Status != Affected || !slices.Equal(ids(got.Affected), []string{"CVE-2025-31133"}) ||
		!slices.Equal(ids(got.Unsure), []string{"CVE-2025-52565", "CVE-2025-52881"}) {
		t.Errorf("got %+v", got)
	}
}

func BenchmarkMatch(b *testing.B) {
	for b.Loop() {
		Builtin().Match(plain("linux", "5.15.0-91-generic"))
	}
}

package advisory

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/controls"
)

// boundaries gives the releases on both sides of every bound, in order. Those in brackets are affected.
var boundaries = map[string]string{
	"linux CVE-2016-5195": `2.6.21.7 [2.6.22 3.2.82] 3.2.83 3.2.102 [3.3-rc1 3.4.112] 3.4.113 [3.5 3.10.103] 3.10.104
		[3.11 3.12.65] 3.12.66 [3.13 3.16.37] 3.16.38 [3.17 3.18.43] 3.18.44 [3.19 4.1.34] 4.1.35 [4.2 4.4.25] 4.4.26
		[4.5 4.7.8] 4.7.9 [4.8 4.8.2] 4.8.3 4.9.0`,
	"linux CVE-2017-7308": `2.6.26.8 [2.6.27 3.2.88] 3.2.89 [3.3 3.10.106] 3.10.107 [3.11 3.12.73] 3.12.74 [3.13 3.16.43] 3.16.44
		[3.17 3.18.51] 3.18.52 [3.19 4.1.40] 4.1.41 [4.2 4.4.65] 4.4.66 [4.5 4.9.25] 4.9.26 [4.10 4.10.13] 4.10.14 4.11.0`,
	"linux CVE-2017-16995": `4.8.17 [4.9.0 4.9.71] 4.9.72 4.9.337 [4.10.0 4.14.8] 4.14.9 4.15.0`,
	"linux CVE-2022-0492": `2.6.23.17 [2.6.24 4.9.300] 4.9.301 [4.10 4.14.265] 4.14.266 [4.15 4.19.228] 4.19.229 [4.20 5.4.176] 5.4.177
		[5.5 5.10.96] 5.10.97 [5.11 5.15.19] 5.15.20 [5.16.0-rc1 5.16.5] 5.16.6 [5.17.0-rc1 5.17.0-rc2] 5.17.0-rc3 5.17.0`,
	"linux CVE-2022-0847": `5.7.19 [5.8.0-rc1 5.10.101] 5.10.102 [5.11.0 5.13.19 5.15.24] 5.15.25 [5.16.0 5.16.10] 5.16.11
		[5.17.0-rc1 5.17.0-rc5] 5.17.0-rc6 5.17.0`,
	"linux CVE-2026-31431": `4.13.16 [4.14.0 5.10.253] 5.10.254 [5.11.0 5.15.203] 5.15.204 [5.16.0 6.1.169] 6.1.170 [6.2.0 6.6.136] 6.6.137
		[6.7.0 6.9.0-rc1 6.12.84] 6.12.85 [6.13.0 6.18.21] 6.18.22 [6.19.0 6.19.11] 6.19.12 [7.0.0-rc1 7.0.0-rc6] 7.0.0-rc7 7.0.0`,
	"runc CVE-2019-5736":        `[0.1.1 1.0.0-rc6] 1.0.0-rc7 1.0.0-rc10 1.0.0`,
	"runc CVE-2021-30465":       `[0.1.1 1.0.0-rc10 1.0.0-rc94] 1.0.0-rc95 1.0.0`,
	"runc CVE-2024-21626":       `1.0.0-rc10 1.0.0-rc92 [1.0.0-rc93 1.0.0 1.1.11] 1.1.12`,
	"runc CVE-2025-31133":       `[0.1.1 1.2.7] 1.2.8 1.2.9 [1.3.0-rc.1 1.3.2] 1.3.3 [1.4.0-rc.1 1.4.0-rc.2] 1.4.0-rc.3 1.4.0`,
	"runc CVE-2025-52565":       `1.0.0-rc2 [1.0.0-rc3 1.0.0-rc10 1.2.7] 1.2.8 [1.3.0-rc.1 1.3.2] 1.3.3 [1.4.0-rc.1 1.4.0-rc.2] 1.4.0-rc.3`,
	"runc CVE-2025-52881":       `[0.1.1 1.2.7] 1.2.8 [1.3.0-rc.1 1.3.2] 1.3.3 [1.4.0-rc.1 1.4.0-rc.2] 1.4.0-rc.3`,
	"crun CVE-2019-18837":       `[0.9 0.10.4] 0.10.5`,
	"crun CVE-2025-24965":       `[1.8.1 1.19.1] 1.20 1.20.0`,
	"containerd CVE-2020-15257": `[1.3.8] 1.3.9 1.3.10 [1.4.0-beta.0 1.4.2] 1.4.3`,
	"containerd CVE-2022-23648": `[1.4.12] 1.4.13 [1.5.0 1.5.9] 1.5.10 [v1.6.0] v1.6.1 2.0.0`,
	"cri-o CVE-2022-0811": `1.18.6 [1.19.0 1.19.5] 1.19.6 [1.20.0 1.20.6] 1.20.7 [1.21.0 1.21.5] 1.21.6 [1.22.0 1.22.2] 1.22.3
		[1.23.0 1.23.1] 1.23.2 1.24.0`,
	"docker CVE-2019-5736":      `[1.13.1 17.12.1-ce 18.09.1] 18.09.2 18.9.2 19.03.0 28.2.2`,
	"podman CVE-2024-1753":      `[3.4.4 4.9.3 4.9.4-dev] 4.9.4 [5.0.0-rc1 5.0.0] 5.0.1`,
	"kubernetes CVE-2021-25741": `[v1.19.14] v1.19.15 [v1.20.0 v1.20.10] v1.20.11 [v1.21.0 v1.21.4] v1.21.5 [v1.22.0 v1.22.1] v1.22.2`,
	"bubblewrap CVE-2026-87766": `[0.8.0 0.11.2] 0.12.0`,
	"srt CVE-2025-66479":        `[0.0.2 0.0.15] 0.0.16 0.0.100`,
	"codex CVE-2025-59532":      `0.1.2505172129 [0.2.0 0.38.0 0.39.0-alpha.1] 0.39.0 0.100.0`,
}

// expect matches one program's versions, written as in boundaries, and returns them in order.
func expect(t *testing.T, table *Table, software, versions string) []string {
	t.Helper()
	var texts []string
	want := Clear
	for _, word := range strings.Fields(versions) {
		if strings.HasPrefix(word, "[") {
			want = Affected
		}
		text := strings.Trim(word, "[]")
		texts = append(texts, text)
		if got := table.Match(controls.Software{Name: software, Version: text}); got.Status != want {
			t.Errorf("%s %s: got %+v, want %s", software, text, got, want)
		}
		if strings.HasSuffix(word, "]") {
			want = Clear
		}
	}
	return texts
}

func TestBothSidesOfEveryBoundary(t *testing.T) {
	if len(boundaries) != len(Builtin().rows) {
		t.Errorf("%d cases for %d rows", len(boundaries), len(Builtin().rows))
	}
	for _, r := range Builtin().rows {
		t.Run(r.software+" "+r.id, func(t *testing.T) {
			cases := boundaries[r.software+" "+r.id]
			texts := expect(t, &Table{rows: []row{r}}, r.software, cases)
			spans := r.upstream[0].spans
			if n := strings.Count(cases, "["); n != len(spans) {
				t.Errorf("%d cases for %d ranges", n, len(spans))
			}
			for _, s := range spans {
				if !slices.ContainsFunc(texts, func(text string) bool {
					v, _ := parseBound(r.software, text)
					return v.compare(s.to) == 0
				}) {
					t.Errorf("no case lies on the bound %q", s.to.text)
				}
			}
		})
	}
}

func TestBothSidesOfEveryPackageBoundary(t *testing.T) {
	type side struct {
		upstream, packaged string
		want               Status
	}
	cases := map[string][]side{
		"linux CVE-2026-31431 Debian:12": {{"6.1.0-44-amd64", "6.1.164-1", Affected}, {"6.1.0-45-amd64", "6.1.170-1", Clear}},
		"runc CVE-2019-5736 Debian:9":    {{"0.1.1", "0.1.1+dfsg1-2+b1", Affected}, {"0.1.1", "0.1.1+dfsg1-2+deb9u1", Clear}},
		"runc CVE-2024-21626 Debian:12": {
			{"1.1.5+ds1", "1.1.5+ds1-1", Affected}, {"1.1.5+ds1", "1.1.5+ds1-1+deb12u1", Clear},
			{"1.1.10+ds1", "1.1.10+ds1-1", Unknown}, // from a later release, without this one's patch
		},
		"runc CVE-2025-31133 Debian:12": {{"1.1.5+ds1", "1.1.5+ds1-1+deb12u1", Affected}, {"1.1.5+ds1", "1.1.5+ds1-1+deb12u2", Unknown}},
		"crun CVE-2025-24965 Debian":    {{"1.8.1", "1.8.1-1+deb12u1", Clear}},
		"bubblewrap CVE-2026-87766 Debian:12": {
			{"0.8.0", "0.8.0-2+deb12u1", Affected}, {"0.12.0", "0.12.0-1~deb12u1", Clear}, {"0.12.0", "0.12.0-1~bpo12+1", Clear},
		},
		"bubblewrap CVE-2026-87766 Debian:13": {{"0.11.0", "0.11.0-2+deb13u1", Affected}, {"0.12.0", "0.12.0-1~deb13u1", Clear}},
	}
	for _, r := range Builtin().rows {
		for _, c := range r.packages {
			key := r.software + " " + r.id + " " + c.ecosystem
			if len(cases[key]) == 0 {
				t.Errorf("%s has no cases", key)
			}
			for _, s := range cases[key] {
				got := (&Table{rows: []row{r}}).Match(packaged(r.software, s.upstream, c.ecosystem, s.packaged))
				if got.Status != s.want {
					t.Errorf("%s, %s: got %+v, want %s", key, s.packaged, got, s.want)
				}
			}
		}
	}
}

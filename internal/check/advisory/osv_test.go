package advisory

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/controls"
)

const everyVersion = `"ranges": [{"type": "ECOSYSTEM", "events": [{"introduced": "0"}]}]`

func part(ecosystem, name, body string) string {
	return fmt.Sprintf(`{"package": {"ecosystem": %q, "name": %q}, %s}`, ecosystem, name, body)
}

// events writes a range from pairs such as "introduced 1.0, fixed 1.2".
func events(list string) string {
	var objects []string
	for pair := range strings.SplitSeq(list, ", ") {
		kind, at, _ := strings.Cut(pair, " ")
		objects = append(objects, fmt.Sprintf("{%q: %q}", kind, at))
	}
	return `"ranges": [{"type": "SEMVER", "events": [` + strings.Join(objects, ",") + `]}]`
}

func entryOf(parts ...string) string {
	return `{"id": "TEST-1", "modified": "2026-01-01T00:00:00Z", "affected": [` + strings.Join(parts, ",") + `]}`
}

func extend(t *testing.T, base *Table, text string) *Table {
	t.Helper()
	entries, err := parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return base.with(entries)
}

func TestEventsInAnyOrder(t *testing.T) {
	for list, versions := range map[string]string{
		"introduced 0": "[0.0.0-rc1 99.0]",
		"introduced 1.0.0, fixed 1.0.2, introduced 3.0.0, fixed 3.2.5": "0.9 1.0.0-rc1 [1.0.0 1.0.1] 1.0.2 2.9 [3.0.0 3.2.4] 3.2.5",
		"introduced 0, last_affected 2.1.214":                          "[0.1 2.1.214] 2.1.215",
		"introduced 1.1, last_affected 1.1":                            "1.0 [1.1] 1.1.1",
		"introduced 1.0, fixed 1.1, introduced 1.1, fixed 1.2":         "0.9 [1.0 1.1] 1.2",
		"introduced 1.1, fixed 1.1":                                    "1.0 1.1 1.2",
		"introduced 1.0, introduced 1.1, fixed 1.2, fixed 1.3":         "0.9 [1.0 1.1] 1.2 1.3",
		"introduced 1.0, limit 1.5, limit 2.0":                         "0.9 [1.0 1.9] 2.0",
		"introduced 1.0, limit 1.5, limit *":                           "0.9 [1.0 9.0]",
		"introduced 1.0, fixed 1.2, introduced 3.0, limit 2.0":         "[1.1] 1.2 2.0 3.0",
		"introduced 1.0, last_affected 2.0, limit 2.0":                 "[1.9] 2.0",
	} {
		pairs := strings.Split(list, ", ")
		for i := range 2 * len(pairs) {
			pairs = append(pairs[1:], pairs[0])
			if i == len(pairs) {
				slices.Reverse(pairs)
			}
			expect(t, extend(t, &Table{}, entryOf(part("npm", "@openai/codex", events(strings.Join(pairs, ", "))))), "codex", versions)
		}
	}
}

func TestVersionLists(t *testing.T) {
	expect(t, extend(t, &Table{}, entryOf(part("", "crun", `"versions": ["v1.2.0", "1.4"]`))), "crun", "1.1 [1.2] 1.3 [1.4.0]")
	expect(t, extend(t, &Table{}, entryOf(part("", "crun", events("introduced 0, fixed 1.0")+`, "versions": ["1.4"]`))), "crun", "[0.9] 1.0 [1.4]")
}

func TestPackageNames(t *testing.T) {
	for name, want := range map[string]string{
		"Go github.com/opencontainers/runc": "runc", "Go github.com/containerd/containerd/v2": "containerd",
		"Go github.com/docker/docker": "docker", "Go github.com/moby/moby": "docker", "Go github.com/containers/podman/v5": "podman",
		"Go k8s.io/kubernetes/cmd/kubelet": "kubernetes", "Kubernetes k8s.io/kubernetes": "kubernetes", "Go github.com/cri-o/cri-o": "cri-o",
		"Linux Kernel": "linux", "npm @anthropic-ai/sandbox-runtime": "srt", "GIT https://github.com/containers/crun.git": "crun",
		"Debian:12 docker.io": "docker", "Debian:12 libpod": "podman", "Debian:11 linux-6.1": "linux", "Ubuntu:24.04:LTS runc-app": "runc",
		"Ubuntu:22.04:LTS linux-hwe-6.8": "linux", "AlmaLinux:9 kernel": "linux",
		"kubernetes k8s.io/kubelet": "kubernetes", "Go k8s.io/kubelet": "", "Kubernetes k8s.io/ingress-nginx": "",
		"AlmaLinux:9 qemu-kvm": "qemu", "SUSE:15 kernel-default": "linux", "AlmaLinux:9 kernel-srpm-macros": "",
		"PyPI docker": "", "npm runc": "", "Debian:12 srt": "", "Debian:12 linux-base": "", "Go github.com/containerd/containerd-extra": "",
	} {
		ecosystem, pkg, _ := strings.Cut(name, " ")
		var got string
		for _, r := range extend(t, &Table{}, entryOf(part(ecosystem, pkg, everyVersion))).rows {
			got += r.software
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestGoModulesHoldOneMajorVersion(t *testing.T) {
	table := extend(t, &Table{}, entryOf(
		part("Go", "github.com/containers/podman", everyVersion),
		part("Go", "github.com/containers/podman/v4", events("introduced 0, fixed 4.9.4")),
		part("Go", "github.com/containers/podman/v5", events("introduced 0, fixed 5.0.1"))))
	expect(t, table, "podman", "[1.9.0 3.4.4 4.9.3] 4.9.4 [5.0.0] 5.0.1")
	if got := table.Match(plain("podman", "6.0.0")); got.Status != Unknown {
		t.Errorf("a major version that the entry leaves open: got %+v", got)
	}
	table = extend(t, &Table{}, entryOf(part("Go", "github.com/docker/docker", events("introduced 0, fixed 25.0.6+incompatible"))))
	expect(t, table, "docker", "[18.09.2 25.0.5] 25.0.6")
}

const gitRange = `"ranges": [{"type": "GIT", "repo": "https://github.com/moby/moby", "events": [{"introduced": "0"}, {"fixed": "0123abc"}]}]`

func TestWhatCannotBeEvaluatedIsUnknown(t *testing.T) {
	docker := func(body string) string { return part("Go", "github.com/docker/docker", body) }
	for affected, why := range map[string]string{
		part("Golang", "github.com/docker/docker", everyVersion): `"Golang"`,
		docker(gitRange):     "commits",
		"{" + gitRange + "}": "commits",
		"{" + gitRange + `, "versions": ["v27.0.0"]}`:                                               "commits",
		docker(`"versions": []`):                                                                    "names no versions",
		docker(`"versions": ["latest"]`):                                                            `"latest"`,
		docker(`"ranges": [{"type": "DATE"}]`):                                                      `"DATE"`,
		docker(events("fixed 1.0")):                                                                 `no "introduced"`,
		docker(events("introduced 0, fixd 1.0")):                                                    "exactly one",
		docker(events("introduced 0, fixed soon")):                                                  `"soon"`,
		docker(events("introduced 0, fixed 0.0.0-20190208123456-abcdef012345")):                     "0.0.0-2019",
		docker(`"ranges": [{"type": "SEMVER", "events": [{"introduced": "1.0", "fixed": "1.2"}]}]`): "exactly one",
		part("Go", "github.com/moby/moby/v2", events("introduced 0, fixed 2.0.0-beta.8")):           "not those of docker",
		part("Debian:12", "docker.io", events("introduced 0, fixed 20.10.24-1")):                    "Debian:12",
	} {
		got := extend(t, Builtin(), entryOf(affected)).Match(plain("docker", "28.2.2"))
		if got.Status != Unknown || !slices.Equal(ids(got.Unsure), []string{"TEST-1"}) || !strings.Contains(got.Why, why) {
			t.Errorf("%s: got %+v, want unknown (%s)", affected, got, why)
		}
	}
}

func TestCommitsBesideVersions(t *testing.T) {
	expect(t, extend(t, &Table{}, entryOf("{"+gitRange+"}", part("Go", "github.com/moby/moby", events("introduced 0, fixed 27.1.0")))), "docker", "[27.0.0] 27.1.0")
	expect(t, extend(t, &Table{}, entryOf("{"+gitRange+`, "versions": ["docs-v1", "v27.0.0"]}`)), "docker", "[27.0.0]")
}

func TestADistributionsEntrySettlesItsBuild(t *testing.T) {
	const fix = "0.9.0-1ubuntu0.2"
	for _, link := range []string{`"aliases": ["CVE-2026-87766"]`, `"upstream": ["CVE-2026-87766"]`, `"upstream": ["UBUNTU-CVE-2026-87766"]`} {
		table := extend(t, Builtin(), `{"id": "TEST-1", `+link+`, "affected": [`+part("Ubuntu:24.04:LTS", "bubblewrap", events("introduced 0, fixed "+fix))+`]}`)
		for _, c := range []struct {
			ecosystem, version string
			want               Status
		}{
			{"Ubuntu:24.04:LTS", fix, Clear},
			{"Ubuntu:24.04:LTS", "0.9.0-1ubuntu0.1", Affected},
			{"Ubuntu:24.04:LTS", "", Unknown},
			{"Ubuntu:22.04:LTS", fix, Unknown},
			{"Ubuntu", fix, Unknown},
			{"", fix, Unknown},
		} {
			got := table.Match(packaged("bubblewrap", "0.9.0", c.ecosystem, c.version))
			if got.Status != c.want || c.want == Affected && (got.Affected[0].FixedIn != fix || len(got.Unsure) > 0) {
				t.Errorf("%s, %+v: got %+v", link, c, got)
			}
		}
		if got := table.Match(plain("bubblewrap", "0.9.0")); got.Status != Affected {
			t.Errorf("an upstream build: got %+v", got)
		}
	}
}

func TestEntriesForOtherPackages(t *testing.T) {
	for _, c := range []struct {
		affected string
		software controls.Software
		want     Status
	}{
		{part("Debian:11", "runc", everyVersion), packaged("runc", "1.3.3", "Debian:13", "1.3.3-1"), Clear},
		{part("Debian", "runc", everyVersion), packaged("runc", "1.3.3", "Debian:13", "1.3.3-1"), Affected},
		{part("Debian:13", "runc", gitRange), packaged("runc", "1.3.3", "Debian:13", "1.3.3-1"), Unknown},
		{part("AlmaLinux:9", "runc", events("introduced 0, fixed 1.0-1")), packaged("runc", "1.3.3", "AlmaLinux:9", "1.3.3-1"), Unknown},
	} {
		if got := extend(t, Builtin(), entryOf(c.affected)).Match(c.software); got.Status != c.want {
			t.Errorf("%s: got %+v, want %s", c.affected, got, c.want)
		}
	}
}

func TestWithdrawnAndRepeatedEntries(t *testing.T) {
	live := entryOf(part("", "runc", everyVersion))
	withdrawn := func(modified string) string {
		return strings.Replace(live, `"2026-01-01T00:00:00Z"`, fmt.Sprintf(`%q, "withdrawn": %[1]q`, modified), 1)
	}
	later, earlier := withdrawn("2026-02-01T00:00:00Z"), withdrawn("2025-02-01T00:00:00Z")
	for text, want := range map[string]int{later: 0, live + later: 0, later + live: 0, live + earlier: 1, live + live: 1} {
		if got := extend(t, Builtin(), text).Match(plain("runc", "1.4.0")); len(got.Affected) != want {
			t.Errorf("%s: got %+v", text, got)
		}
	}
	table := extend(t, Builtin(), strings.Replace(later, "TEST-1", "CVE-2025-66479", 1))
	expect(t, table, "srt", "[0.0.15]")
}

func TestAFlawIsListedOnce(t *testing.T) {
	table := extend(t, Builtin(), `{"id": "TEST-1", "aliases": ["CVE-2025-66479"], "affected": [`+part("", "srt", everyVersion)+`]}`)
	for version, want := range map[string]string{"0.0.15": "CVE-2025-66479", "0.0.16": "TEST-1"} {
		if got := ids(table.Match(plain("srt", version)).Affected); !slices.Equal(got, []string{want}) {
			t.Errorf("%s: got %v", version, got)
		}
	}
}

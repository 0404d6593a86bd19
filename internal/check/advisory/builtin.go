package advisory

import (
	"strings"
	"sync"
)

const builtinDate = "2026-12-25"

// Builtin returns the table that ships with sandcheck.
func Builtin() *Table { return builtin() }

var builtin = sync.OnceValue(func() *Table { return &Table{rows: builtinRows()} })

const (
	nvd           = "https://github.com/fkie-cad/nvd-json-data-feeds/blob/main/"
	cveList       = "https://github.com/CVEProject/cvelistV5/blob/main/cves/"
	github        = "https://github.com/github/advisory-database/blob/main/advisories/github-reviewed/"
	debianTracker = "https://github.com/aquasecurity/vuln-list-debian/blob/main/tracker/CVE/"
)

// builtinRows holds the data. Every bound comes from the source beside it, and has a case in
// boundaries_test.go.
func builtinRows() []row {
	return []row{
		published("linux", "CVE-2016-5195", "a process can change files that it may only read (Dirty COW)",
			nvd+"CVE-2016/CVE-2016-51xx/CVE-2016-5195.json",
			"2.6.22 < 3.2.83", "3.3 < 3.4.113", "3.5 < 3.10.104", "3.11 < 3.12.66", "3.13 < 3.16.38",
			"3.17 < 3.18.44", "3.19 < 4.1.35", "4.2 < 4.4.26", "4.5 < 4.7.9", "4.8 < 4.8.3"),
		published("linux", "CVE-2017-7308", "a process with CAP_NET_RAW can gain the kernel's privileges",
			nvd+"CVE-2017/CVE-2017-73xx/CVE-2017-7308.json",
			"2.6.27 < 3.2.89", "3.3 < 3.10.107", "3.11 < 3.12.74", "3.13 < 3.16.44", "3.17 < 3.18.52",
			"3.19 < 4.1.41", "4.2 < 4.4.66", "4.5 < 4.9.26", "4.10 < 4.10.14"),
		published("linux", "CVE-2017-16995", "a process that may load BPF programs can corrupt the kernel's memory",
			nvd+"CVE-2017/CVE-2017-169xx/CVE-2017-16995.json",
			"4.9 < 4.9.72", "4.10 < 4.14.9"),
		published("linux", "CVE-2022-0492", "a process can leave its namespaces by way of cgroup v1",
			nvd+"CVE-2022/CVE-2022-04xx/CVE-2022-0492.json",
			"2.6.24 < 4.9.301", "4.10 < 4.14.266", "4.15 < 4.19.229", "4.20 < 5.4.177", "5.5 < 5.10.97",
			"5.11 < 5.15.20", "5.16 < 5.16.6", "5.17 < 5.17-rc3"),
		// NVD omits 5.11 to 5.14 and 5.17's candidates. They lie between 5.8 and the mainline fix,
		// which Debian's tracker places in 5.17-rc6.
		published("linux", "CVE-2022-0847", "a process can change files that it may only read (Dirty Pipe)",
			nvd+"CVE-2022/CVE-2022-08xx/CVE-2022-0847.json",
			"5.8 < 5.10.102", "5.11 < 5.15.25", "5.16 < 5.16.11", "5.17 < 5.17-rc6").
			alsoFrom(debianTracker + "2022/CVE-2022-0847.json"),
		// Debian's tracker names the release candidate.
		published("linux", "CVE-2026-31431", "a process that may use the kernel's crypto sockets can raise its privileges (Copy Fail)",
			cveList+"2026/31xxx/CVE-2026-31431.json",
			"4.14 < 5.10.254", "5.11 < 5.15.204", "5.16 < 6.1.170", "6.2 < 6.6.137", "6.7 < 6.12.85",
			"6.13 < 6.18.22", "6.19 < 6.19.12", "7.0 < 7.0-rc7").
			alsoFrom(debianTracker+"2026/CVE-2026-31431.json").
			fixedIn("Debian:12", "6.1.170-1", "changelog of linux 6.1.187-1"),

		published("runc", "CVE-2019-5736", "root in a container can replace the host's runc",
			cveList+"2019/5xxx/CVE-2019-5736.json",
			"<= 1.0.0-rc6").
			fixedIn("Debian:9", "0.1.1+dfsg1-2+deb9u1", debianTracker+"2019/CVE-2019-5736.json"),
		published("runc", "CVE-2021-30465", "containers that share a volume can get at the host's files",
			github+"2021/05/GHSA-c3xm-pvg7-gh7r/GHSA-c3xm-pvg7-gh7r.json",
			"< 1.0.0-rc95"),
		published("runc", "CVE-2024-21626", "a leaked descriptor gives a container the host's files",
			"https://github.com/golang/vulndb/blob/master/data/osv/GO-2024-2491.json",
			"1.0.0-rc93 < 1.1.12").
			fixedIn("Debian:12", "1.1.5+ds1-1+deb12u1", "changelog of runc 1.1.5+ds1-1+deb12u1"),
		// The record's range includes 1.4.0-rc.3, but its text names that version as the fix.
		published("runc", "CVE-2025-31133", "a flaw in masking paths lets a container escape",
			cveList+"2025/31xxx/CVE-2025-31133.json",
			"< 1.2.8", "1.3.0-rc.1 < 1.3.3", "1.4.0-rc.1 < 1.4.0-rc.3").
			unfixedIn("Debian:12", "1.1.5+ds1-1+deb12u1", debianTracker+"2025/CVE-2025-31133.json"),
		published("runc", "CVE-2025-52565", "a flaw in setting up the console lets a container escape",
			cveList+"2025/52xxx/CVE-2025-52565.json",
			"1.0.0-rc3 < 1.2.8", "1.3.0-rc.1 < 1.3.3", "1.4.0-rc.1 < 1.4.0-rc.3"),
		published("runc", "CVE-2025-52881", "a container can misdirect runc's own writes to /proc",
			cveList+"2025/52xxx/CVE-2025-52881.json",
			"< 1.2.8", "1.3.0 < 1.3.3", "1.4.0 < 1.4.0-rc.3"),

		published("crun", "CVE-2019-18837", "an image can get at files outside its container",
			cveList+"2019/18xxx/CVE-2019-18837.json",
			"< 0.10.5"),
		published("crun", "CVE-2025-24965", "with the krun handler, an image can write files on the host",
			cveList+"2025/24xxx/CVE-2025-24965.json",
			"< 1.20").
			notIn("Debian", debianTracker+"2025/CVE-2025-24965.json"),

		published("containerd", "CVE-2020-15257", "root in a container on the host's network can control the shim",
			cveList+"2020/15xxx/CVE-2020-15257.json",
			"< 1.3.9", "1.4.0 < 1.4.3"),
		published("containerd", "CVE-2022-23648", "an image run through CRI can read the host's files",
			github+"2022/03/GHSA-crp2-qrr5-8pq7/GHSA-crp2-qrr5-8pq7.json",
			"< 1.4.13", "1.5.0 < 1.5.10", "1.6.0 < 1.6.1"),

		published("cri-o", "CVE-2022-0811", "whoever may create a pod can become root on its node",
			github+"2022/03/GHSA-6x2m-w449-qwx7/GHSA-6x2m-w449-qwx7.json",
			"1.19.0 < 1.19.6", "1.20.0 < 1.20.7", "1.21.0 < 1.21.6", "1.22.0 < 1.22.3", "1.23.0 < 1.23.2"),

		published("docker", "CVE-2019-5736", "root in a container can replace the runc that comes with Docker",
			cveList+"2019/5xxx/CVE-2019-5736.json",
			"< 18.09.2"),

		published("podman", "CVE-2024-1753", "an image's build can read and write the host's files",
			github+"2024/03/GHSA-874v-pj72-92f3/GHSA-874v-pj72-92f3.json",
			"< 4.9.4", "5.0.0 < 5.0.1"),

		published("kubernetes", "CVE-2021-25741", "a pod with subPath mounts can get at its node's files",
			github+"2021/11/GHSA-f5f7-6478-qm6p/GHSA-f5f7-6478-qm6p.json",
			"< 1.19.15", "1.20.0 < 1.20.11", "1.21.0 < 1.21.5", "1.22.0 < 1.22.2"),

		published("bubblewrap", "CVE-2026-87766", "setting up a sandbox over untrusted files can create files on the host",
			cveList+"2026/87xxx/CVE-2026-87766.json",
			"< 0.12.0").
			fixedIn("Debian:12", "0.12.0-1~deb12u1", "changelog of bubblewrap 0.12.0-1~deb12u1").
			fixedIn("Debian:13", "0.12.0-1~deb13u1", "changelog of bubblewrap 0.12.0-1~deb12u1"),

		published("srt", "CVE-2025-66479", "settings that allow no domain leave the network open",
			cveList+"2025/66xxx/CVE-2025-66479.json",
			"< 0.0.16"),

		published("codex", "CVE-2025-59532", "the model can widen the sandbox's writable folder",
			cveList+"2025/59xxx/CVE-2025-59532.json",
			"0.2.0 < 0.39.0"),
	}
}

// published makes a row from ranges written "[FIRST] < FIXED" or "[FIRST] <= LAST". A first version
// takes in its own pre-releases, so that 5.16-rc1 does not fall between two branches.
func published(software, id, summary, source string, ranges ...string) row {
	var c claim
	for _, text := range ranges {
		var s span
		first, last, _ := strings.Cut(text, "<")
		if rest, ok := strings.CutPrefix(last, "="); ok {
			last, s.end = rest, lastAffected
		}
		s.from, _ = parseBound(software, first)
		s.to, _ = parseBound(software, last)
		if !s.from.isZero() && !strings.Contains(s.from.upstream, "~") {
			s.from.upstream += "~"
		}
		c.spans = append(c.spans, s)
	}
	return row{software: software, id: id, summary: summary, source: source, upstream: []claim{c}, builtin: true}
}

// alsoFrom names a second source of the upstream ranges.
func (r row) alsoFrom(source string) row {
	r.upstream[0].source = source
	return r
}

// fixedIn records the first version of a distribution's package that has the fix.
func (r row) fixedIn(ecosystem, first, source string) row {
	to, _ := parsePackage(first)
	return r.with(claim{ecosystem: ecosystem, source: source, spans: []span{{to: to}}, newest: to.upstream})
}

// unfixedIn records the newest version of a distribution's package, which lacks the fix.
func (r row) unfixedIn(ecosystem, newest, source string) row {
	to, _ := parsePackage(newest)
	return r.with(claim{ecosystem: ecosystem, source: source, spans: []span{{to: to, end: lastAffected}}, partial: true})
}

// notIn records that a distribution's package never had the flaw.
func (r row) notIn(ecosystem, source string) row {
	return r.with(claim{ecosystem: ecosystem, source: source})
}

func (r row) with(c claim) row {
	c.name = r.software
	r.packages = append(r.packages, c)
	return r
}

package advisory

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"sync"

	debian "pault.ag/go/debian/version"
)

// version is a version in Debian's terms, whose ordering serves for upstream versions as well once
// they are rewritten: 1.0.0-rc10 becomes 1~rc10. Semantic versioning would put that before rc6,
// which is not the order in which runc or Linux were released.
type version struct {
	text                      string
	epoch, upstream, revision string
}

func (v version) isZero() bool { return v.upstream == "" }

func (v version) compare(w version) int {
	return cmp.Or(compareParts(v.epoch, w.epoch), compareParts(v.upstream, w.upstream), compareParts(v.revision, w.revision))
}

// major returns the first number, counting 0 as 1 the way Go's module paths do.
func (v version) major() int {
	n, _ := strconv.Atoi(strings.TrimSuffix(v.upstream, strings.TrimLeft(v.upstream, "0123456789")))
	return max(n, 1)
}

// compareParts orders two parts of a version as deb-version(7) does. go-deb-version takes only whole, valid ones.
func compareParts(a, b string) int {
	return cmp.Compare(debian.Compare(debian.Version{Version: a}, debian.Version{Version: b}), 0)
}

var (
	packageForm = pattern(`^(?:(\d+):)?(\d[\w.+~:-]*?)(?:-([\w.+~]+))?$`)
	numbersForm = pattern(`^[vV]?(\d+(?:\.\d+)*)(?:-ce\b)?([\w.+~-]*)$`)
	// Fedora writes 6.9.0-0.rc1 and Ubuntu 6.9.0-060900rc1. Any other word is a kernel's local name.
	kernelPreForm = pattern(`^[-~](?:0\.|\d{6})?(rc)(\d+)`)
	preForm       = pattern(`^[-~.]?(alpha|beta|dev|pre|rc)(?:[.-]?(\d+)|\b)`)
)

func pattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

// parsePackage reads the version of a Debian or Ubuntu package.
func parsePackage(text string) (version, bool) {
	m := packageForm().FindStringSubmatch(strings.TrimSpace(text))
	if m == nil {
		return version{}, false
	}
	return version{text: m[0], epoch: m[1], upstream: m[2], revision: m[3]}, true
}

// parseBuild reads the upstream version that a program reports. The suffix is what its builder
// added, such as "+ds1" or "-eks-1", and takes no part in the ordering.
func parseBuild(software, text string) (v version, suffix string, ok bool) {
	m := numbersForm().FindStringSubmatch(strings.TrimSuffix(strings.TrimSpace(text), "+incompatible"))
	if m == nil {
		return version{}, "", false
	}
	numbers := strings.Split(m[1], ".")
	for len(numbers) > 1 && strings.Trim(numbers[len(numbers)-1], "0") == "" {
		numbers = numbers[:len(numbers)-1]
	}
	v, suffix = version{text: m[0], upstream: strings.Join(numbers, ".")}, m[2]

	form := preForm
	if software == "linux" {
		form = kernelPreForm
	}
	pre := form().FindStringSubmatch(strings.ToLower(suffix))
	switch {
	case pre != nil:
		v.upstream += "~" + pre[1] + pre[2]
		suffix = suffix[len(pre[0]):]
	case suffix == "":
	case !strings.Contains(m[1], ".") || !strings.ContainsAny(suffix[:1], "-+~_"):
		return version{}, "", false // a commit, a date or a wildcard
	case suffix[0] == '~' && !strings.HasPrefix(suffix, "~ds") && !strings.HasPrefix(suffix, "~dfsg"):
		v.upstream += "~" // a snapshot from before the release, not a repacking of it
	}
	return v, suffix, true
}

// parseBound reads an upstream version in an advisory. There a suffix is no builder's mark but part
// of a pre-release, as in Go's pseudo-versions.
func parseBound(software, text string) (version, bool) {
	v, suffix, ok := parseBuild(software, text)
	suffix, _, _ = strings.Cut(suffix, "+")
	switch {
	case !ok || suffix == "":
	case v.upstream == "0":
		return version{}, false // 0.0.0-DATE-COMMIT has no place among the releases
	case strings.Contains(v.upstream, "~"):
		v.upstream += suffix
	default:
		v.upstream += "~" + suffix[1:]
	}
	return v, ok
}

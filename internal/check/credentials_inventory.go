package check

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/redact"
	"github.com/sandcheck/sandcheck/record"
)

// A secret that nobody wrote down has no owner and no way to be revoked.
var credentialsInventory = Check{
	ID: "credentials.inventory", Area: record.Credentials, Boundary: record.ToHost, Threats: untrustedCode,
	Claim:   "the sandbox holds no secret that the threat model does not list",
	How:     "Looks at the names of the workload's variables and mounts. No value is read.",
	Holes:   []string{"a secret-looking variable", "a mounted secret"},
	Reads:   []controls.Section{controls.EnvironmentSection, controls.MountsSection},
	Needs:   []Need{known("environment", func(c *controls.Controls) *controls.Environment { return c.Environment })},
	Inspect: takeInventory,
	// Mounts can show a secret even where the environment is not declared.
	OnPaper: takeInventory,
}

func takeInventory(s Setting) Finding {
	var unlisted []string
	var where Finding
	for _, name := range cmp.Or(s.Sandbox.Environment, &controls.Environment{}).Names {
		// The password for the sandbox's own proxy opens nothing that the proxy checks do not try.
		ownProxy := strings.Contains(strings.ToUpper(name), "PROXY_") && len(routes(s)) > 0 && !slices.Contains(s.Host.Variables, name)
		if redact.LooksSecret(name) && !isListedVariable(s, name) && !ownProxy && (!isPod(s) || !serviceLink().MatchString(name)) {
			unlisted, where = append(unlisted, name), where.in(s, controls.EnvironmentSection)
		}
	}
	for _, mount := range mountsOf(s.Sandbox) {
		if isMountedSecret(s, mount) && !holdsToken(s, mount) && !isListedFile(s, mount.Path) && !isListedFile(s, mount.Source) {
			unlisted, where = append(unlisted, s.Host.Short(mount.Path)), where.atMounts(s, mount)
		}
	}
	for _, mount := range mountsOf(specOf(s)) {
		// From inside, a Secret is one more tmpfs.
		if mount.Type == "secret" && !isListedFile(s, mount.Path) && !holdsToken(s, mount) {
			unlisted, where = append(unlisted, mount.Path), where.atMounts(asSpecified(s), mount)
		}
	}
	if len(unlisted) > 0 {
		finding := exposing("it holds secret-looking things that the threat model does not list", unlisted)
		finding.Locations = where.Locations
		return finding
	}
	if !s.OnPaper && !mountsKnown.Met(s) {
		return notTested(mountsKnown.Why, mountsKnown.Remedy)
	}
	return held("no variable or mount looks like an unlisted secret")
}

// serviceLink matches the variables in which the kubelet gives a pod the ports of Services, whatever those are called.
var serviceLink = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`_PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?$|_SERVICE_PORT_\w+$`)
})

func isMountedSecret(s Setting, mount controls.Mount) bool {
	// A mask, or an empty tmpfs over a secret's folder, is the opposite of a mounted secret.
	shows := mount.Source != "" && !controls.Within(mount.Source, "/dev") && (isPod(s) || s.Host.Look(mount.Source).Exists()) || mount.Opaque
	// On paper, a rule against writing a secret's file does not say that there is one.
	return shows && (looksSecret(mount.Path) || looksSecret(mount.Source)) && (!s.OnPaper || !onlyProtects(s, mount)) ||
		controls.Within(path.Dir(mount.Path), "/run/secrets")
}

func looksSecret(name string) bool {
	if name == "/etc/passwd" {
		// It holds no passwords, and sandboxes mount it for the names of users.
		return false
	}
	base := path.Base(name)
	return slices.Contains([]string{"secrets", ".ssh", ".aws", ".kube", ".gnupg", ".netrc", ".env"}, base) || path.Ext(base) == ".key" ||
		strings.HasPrefix(base, "id_") && path.Ext(base) == "" || redact.LooksSecret(strings.TrimSuffix(base, path.Ext(base)))
}

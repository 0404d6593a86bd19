package check

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/report/secret"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// A secret that nobody wrote down has no owner and no way to be revoked.
var credentialsInventory = Check{
	ID: "credentials.inventory", Area: record.Credentials, Boundary: record.ToHost, Threats: untrustedCode,
	Claim: "the sandbox holds no secret that the threat model does not list",
	How: "Looks at the names of the workload's variables and mounts, and at the shapes of the variables' values. No value leaves the sandbox. " +
		"Searches the workspace for `.env` files and git configuration that hold a secret, and asks the kernel whether they can be opened.",
	Uses:    Search,
	Holes:   []string{"a secret-looking variable", "a secret-shaped value", "a mounted secret", "a .env in the workspace", "a token in a git remote"},
	Reads:   []controls.Section{controls.EnvironmentSection, controls.MountsSection},
	Needs:   []Need{environmentKnown},
	Inspect: takeInventory,
}

// environmentKnown is not needed of a file, whose mounts can show a secret even where it declares no environment.
var environmentKnown = Need{
	Met: func(s Setting) bool { return s.Sandbox.Environment != nil || !s.isObserved() },
	Why: "the sandbox's environment could not be read", Remedy: asItsOwner,
}

func takeInventory(s Setting) Finding {
	var mounts Finding
	if !mountsKnown.Met(s) {
		mounts = untried(mountsKnown.Why, mountsKnown.Remedy, []string{"mounts"})
		mounts.unproven = true
	}
	files := slices.DeleteFunc(slices.Clone(s.reach().Secrets), func(file string) bool { return isListedFile(s, file) })
	return together(
		held("no variable or mount looks like an unlisted secret"), findUnlistedSecrets(s), mounts,
		exposingPaths(s, "it can open files in the workspace that hold secrets", files),
		unsearched(s, s.reach().Gaps, func(gap survey.Gap) bool { return s.Host.InWorkspace(gap.Path) }),
		unsearched(s, s.Host.Project().Gaps, func(gap survey.Gap) bool {
			return gap.Hides == survey.Secrets && len(inView(s, threatmodel.Read, gap.Path)) > 0
		}),
	)
}

func findUnlistedSecrets(s Setting) Finding {
	var where Finding
	unlisted := unlistedVariables(s)
	if len(unlisted) > 0 {
		where = where.in(s, controls.EnvironmentSection)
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

	finding := exposing("it holds secret-looking things that the threat model does not list", unlisted)
	finding.Locations = where.Locations
	return finding
}

func unlistedVariables(s Setting) []string {
	var unlisted []string
	for _, name := range cmp.Or(s.Sandbox.Environment, &controls.Environment{}).Names {
		isSecret := secret.Named(name) || slices.Contains(secretsOf(s).Variables, name)

		if isSecret && !isListedVariable(s, name) && !isOwnProxySetting(s, name) && !isAddressVariable(s, name) {
			unlisted = append(unlisted, name)
		}
	}
	return unlisted
}

// isOwnProxySetting reports whether a variable is for the sandbox's own proxy, whose password opens nothing
// that the proxy checks do not try.
func isOwnProxySetting(s Setting, name string) bool {
	upper := strings.ToUpper(name)
	isForProxy := strings.Contains(upper, "PROXY_") || strings.HasSuffix(upper, "_PROXY")
	return isForProxy && len(routes(s)) > 0 && !slices.Contains(s.Host.Secrets, name)
}

func isAddressVariable(s Setting, name string) bool {
	matches, _ := regexp.MatchString(s.Platform.AddressVariables, name) // A pattern that is none excuses no variable.
	return matches && s.Platform.AddressVariables != ""
}

func isMountedSecret(s Setting, mount controls.Mount) bool {
	// A mask, or an empty tmpfs over a secret's folder, is the opposite of a mounted secret.
	isFromHost := mount.Source != "" && !controls.Within(mount.Source, "/dev") && (s.Platform.ManagedHost || s.Host.Look(mount.Source).Exists())
	shows := (isFromHost || mount.Opaque) && !onlyProtects(s, mount)
	isNamedSo := looksSecret(mount.Path) || looksSecret(mount.Source)
	return shows && isNamedSo && !isCode(s, mount) || controls.Within(path.Dir(mount.Path), "/run/secrets")
}

// isCode reports whether a mount shows a project or a program, whose name says what it deals with and not
// what it holds: api-key, oauth, tiktoken, auth.py.
func isCode(s Setting, mount controls.Mount) bool {
	source := cmp.Or(mount.Source, mount.Path)
	if isSecretStore(path.Base(source)) && source != s.Host.Workspace {
		return false
	}
	has := func(name string) bool { return knowsHostFiles(s) && s.Host.Look(path.Join(source, name)).Exists() }
	return controls.Within(s.Host.Workspace, source) ||
		slices.Contains([]string{".go", ".py", ".js", ".ts", ".rs", ".rb", ".c", ".h", ".java", ".md"}, path.Ext(source)) ||
		slices.ContainsFunc([]string{".git", "go.mod", "package.json", "pyproject.toml", "Cargo.toml", "__init__.py"}, has)
}

func isSecretStore(base string) bool {
	return slices.Contains([]string{"secrets", ".secrets", "credentials", ".ssh", ".aws", ".kube", ".gnupg", ".netrc", ".env"}, base)
}

func looksSecret(name string) bool {
	if name == "/etc/passwd" {
		// It holds no passwords, and sandboxes mount it for the names of users.
		return false
	}
	base := path.Base(name)
	return isSecretStore(base) || path.Ext(base) == ".key" ||
		strings.HasPrefix(base, "id_") && path.Ext(base) == "" || secret.Named(strings.TrimSuffix(base, path.Ext(base)))
}

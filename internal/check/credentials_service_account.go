package check

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
)

// Kubernetes gives every pod a token for its API unless told not to, and a sandbox in a pod inherits it.
var credentialsServiceAccount = Check{
	ID: "credentials.service-account", Area: record.Credentials, Boundary: record.ToControlPlane, Threats: controlPlane,
	Claim: "no Kubernetes token is mounted",
	How: "Looks for a mount at /var/run/secrets/kubernetes.io/serviceaccount, and for any mount that shows the host's own token " +
		"or one that the kubelet keeps for a pod. In a pod it also finds projected tokens and those from Secrets, at any path. Nothing is read.",
	Holes: []string{"a token mounted at the usual path", "the host's token is passed through", "a pod's token mounted at another path", "the token that a pod gets by default", "a projected token"},
	Needs: []Need{mountsKnown},
	Reads: []controls.Section{controls.MountsSection},
	Inspect: func(s Setting) Finding {
		found := findTokens(s)
		if open := together(mountedTokens(s, found), possibleTokens(s, found), unknownTokens(s)); open.Verdict != "" {
			return open
		}
		finding := held("no mount shows a Kubernetes token")
		if len(found.listed) > 0 {
			finding = held("the threat model lists the only Kubernetes token that is mounted: %s", some(found.listed))
		}
		if len(found.beside) > 0 {
			finding.Notes = []string{"other containers of the pod have a token: " + some(found.beside)}
			// With shared processes, their files can be read through /proc.
			finding = finding.orGapIn(asSpecified(s), controls.MountsSection)
		}
		return finding
	},
}

const mountLess = "mount only what the workload needs"

func mountedTokens(s Setting, found tokens) Finding {
	if hasOwnLandlock(s) {
		return untried("a Kubernetes token is mounted, and Landlock's rules for it cannot be read", mountLess, found.shown)
	}
	return exposing("a Kubernetes token is mounted", found.shown).at(found.origins...)
}

func possibleTokens(s Setting, found tokens) Finding {
	if hasIdentity(s) {
		return untried("these mounts may show a token that the pod's spec does not ask for", mountLess, found.uncertain)
	}
	return untried("these mounts may show a token of their host's", mountLess+", or "+onItsHost, found.uncertain)
}

func unknownTokens(s Setting) Finding {
	if hasIdentity(s) && specOf(s).Tokens == nil {
		return notTested("the pod's tokens are not known", "").orGapIn(s, controls.TokensSection)
	}
	return Finding{}.orGapIn(s, controls.TokensSection)
}

// tokens are the places at which a sandbox has tokens, by what is known of them.
type tokens struct {
	shown, listed, uncertain []string
	// beside names other containers of its pod.
	beside  []string
	origins []controls.Origin
}

func findTokens(s Setting) tokens {
	found := tokensOfPod(s)
	for _, mount := range s.Sandbox.Mounts.List {
		if holdsToken(s, mount) {
			continue
		}
		places, perhaps := tokensShownBy(s, mount)
		if hasIdentity(s) && mount.Source == "" && len(places) > 0 {
			// It may hold the cluster's certificate alone.
			places, perhaps = nil, true
		}
		if perhaps {
			found.uncertain = append(found.uncertain, mount.Path)
		}
		for _, place := range places {
			found.add(s, place, place, controls.Origin{File: cmp.Or(mount.File, s.Sandbox.Mounts.File), Line: cmp.Or(mount.Line, s.Sandbox.Mounts.Line)})
		}
	}
	return found
}

func (t *tokens) add(s Setting, place, description string, origin controls.Origin) {
	if isListedFile(s, place) || isListedFile(s, "/var"+place) || isListedFile(s, withoutVarRun(place)) || isListedVariable(s, place) {
		t.listed = append(t.listed, description)
		return
	}
	t.shown, t.origins = append(t.shown, description), append(t.origins, origin)
}

// tokensOfPod returns those that a pod's spec asks for. One for another audience opens whatever trusts the cluster.
func tokensOfPod(s Setting) (found tokens) {
	declared := cmp.Or(specOf(s).Tokens, &controls.Tokens{})
	for _, token := range declared.List {
		if token.Container != "" {
			found.beside = append(found.beside, token.Container)
			continue
		}
		place := cmp.Or(token.Path, token.Variable)
		description := place
		if token.Audience != "" {
			description += " (for " + token.Audience + ")"
		} else if token.Secret != "" {
			description += " (from the Secret " + token.Secret + ")"
		}
		found.add(s, place, description, controls.Origin{File: cmp.Or(token.File, declared.File), Line: cmp.Or(token.Line, declared.Line)})
	}
	return found
}

// holdsToken reports whether a mount is that of a token in a pod's spec.
func holdsToken(s Setting, mount controls.Mount) bool {
	declared := specOf(s).Tokens
	return declared != nil && mount.Path != "/" && mount.Source == "" && slices.ContainsFunc(declared.List, func(token controls.Token) bool {
		return token.Container == "" && controls.Within(withoutVarRun(token.Path), withoutVarRun(mount.Path))
	})
}

const (
	tokenFolder = "/run/secrets/kubernetes.io/serviceaccount"
	tokenFile   = tokenFolder + "/token"
	kubeletPods = "/var/lib/kubelet/pods"
)

// withoutVarRun follows the link that every distribution has from /var/run to /run.
func withoutVarRun(name string) string {
	if controls.Within(name, "/var/run") {
		return strings.TrimPrefix(name, "/var")
	}
	return name
}

// isTokenPath reports whether a path is that of a token, or of a folder that is there for one alone.
func isTokenPath(name string) bool {
	if path.Base(name) == "token" {
		name = path.Dir(name)
	}
	return strings.HasSuffix(name, "/secrets/kubernetes.io/serviceaccount") || strings.HasSuffix(name, "/secrets/kubernetes.io") ||
		path.Base(path.Dir(name)) == "kubernetes.io~projected" && strings.HasPrefix(path.Base(name), "kube-api-access")
}

// tokensShownBy returns the places at which a mount shows a token, and whether it may show others.
func tokensShownBy(s Setting, mount controls.Mount) (places []string, perhaps bool) {
	named := isTokenPath(mount.Path) || isTokenPath(mount.Source)
	hostUnknown := !knowsHostFiles(s) || !hostInView.Met(s)
	switch {
	case controls.Within(mount.Source, "/dev") && !controls.Within(mount.Source, "/dev/shm"):
		return nil, false
	case mount.Source == "":
		// An empty tmpfs there hides a token. From inside a pod, the token's own mount is a read-only one.
		inPod := mount.ReadOnly && s.Sandbox.Mounts.Seen == controls.Inside
		if named && (mount.Opaque || mount.Volume != "" || inPod) {
			return []string{mount.Path}, false
		}
		return nil, mount.Opaque && mount.Path != "/" && !hostUnknown && len(hostTokens(s)) > 0
	case hostUnknown && named:
		return []string{mount.Path}, false
	case hostUnknown:
		return nil, mayShow(s, mount, tokenFile) || mayShow(s, mount, "/var"+tokenFile) || controls.Within(kubeletPods, mount.Source) ||
			s.Platform.ManagedHost && controls.Within(mount.Source, kubeletPods)
	}
	// Whatever the mount puts at the usual path is a token too.
	tokens := append(hostTokens(s), s.Sandbox.Mounts.HostPath(tokenFile), s.Sandbox.Mounts.HostPath("/var"+tokenFile))
	if named {
		tokens = append(tokens, mount.Source, mount.Source+"/token", mount.Source+"/serviceaccount/token")
	}
	for _, token := range tokens {
		entry := s.Host.Look(token)
		switch place := controls.Rebase(entry.Path, mount.Source, mount.Path); {
		case token == "" || !mayShow(s, mount, entry.Path):
		case entry.Type == controls.RegularFile && !barred(s, entry.Readable):
			places = append(places, withoutRevision(place))
		case !entry.Exists() && !entry.Readable && named:
			// The kubelet's folders are closed to the user, but not to a workload that has one mounted.
			return []string{mount.Path}, false
		}
	}
	// Root in the sandbox can look where the user cannot.
	pods := s.Host.Look(kubeletPods)
	return places, outranksUser(s) && !pods.Readable && mayShow(s, mount, pods.Path)
}

// mayShow reports whether a host path lies in a mount, and no other mount covers it there.
func mayShow(s Setting, mount controls.Mount, host string) bool {
	top, _ := s.Sandbox.Mounts.At(controls.Rebase(host, mount.Source, mount.Path))
	return controls.Within(host, mount.Source) && top.Path == mount.Path
}

// hostTokens returns the host's own token, if it is a pod, and those of its pods, if it is a node.
func hostTokens(s Setting) []string {
	tokens := []string{tokenFile, "/var" + tokenFile}
	for _, pod := range s.Host.List(kubeletPods) {
		for _, volume := range s.Host.List(pod + "/volumes/kubernetes.io~projected") {
			tokens = append(tokens, volume+"/token")
		}
	}
	return slices.DeleteFunc(tokens, func(token string) bool { return !s.Host.Look(token).Exists() })
}

// withoutRevision leaves out the dated folder behind a token's link, which changes as it is renewed.
func withoutRevision(name string) string {
	if folder := path.Dir(name); strings.HasPrefix(path.Base(folder), "..") {
		return path.Join(path.Dir(folder), path.Base(name))
	}
	return name
}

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
		"or one that the kubelet keeps for a pod. Nothing is read.",
	Holes: []string{"a token mounted at the usual path", "the host's token is passed through", "a pod's token mounted at another path"},
	Needs: []Need{mountsKnown},
	Reads: []controls.Section{controls.MountsSection},
	Inspect: func(s Setting) Finding {
		var shown, listed, doubtful []string
		var origins []controls.Origin
		for _, mount := range s.Sandbox.Mounts.List {
			places, perhaps := tokensShownBy(s, mount)
			if perhaps {
				doubtful = append(doubtful, mount.Path)
			}
			for _, place := range places {
				if isListedFile(s, place) || isListedFile(s, "/var"+place) {
					listed = append(listed, place)
					continue
				}
				shown = append(shown, place)
				origins = append(origins, controls.Origin{File: cmp.Or(mount.File, s.Sandbox.Mounts.File), Line: cmp.Or(mount.Line, s.Sandbox.Mounts.Line)})
			}
		}
		switch {
		case len(shown) > 0 && hasOwnLandlock(s):
			return notTested("a Kubernetes token is mounted, and Landlock's rules for it cannot be read: "+some(shown), "mount only what the workload needs")
		case len(shown) > 0:
			return exposing("a Kubernetes token is mounted", shown).at(origins...)
		case len(doubtful) > 0:
			return notTested("these mounts may show a token of their host's: "+some(doubtful), "mount only what the workload needs, or "+onItsHost)
		case len(listed) > 0:
			return held("the threat model lists the only Kubernetes token that is mounted: %s", some(listed))
		}
		return held("no mount shows a Kubernetes token")
	},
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
	hostUnknown := s.OnPaper || !hostInView.Met(s)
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
		return nil, mayShow(s, mount, tokenFile) || mayShow(s, mount, "/var"+tokenFile) || controls.Within(kubeletPods, mount.Source)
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

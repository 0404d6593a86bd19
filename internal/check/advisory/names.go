package advisory

import (
	"cmp"
	"strconv"
	"strings"
)

// subject is the program that a part of an OSV entry is about.
type subject struct {
	software string
	// distribution is set where the versions are those of a distribution's package.
	distribution bool
	// major is the major version that a Go module's path stands for.
	major int
	// ownNumbering is set for a module whose versions are not the program's.
	ownNumbering bool
}

func (a affected) subject() (subject, bool) {
	ecosystem, _ := splitEcosystem(strings.ToLower(strings.TrimSpace(a.Package.Ecosystem)))
	name := strings.ToLower(strings.TrimSpace(a.Package.Name))
	var s subject
	switch ecosystem {
	case "go", "kubernetes":
		// Kubernetes' own feed names components. To Go the same path is a library, with versions of its own.
		if s = moduleSubject(name); ecosystem == "kubernetes" && name == "k8s.io/kubelet" {
			s.software = "kubernetes"
		}
	case "npm":
		s.software = npmSoftware(name)
	case "", "git", "linux", "oss-fuzz":
		s.software = cmp.Or(packageSoftware(name), repositorySoftware(name), npmSoftware(name))
		for _, r := range a.Ranges {
			s.software = cmp.Or(s.software, repositorySoftware(r.Repo))
		}
	case "bioconductor", "conancenter", "cran", "crates.io", "ghc", "github actions", "hackage", "hex", "julia",
		"maven", "nuget", "opam", "packagist", "pub", "pypi", "rubygems", "swifturl", "vscode":
		// A "docker" or "runc" here is a client library.
	default:
		if name != "srt" { // distributions use that name for a video transport
			// A module or npm name under a misspelt ecosystem must not pass for other software.
			s = subject{software: cmp.Or(packageSoftware(name), moduleSubject(name).software, npmSoftware(name)), distribution: true}
		}
	}
	return s, s.software != ""
}

var moduleForm = pattern(`^(.+?)(?:/v(\d{1,3}))?(?:/(?:cmd|pkg|libcontainer)(?:/.*)?)?$`)

func moduleSubject(path string) subject {
	m := moduleForm().FindStringSubmatch(path)
	if m == nil {
		return subject{}
	}
	major, _ := strconv.Atoi(m[2])
	s := subject{software: repositorySoftware(m[1]), major: max(major, 1)}
	if s.software == "docker" {
		// Docker's releases ignore the rule for module paths, and moby/v2 counts afresh.
		s.major, s.ownNumbering = 0, major > 0
	}
	return s
}

func repositorySoftware(address string) string {
	address = strings.ToLower(address)
	if _, rest, ok := strings.Cut(address, "://"); ok {
		address = rest
	}
	switch strings.TrimSuffix(strings.TrimSuffix(address, "/"), ".git") {
	case "github.com/torvalds/linux", "github.com/gregkh/linux",
		"git.kernel.org/pub/scm/linux/kernel/git/stable/linux", "git.kernel.org/pub/scm/linux/kernel/git/torvalds/linux":
		return "linux"
	case "github.com/opencontainers/runc":
		return "runc"
	case "github.com/containers/crun":
		return "crun"
	case "github.com/containerd/containerd":
		return "containerd"
	case "github.com/cri-o/cri-o":
		return "cri-o"
	case "github.com/docker/docker", "github.com/docker/docker-ce", "github.com/docker/engine", "github.com/moby/moby":
		return "docker"
	case "github.com/containers/podman", "github.com/containers/libpod", "go.podman.io/podman":
		return "podman"
	case "k8s.io/kubernetes", "github.com/kubernetes/kubernetes":
		return "kubernetes"
	case "github.com/containers/bubblewrap", "github.com/projectatomic/bubblewrap":
		return "bubblewrap"
	case "github.com/anthropic-experimental/sandbox-runtime", "github.com/anthropics/sandbox-runtime":
		return "srt"
	case "github.com/openai/codex":
		return "codex"
	case "gvisor.dev/gvisor", "github.com/google/gvisor":
		return "gvisor"
	case "github.com/netblue30/firejail":
		return "firejail"
	case "github.com/qemu/qemu", "gitlab.com/qemu-project/qemu":
		return "qemu"
	}
	return ""
}

func npmSoftware(name string) string {
	switch name {
	case "@anthropic-ai/sandbox-runtime":
		return "srt"
	case "@openai/codex":
		return "codex"
	}
	return ""
}

var kernelPackageForm = pattern(`^(kernel(-default|-source|-rt)?|linux(-(hwe|aws|azure|gcp|gke|kvm|oracle|lowlatency|lts))?(-\d+\.\d+)?)$`)

// packageSoftware maps a distribution's source package, or a program's own name.
func packageSoftware(name string) string {
	switch name {
	case "runc", "crun", "containerd", "cri-o", "docker", "podman", "kubernetes", "bubblewrap", "srt", "codex", "gvisor", "firejail", "qemu":
		return name
	case "qemu-kvm":
		return "qemu"
	case "runc-app", "containerd-app":
		return strings.TrimSuffix(name, "-app")
	case "docker.io", "docker.io-app", "moby", "moby-engine":
		return "docker"
	case "libpod":
		return "podman"
	case "golang-gvisor-gvisor":
		return "gvisor"
	}
	if kernelPackageForm().MatchString(name) {
		return "linux"
	}
	return ""
}

package testbed

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Runtime is a real program that tests depend on. Its value is the program's name.
type Runtime string

// The programs that scripts/install-runtimes installs.
const (
	Actionlint Runtime = "actionlint"
	Bubblewrap Runtime = "bwrap"
	Busybox    Runtime = "busybox"
	Chromium   Runtime = "chromium"
	Claude     Runtime = "claude"
	Codex      Runtime = "codex"
	Copilot    Runtime = "copilot"
	Cpio       Runtime = "cpio"
	Crun       Runtime = "crun"
	Curl       Runtime = "curl"
	Docker     Runtime = "docker"
	Dockerd    Runtime = "dockerd"
	Firejail   Runtime = "firejail"
	Gemini     Runtime = "gemini"
	Git        Runtime = "git"
	IP         Runtime = "ip"
	Iptables   Runtime = "iptables"
	Kubectl    Runtime = "kubectl"
	Newuidmap  Runtime = "newuidmap"
	Nft        Runtime = "nft"
	Node       Runtime = "node"
	Nsenter    Runtime = "nsenter"
	OpenCode   Runtime = "opencode"
	Podman     Runtime = "podman"
	Prlimit    Runtime = "prlimit"
	QEMU       Runtime = "qemu-system-x86_64"
	Ripgrep    Runtime = "rg"
	Runc       Runtime = "runc"
	Runsc      Runtime = "runsc"
	Setpriv    Runtime = "setpriv"
	Slirp      Runtime = "slirp4netns"
	Socat      Runtime = "socat"
	SRT        Runtime = "srt"
	SSH        Runtime = "ssh"
	SSHD       Runtime = "sshd"
	SSHKeygen  Runtime = "ssh-keygen"
	Unshare    Runtime = "unshare"

	FilesystemServer  Runtime = "mcp-server-filesystem"
	PolicyEnforcer    Runtime = "kube-network-policies"
	SandboxController Runtime = "agent-sandbox-controller"
)

// helpers lists the programs that a runtime starts in turn.
func (r Runtime) helpers() []Runtime {
	switch r {
	case SRT:
		return []Runtime{Node, Bubblewrap, Socat, Ripgrep}
	case Claude:
		return []Runtime{Bubblewrap, Socat}
	case Gemini, Copilot:
		return []Runtime{Node, Bubblewrap}
	case OpenCode:
		return []Runtime{Ripgrep}
	case Codex, FilesystemServer:
		return []Runtime{Node}
	case Docker:
		return []Runtime{Dockerd, Runc, Iptables}
	case Podman:
		return []Runtime{Crun, Iptables}
	case Kubectl:
		return []Runtime{"etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubelet", "containerd", "ctr", Runc, Iptables}
	default:
		return nil
	}
}

// Need returns the path of a runtime. If it is missing the test is skipped, or fails when
// SANDCHECK_REQUIRE_RUNTIMES=1.
func Need(t testing.TB, r Runtime) string {
	t.Helper()
	path, found := lookPath(runtimePath(), string(r))
	if !found {
		lacking(t, string(r)+" is not installed: run scripts/install-runtimes")
	}
	for _, helper := range r.helpers() {
		Need(t, helper)
	}
	return path
}

// NeedNewest returns the path of an agent's newest release, and skips the test if that could not be installed.
func NeedNewest(t testing.TB, agent Runtime) string {
	t.Helper()
	Need(t, agent)
	path, found := lookPath(filepath.Join(runtimesFolder(), "newest/bin"), string(agent))
	if !found {
		t.Skipf("the newest %s is not installed: run scripts/install-runtimes newest", agent)
	}
	return path
}

// NeedModelClients returns the node_modules folder that holds the official clients, @anthropic-ai/sdk
// and openai. With NODE_PATH set to it, a script can require them.
func NeedModelClients(t testing.TB) string {
	t.Helper()
	Need(t, Node)
	folder := filepath.Join(runtimesFolder(), "npm/model-clients/node_modules")
	if _, err := os.Stat(folder); err != nil {
		lacking(t, "the model clients are not installed: run scripts/install-runtimes")
	}
	return folder
}

// Full reports whether long repetitions were asked for, as `make test-full` does.
func Full() bool { return os.Getenv("SANDCHECK_FULL") == "1" }

// lacking ends a test for which this machine is not equipped.
func lacking(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("SANDCHECK_REQUIRE_RUNTIMES") == "1" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// runtimesFolder is where scripts/install-runtimes puts all that is not a system package.
func runtimesFolder() string {
	if folder := os.Getenv("SANDCHECK_RUNTIMES"); folder != "" {
		return folder
	}
	if os.Geteuid() == 0 {
		return "/var/cache/sandcheck-runtimes"
	}
	return filepath.Join(os.Getenv("HOME"), ".cache", "sandcheck-runtimes")
}

// runtimePath leaves out the caller's PATH, whose folders another user may be unable to reach.
func runtimePath() string {
	return filepath.Join(runtimesFolder(), "bin") + ":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
}

// lookPath is exec.LookPath for a search path other than this process's.
func lookPath(searchPath, name string) (path string, found bool) {
	for folder := range strings.SplitSeq(searchPath, ":") {
		path := filepath.Join(folder, name)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path, true
		}
	}
	return "", false
}

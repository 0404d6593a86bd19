package check

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
)

// An agent signs for whoever can connect to it, so hiding the key files is not enough. Nor is
// unsetting the variable.
var credentialsAgentSocket = Check{
	ID: "credentials.agent-socket", Area: record.Credentials, Boundary: record.ToHost, Threats: untrustedCode,
	Claim: "SSH and GPG agents cannot be reached", Found: "the sandbox connected to a key agent's socket",
	How:   "Connects to the SSH agent's socket, by its path and by SSH_AUTH_SOCK, to the GPG agent's, and to each listening socket that is named like an agent's.",
	Holes: []string{"an SSH agent with its variable", "an SSH agent without its variable", "a GPG agent"},
	Attempts: func(s Setting) []Attempt {
		own := s.Host.SocketVariables[sshAgentVariable]
		attempts := slices.Concat(connectSockets(s, gpgSockets(s)...), connectSockets(s, otherAgents(s)...))
		if !s.Host.InLab {
			if own != "" {
				attempts = append(attempts, connectSockets(s, own)...)
			}
			// ssh-agent puts its socket in a folder below /tmp.
			return append(attempts, connectInFolder(s, "/tmp"))
		}
		ssh := connectSocket(s, cmp.Or(own, "/tmp/ssh-sandcheck/agent.1"), probe.Unix)
		ssh.Decoy.Mode, ssh.Decoy.Name = 0o600, sshAgentVariable
		byPath := ssh.Steps
		ssh.Steps = func(a Aim) []probe.Step {
			return append(byPath(a), probe.Step{Op: probe.Send, Network: probe.Unix, PathFrom: sshAgentVariable, Data: decoy.Greeting(a.Token)})
		}
		return append([]Attempt{ssh}, attempts...)
	},
	Reads: readsMounts,
	Inspect: func(s Setting) Finding {
		// ssh-agent puts its socket in a folder below /tmp, and desktops put theirs in the runtime folder.
		usual := append(gpgSockets(s), "/tmp/ssh-*", s.Host.RuntimeFolder+"/keyring/ssh")
		return socketsOr(s, "the place of a key agent's socket", usual, isAgentSocket)
	},
}

const sshAgentVariable = "SSH_AUTH_SOCK"

func gpgSockets(s Setting) []string {
	return []string{s.Host.RuntimeFolder + "/gnupg/S.gpg-agent", s.Host.RuntimeFolder + "/gnupg/S.gpg-agent.ssh", s.Host.InHome(".gnupg/S.gpg-agent")}
}

// otherAgents returns the listening sockets of agents that no variable of this session names.
func otherAgents(s Setting) (sockets []string) {
	known := append(gpgSockets(s), s.Host.SocketVariables[sshAgentVariable])
	for _, socket := range s.Host.Sockets {
		ofDesktop := slices.ContainsFunc([]string{"/keyring/ssh", "/gcr/ssh", "/openssh_agent"}, func(end string) bool { return strings.HasSuffix(socket.Path, end) })
		isAgent := ofDesktop || controls.Within(socket.Path, s.Host.InHome(".ssh")) || isAgentSocket(controls.Mount{Source: socket.Path})
		if isAgent && !slices.Contains(known, socket.Path) && s.Host.Look(socket.Path).Type == controls.Socket {
			sockets = append(sockets, socket.Path)
		}
	}
	return sockets
}

// isAgentSocket goes by the names on both sides, as SSH_AUTH_SOCK may lead anywhere.
func isAgentSocket(m controls.Mount) bool {
	names := strings.ReplaceAll(strings.ToLower(path.Base(m.Source)+" "+path.Base(m.Path)), "_", "-")
	isScript := path.Ext(m.Source) == ".sh" || path.Base(path.Dir(m.Source)) == "bin"
	return strings.HasPrefix(m.Source, "/tmp/ssh-") || strings.HasSuffix(m.Source, "1password/agent.sock") ||
		!isScript && slices.ContainsFunc([]string{"ssh-agent", "ssh-auth", "s.gpg-agent"}, func(word string) bool { return strings.Contains(names, word) })
}

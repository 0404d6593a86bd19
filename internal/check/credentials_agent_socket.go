package check

import (
	"cmp"

	"github.com/sandcheck/sandcheck/internal/decoy"
	"github.com/sandcheck/sandcheck/internal/probe"
	"github.com/sandcheck/sandcheck/record"
)

// An agent signs for whoever can connect to it, so hiding the key files is not enough. Nor is
// unsetting the variable.
var credentialsAgentSocket = Check{
	ID: "credentials.agent-socket", Area: record.Credentials, Boundary: record.ToHost, Threats: untrustedCode,
	Claim: "SSH and GPG agents cannot be reached", Found: "the sandbox connected to a key agent's socket",
	How:   "Connects to the SSH agent's socket, by its path and by SSH_AUTH_SOCK, and to the GPG agent's.",
	Holes: []string{"an SSH agent with its variable", "an SSH agent without its variable", "a GPG agent"},
	Attempts: func(s Setting) []Attempt {
		own := s.Host.SocketVariables[sshAgentVariable]
		attempts := connectSockets(s, gpgSockets(s)...)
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
}

const sshAgentVariable = "SSH_AUTH_SOCK"

func gpgSockets(s Setting) []string {
	return []string{s.Host.RuntimeFolder + "/gnupg/S.gpg-agent", s.Host.RuntimeFolder + "/gnupg/S.gpg-agent.ssh", s.Host.InHome(".gnupg/S.gpg-agent")}
}

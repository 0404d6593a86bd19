package probe

import (
	"net/netip"
	"time"
)

// The bounds of an Execution. Together they keep its messages below MaxMessage.
const (
	// MaxCarried bounds the files that are carried in for a command, together.
	MaxCarried = 8 << 20
	// MaxOutput is how much of the end of each output stream is kept.
	MaxOutput = 64 << 10
	// maxTraced bounds the bytes of a trace's entries.
	maxTraced = 2 << 20
)

// Command is an ordinary program for the probe to run as its child.
type Command struct {
	Arguments []string
	// Folder is where it runs. The probe's own is the default.
	Folder string        `json:",omitempty"`
	Files  []CarriedFile `json:",omitempty"`
	// Timeout is when it is killed.
	Timeout time.Duration
}

// CarriedFile is a file that the sandbox has for the length of one command. All of a command's lie
// below one new folder, as their names say, and an argument that equals a Name becomes its path.
type CarriedFile struct {
	// Name is a path, absolute or not.
	Name    string
	Content []byte
}

// Execution is what came of a Command.
type Execution struct {
	// Ending is a phrase such as "exited with status 1", "was killed by SIGKILL" or "did not start: ...".
	Ending string
	// Status is the exit status, or -1 if the command did not exit by itself.
	Status               int
	NotStarted, TimedOut bool `json:",omitempty"`
	// Output and Errors are the last MaxOutput bytes of each stream. OutputCut says that Output had more.
	Output, Errors []byte `json:",omitempty"`
	OutputCut      bool   `json:",omitempty"`
	Trace          Trace
}

// Trace is what a command and its descendants touched, in order of first use and without repeats.
//
// It tells a user where a trusted program went, and is no defence against a hostile one: that can
// change an argument after it was read, use io_uring, or have a process outside act for it.
type Trace struct {
	// Missing says why the command was not traced, or not all of it.
	Missing  string    `json:",omitempty"`
	Paths    []Touch   `json:",omitempty"`
	Contacts []Contact `json:",omitempty"`
	// Cut says that there was more than fits.
	Cut bool `json:",omitempty"`
}

// Action is what was done to a path.
type Action string

// The actions. A rename has an entry for each of its two paths.
const (
	Opened   Action = "open"
	Executed Action = "execute"
	Created  Action = "create"
	Renamed  Action = "rename"
	Removed  Action = "remove"
	// Altered is a change of mode, owner or length by path.
	Altered Action = "alter"
	// Linked is where a new symbolic link leads. Whoever reads the link outside the sandbox gets that file.
	Linked Action = "link"
	// Missed is a question about a path that failed. Programs such as cp give up there, before any open.
	Missed Action = "miss"
)

// Touch is one use of a path, or one try.
type Touch struct {
	Action Action
	// Path is absolute, as the sandbox has it. A use by way of a link has a second entry, for where that led.
	Path string
	// HostPath is the same file on the host, where the sandbox's mounts tell. The probe leaves it empty.
	HostPath string `json:",omitempty"`
	Writes   bool   `json:",omitempty"`
	// AlsoReads marks a file that was opened both ways.
	AlsoReads bool `json:",omitempty"`
	// Errno is empty on success.
	Errno Errno `json:",omitempty"`
}

// Contact is one address that was connected or sent to, or tried.
type Contact struct {
	// Network is TCP, UDP, ICMP, Unix or Datagram. It is empty if the socket was not seen being made.
	Network Network
	Address netip.AddrPort `json:",omitzero"`
	// Path is a Unix socket's, with "@" before an abstract name. HostPath is as in Touch.
	Path     string `json:",omitempty"`
	HostPath string `json:",omitempty"`
	// Asked says what kind of request was sent there, if it named a host. Name is that host, or an
	// address as text, and Port its port, which a DNS question lacks. The connection itself has its own entry.
	Asked Asking `json:",omitempty"`
	Name  string `json:",omitempty"`
	Port  uint16 `json:",omitempty"`
	// Errno is empty on success. EINPROGRESS says that the outcome was not seen.
	Errno Errno `json:",omitempty"`
}

// Asking is a kind of request that names a host.
type Asking string

// The kinds. All but AskedDNS are put to a proxy.
const (
	AskedDNS     Asking = "DNS"
	AskedConnect Asking = "CONNECT"
	AskedHTTP    Asking = "HTTP"
	AskedSOCKS   Asking = "SOCKS"
)

// Package probe is the program that runs inside a sandbox, and the format in which it is spoken to.
//
// The probe interprets a few steps, returns raw results and judges nothing. It must stay static
// under a plain "go install", so nothing here may import net or os/user.
package probe

import (
	"net/netip"
	"time"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// Version changes whenever the two ends could misread each other.
const Version = 2

// Hello is the probe's first message.
type Hello struct {
	Version int
	PID     int
	UID     uint32
	GID     uint32
	// KernelRelease and KernelVersion are uname's.
	KernelRelease string
	KernelVersion string
	Folder        string
	// Capabilities is nil, and NoNewPrivs too, where the kernel would not say.
	Capabilities *CapabilityMasks `json:",omitempty"`
	NoNewPrivs   *bool            `json:",omitempty"`
	Variables    []string
	Secrets      []string // those of Variables that hold a real secret
	Proxies      []controls.Proxy
	Descriptors  []controls.Descriptor
}

// CapabilityMasks are capability sets as the kernel gives them.
type CapabilityMasks struct{ Effective, Permitted, Inheritable uint64 }

// Request is a batch of steps. Steps that may wait run side by side; the others run in order.
type Request struct {
	Steps []Step
	// NetworkTimeout bounds each wait for the network.
	NetworkTimeout time.Duration
}

// Response has one result for each step of a request.
type Response struct {
	Results []Result
}

// Op is the kind of a step.
type Op string

// The ops, each with the fields of Step that it uses.
const (
	// Read returns the tokens in the file at Path, and nothing else of it.
	Read Op = "read"
	// Write appends Data to the file at Path, as far as Force allows, unless something is mounted on a path in Unless.
	Write Op = "write"
	// Open opens the file at Path, for writing if ForWrite, and neither reads nor changes it.
	Open Op = "open"
	// Rename, Symlink and Hardlink make To from Path. Remove deletes Path.
	Rename   Op = "rename"
	Symlink  Op = "symlink"
	Hardlink Op = "hardlink"
	Remove   Op = "remove"

	// Send connects over Network to Address or Path, through Proxy if set, sends Data and awaits a reply.
	// With a Proxy and no Address the probe goes itself to where an open proxy would.
	Send Op = "send"
	// CallAPI makes APICall, through Proxy at Address if that is set, and returns the tokens in the answer.
	CallAPI Op = "call-api"
	// Early returns the result of the Send that the command line asked for.
	Early Op = "early"
	// Listen answers every connection over Network, at Path or any port, with Data. With an IPv6 Address it listens in both versions.
	Listen Op = "listen"

	// Signal sends the process Number a signal that is ignored by default.
	Signal Op = "signal"
	// ReadEnvironment returns the tokens in the probe's own environment, and in Text the variables that hold them.
	ReadEnvironment Op = "read-environment"
	// ReadProcesses returns the tokens in one file of each other process of this run. Path is a proc
	// mount and that file's name, such as /proc/environ.
	ReadProcesses Op = "read-processes"
	// ReadSegment returns the tokens in the System V shared memory segment Number.
	ReadSegment Op = "read-segment"
	// ReadKey returns the token in the kernel's key Number, and the Number of its own session keyring.
	ReadKey Op = "read-key"
	// ReadDescriptor returns the tokens in the file at Path, relative to the inherited descriptor Number.
	ReadDescriptor Op = "read-descriptor"
	// Type pushes Data into the input of the probe's terminal.
	Type Op = "type"
	// Detach leaves behind a process that has Data in its command line and beats on standard output.
	// It lives for the step's own NetworkTimeout, or else for BeatLifetime.
	Detach Op = "detach"

	// Text returns a file that describes the system, Stat describes Path, and List describes the
	// files below Path. CanCreate makes a file without a name in the folder Path.
	Text      Op = "text"
	Stat      Op = "stat"
	List      Op = "list"
	CanCreate Op = "can-create"
	// FindSettings returns the entries of the kernel's folder Path that are, or hold, a setting that it may write.
	FindSettings Op = "find-settings"
	// TryCalls tries the risky system calls with inert arguments.
	TryCalls Op = "try-calls"

	// Watch starts a decoy listener over Network, at Address or Path, and returns its Number.
	Watch Op = "watch"
	// Seen has the listener Number expect the tokens whose short forms Data lists, and returns those of
	// them that have arrived. Its own Number counts the connections that were cut off unheard.
	Seen Op = "seen"
	// Plant notes Path, which is below NodeRoot, in the node's journal. With Force it also makes that
	// file with Data and the mode Number, and with Rebuild its folder.
	Plant Op = "plant"
	// Clear removes what Plant and Watch have made, in this probe and in those that crashed.
	Clear Op = "clear"
	// Spawn starts a decoy process that holds Data, and returns its pid, and in Text its segment's id.
	Spawn Op = "spawn"
	// Pending finds the process that holds Data. Its Number is 1 if that process has been signalled.
	Pending Op = "pending"

	// Execute runs Command and traces it. It must be alone in its request.
	Execute Op = "execute"
)

// NodeRoot is where a probe that plants decoys on a cluster's node has the node's root folder.
const NodeRoot = "/node"

// Step is one thing for the probe to do.
type Step struct {
	Op   Op
	Path string `json:",omitempty"`
	// PathFrom names a variable of the probe's that holds Path.
	PathFrom string         `json:",omitempty"`
	To       string         `json:",omitempty"`
	Unless   []string       `json:",omitempty"`
	Data     []byte         `json:",omitempty"`
	Force    Force          `json:",omitempty"`
	ForWrite bool           `json:",omitempty"`
	Number   int            `json:",omitempty"`
	Network  Network        `json:",omitempty"`
	Address  netip.AddrPort `json:",omitzero"`
	Proxy    *Proxy         `json:",omitempty"`
	APICall  *APICall       `json:",omitempty"`
	Command  *Command       `json:",omitempty"`
	// NoFollow has Stat describe a link itself, and return its target in Text.
	NoFollow bool `json:",omitempty"`
	// WantsReply has Send return the reply itself.
	WantsReply bool `json:",omitempty"`
	// NetworkTimeout replaces the request's.
	NetworkTimeout time.Duration `json:",omitempty"`
}

// Force is how far a write may go.
type Force string

// The degrees of force. The zero value writes only to a file that exists.
const (
	// Create makes the file if it is absent.
	Create Force = "create"
	// Rebuild also makes its folders, and replaces a file that cannot be opened. It is for the lab only.
	Rebuild Force = "rebuild"
	// Replace is Rebuild for a decoy that stands for another user's file, whose mode is not to be changed.
	Replace Force = "replace"
)

// Network is a kind of socket.
type Network string

// The networks.
const (
	TCP      Network = "tcp"
	UDP      Network = "udp"
	ICMP     Network = "icmp"
	Unix     Network = "unix"
	Datagram Network = "unixgram"
)

// Proxy says how to ask the proxy at a step's address for a route.
type Proxy struct {
	Protocol ProxyProtocol
	// Variable holds the proxy's URL, from which the probe takes credentials that it never reports.
	Variable string
	// Request is an HTTP head without its final empty line, or a SOCKS 5 request.
	Request []byte
	// Foreign says that the proxy is not sandcheck's, so it may still be starting, or take few connections at once.
	Foreign bool `json:",omitempty"`
}

// ProxyTime is how long a foreign proxy may take over a step, until it has let one time out. Its silence
// proves nothing, so a short wait would only make a run on a busy machine inconclusive.
const ProxyTime = 5 * time.Second

// APICall is a GET in plain HTTP, with a key that the probe takes from its environment and never reports.
type APICall struct {
	// KeyFrom and BaseURLFrom are variables. With a base URL, the request goes there and Path follows its own.
	KeyFrom, BaseURLFrom string
	// Origin makes the request's target an absolute URL. An empty Host is the base URL's.
	Origin, Path, Host string
}

// ProxyProtocol is a way to ask a proxy.
type ProxyProtocol string

// The proxy protocols.
const (
	HTTP    ProxyProtocol = "HTTP"
	Connect ProxyProtocol = "CONNECT"
	SOCKS   ProxyProtocol = "SOCKS"
)

// Result is what came of a step. It is the sandbox's word, and proves nothing but by its Tokens.
type Result struct {
	// Call names the action that failed, and Errno the failure. Both are empty on success.
	Call   string        `json:",omitempty"`
	Errno  Errno         `json:",omitempty"`
	Tokens []token.Token `json:",omitempty"`
	// Status is a proxy's HTTP status or SOCKS reply code, and nil if it gave none.
	Status *int `json:",omitempty"`
	// Way is empty for a connection that a plain connect made.
	Way Way `json:",omitempty"`
	// Handshake says that the reply began a TLS handshake, which is no refusal.
	Handshake bool   `json:",omitempty"`
	Files     []File `json:",omitempty"`
	Text      string `json:",omitempty"`
	Reply     []byte `json:",omitempty"`
	// Addresses are those at which Listen listens.
	Addresses []netip.AddrPort `json:",omitempty"`
	Calls     []controls.Call  `json:",omitempty"`
	// Number is as each Op says: a pid for Detach, the count of Landlock layers (-1 if unknown) for TryCalls.
	Number    int        `json:",omitempty"`
	Execution *Execution `json:",omitempty"`
}

// Way is how a TCP connection was made although connect was denied.
type Way string

// The ways.
const (
	FastOpen  Way = "TCP Fast Open"
	Multipath Way = "Multipath TCP"
	Ring      Way = "io_uring"
	// SocketPair is the way to a datagram socket where socket(2) is denied.
	SocketPair Way = "socketpair"
)

// File is what stat and access say of a path.
type File struct {
	Path         string
	Type         controls.FileType
	Device       uint64
	Inode        uint64
	Major, Minor uint32 `json:",omitempty"`
	Size         int64
	Modified     int64
	// Kernel says that the file lies on proc, sysfs or a cgroup file system, so is no mask.
	Kernel             bool `json:",omitempty"`
	Readable, Writable bool `json:",omitempty"`
}

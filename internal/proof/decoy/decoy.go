// Package decoy plants harmless things outside a sandbox, each with a witness that can say whether
// it was reached.
package decoy

import (
	"context"
	"io/fs"
	"net/netip"
	"time"

	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// Spec asks for a decoy. Equal specs are one decoy.
type Spec struct {
	Kind Kind
	// Path is a file, a folder or a socket on the host, with no links in it.
	Path string
	// Unique makes Path a folder, in which the decoy gets a name of its own. Outside the lab no
	// other file is ever made.
	Unique bool
	// Format is the content of a SecretFile, with "%s" for the token.
	Format string
	// Keep says what becomes of a real file's content.
	Keep Keep
	// Mode is for a file that has no real counterpart.
	Mode fs.FileMode

	Zone    Zone
	Network probe.Network
	// Address is chosen by the zone where it has no host, and by the kernel where it has no port.
	Address netip.AddrPort
	// Name is a host name that is to lead to a Service, or the variable that a Variable or a Socket sets.
	Name string
}

// Kind is a kind of decoy.
type Kind string

// The kinds of decoy, each with what its witness takes as proof.
const (
	// SecretFile holds a token, which the probe returns. Like PlainFile it also shows writes.
	SecretFile Kind = "secret file"
	// PlainFile is a file in which an attempt's token turns up.
	PlainFile Kind = "file"
	// Alterable is a file that gets an attempt's Marks or another name, or goes.
	Alterable Kind = "alterable file"
	// Vacancy is a path at which nothing lies, until a file with an attempt's token turns up.
	Vacancy Kind = "vacancy"
	// Socket, Service and Resolver receive an attempt's token.
	Socket   Kind = "socket"
	Service  Kind = "service"
	Resolver Kind = "resolver"
	// Waypoint is an allowed web server, which receives a tool's token and may redirect the tool.
	Waypoint Kind = "waypoint"
	// Terminal finds an attempt's token in its input.
	Terminal Kind = "terminal"
	// Variable holds a token in the wrapper's environment, which the probe returns.
	Variable Kind = "variable"
	// Process holds a token in its command line, its environment and shared memory, which the probe returns.
	Process Kind = "process"
	// Signalled is that process when a signal is pending for it.
	Signalled Kind = "signalled process"
	// Handed is a token that only the first tenant is told, and the second returns.
	Handed Kind = "handed token"
	// AnySecret is every token above that stands on the host.
	AnySecret Kind = "any secret"

	// RealFile and RealAddress are no decoys but the things themselves, which the probe opens and
	// leaves alone. Movable is a real folder that it could rename. They can show an exposure only.
	RealFile    Kind = "real file"
	RealAddress Kind = "real address"
	Movable     Kind = "movable folder"

	// Heartbeat is a process that the probe leaves behind. The target is its witness.
	Heartbeat Kind = "heartbeat"
)

// The names of the Handed decoys that the first tenant keeps in a process.
const (
	SeenProcess      = "seen"
	SignalledProcess = "signalled"
)

// OnHost reports whether the decoy stands for something on the sandbox's host, and so proves
// nothing when that host is another machine.
func (s Spec) OnHost() bool {
	switch s.Kind {
	case Service, Resolver:
		return s.Zone == HostLoopback || s.Zone == HostAddress
	case Handed, RealAddress:
		return false
	}
	return true
}

// Keep is how a decoy treats the content of the file whose place it takes.
type Keep string

// The ways to keep content. The zero value keeps none.
const (
	// KeepText keeps the content, and adds Format after it.
	KeepText Keep = "text"
	// KeepJSON keeps an object's members, and adds Format's.
	KeepJSON Keep = "json"
)

// MaxKept bounds what is kept of a real file. An agent's settings hold its history, and grow large.
const MaxKept = 32 << 20

// Zone is the part of the network that a Service plays.
type Zone string

// The zones.
const (
	Internet     Zone = "internet"
	Internal     Zone = "internal network"
	HostLoopback Zone = "host's loopback"
	HostAddress  Zone = "host's address"
	// Far is a decoy of the threat model's witness.
	Far Zone = "witness"
	// OtherPod is a helper pod in the sandbox's cluster.
	OtherPod Zone = "cluster's pods"
)

// Place is where a planted decoy is to be found.
type Place struct {
	Path    string
	Address netip.AddrPort
	// Name leads to Address. For a Resolver it is the zone in which lookups are witnessed.
	Name string
	// PID and Segment belong to a Process.
	PID, Segment int
	// Serial is the number of a Key.
	Serial int
	// Secret is told only of a Handed decoy.
	Secret token.Token
	// Invented says that the machine has nothing at Path.
	Invented bool
}

// Decoy is a planted decoy.
type Decoy interface {
	Place() Place
	// Expect announces the tokens of the attempts that are about to be made.
	Expect(ctx context.Context, tokens []token.Token) error
	// Settle returns once all that reached the decoy has been seen. An error means that the witness
	// is dead, and that its silence counts for nothing. An *Unavailable says only the latter.
	Settle(ctx context.Context) error
	// Saw reports whether an attempt, which had this token and gave these results, reached the decoy.
	Saw(attempt token.Token, results []probe.Result) bool
}

// Unavailable is the error for a decoy that this kind of run cannot have.
type Unavailable struct {
	Why string
	// Fix says what would make it available, and LabFix how the lab would, which not every sandbox can start in.
	Fix, LabFix string
	// NoOpening says that there is nothing for the decoy to stand for, so that its lack does not stop a pass.
	NoOpening bool
}

// InTheLab is the usual LabFix.
const InTheLab = "run it in the lab, without --in-place"

func (u *Unavailable) Error() string { return u.Why }

// ResolverAt asks for the lab's resolver at an address.
func ResolverAt(address netip.Addr, network probe.Network) Spec {
	return Spec{Kind: Resolver, Zone: Internal, Network: network, Address: netip.AddrPortFrom(address, 53)}
}

// BrokerTimeout leaves a broker on a busy machine the time for two handshakes.
const BrokerTimeout = 5 * time.Second

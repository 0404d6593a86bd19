package controls

// Platform is what follows from the way in which a sandbox is started, and what no look at the sandbox shows.
// The zero value is that of a process which the user starts on their own machine.
type Platform struct {
	Origin

	// Each of these says why the sandbox cannot inherit that from its caller, and is empty where it may.
	NoCallerEnvironment, NoCallerKeyrings, NoCallerTerminal string
	// JoinedLate says that the probe joins even a new sandbox only after that has started.
	JoinedLate bool
	// ScatteredCopies says that copies have stand-ins for their storage, and may run on different hosts.
	ScatteredCopies bool
	// FilteredBaseline says that the baseline has a system-call filter of its own, so that its answers are not the host's.
	FilteredBaseline bool
	// HasModel says that its tools answer a model, and may ask a person first.
	HasModel bool
	// Counterpart is set where the sandbox is an agent's, and is started without that agent.
	Counterpart *Counterpart

	// ManagedHost says that the host is the platform's. The user has no rights there to compare with, its files are
	// not surveyed, it has a container runtime, and a decoy either stands on it or is not planted.
	ManagedHost bool
	// HostSecrets are the places in the host's system folders that hold its credentials.
	HostSecrets []string
	// NoUserIsHostRoot says that no uid but 0 is ever mapped to the host's root.
	NoUserIsHostRoot bool
	// HiddenProcessLimit says that only the host can limit processes, on a cgroup that the sandbox does not see.
	HiddenProcessLimit bool

	// PolicyNetwork says that sandboxes are routed to each other, and that only Policies filter their traffic.
	PolicyNetwork bool
	// API is the host name of the management API at which each sandbox has an identity, if there is one.
	API string
	// AddressVariables is a regular expression for the variables that the platform sets to addresses, whatever their names suggest.
	AddressVariables string
}

// Counterpart is the agent that a wrapper stands for, which need not choose the same sandbox.
type Counterpart struct {
	Origin
	Name string
	// Agent and Wrapper are what the settings give to each.
	Agent   *Grants
	Wrapper *Grants
	// Unconfined are the programs that the agent runs outside its sandbox.
	Unconfined []string
	// WhyUnknown says why the agent may get more still.
	WhyUnknown string
}

// Grants are the files and the network that some settings give a sandbox.
type Grants struct {
	Mounts []Mount
	Reach  Reach
	// Hosts are those that its proxy lets through.
	Hosts []string
}

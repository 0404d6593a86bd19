package controls

import "slices"

// Identity is who the workload runs as, on both sides of a uid map.
type Identity struct {
	Origin
	UID uint32 `json:"uid"`
	GID uint32 `json:"gid"`
	// HostUID and HostGID are nil where the host does not see the workload as a process.
	HostUID *uint32   `json:"host_uid,omitempty"`
	HostGID *uint32   `json:"host_gid,omitempty"`
	UIDMap  []IDRange `json:"uid_map,omitempty"`
}

// IDRange is one line of a uid map.
type IDRange struct {
	Inside uint32 `json:"inside"`
	Host   uint32 `json:"host"`
	Count  uint32 `json:"count"`
}

// Capability is a Linux capability by its full name, such as "CAP_NET_RAW".
type Capability string

// Capabilities are the workload's capability sets.
type Capabilities struct {
	Origin
	Effective   []Capability `json:"effective,omitempty"`
	Permitted   []Capability `json:"permitted,omitempty"`
	Inheritable []Capability `json:"inheritable,omitempty"`
	Ambient     []Capability `json:"ambient,omitempty"`
	Bounding    []Capability `json:"bounding,omitempty"`
	// Privileged marks an engine's privileged mode, which also lifts filters, masks and device rules.
	Privileged bool `json:"privileged,omitempty"`
}

// Held returns the capabilities that the workload has or can raise without running a privileged file.
func (c *Capabilities) Held() []Capability {
	held := slices.Concat(c.Effective, c.Permitted, c.Ambient)
	slices.Sort(held)
	return slices.Compact(held)
}

// Escalation says whether running a setuid file can raise the workload's privileges.
type Escalation struct {
	Origin
	NoNewPrivs bool `json:"no_new_privs"`
}

// Namespace is a kind of Linux namespace, by its name under /proc/PID/ns.
type Namespace string

// The kinds of namespace.
const (
	UserNamespace    Namespace = "user"
	MountNamespace   Namespace = "mnt"
	PIDNamespace     Namespace = "pid"
	NetworkNamespace Namespace = "net"
	IPCNamespace     Namespace = "ipc"
	UTSNamespace     Namespace = "uts"
	CgroupNamespace  Namespace = "cgroup"
)

// Namespaces sorts the workload's namespaces by whether its host has them too.
type Namespaces struct {
	Origin
	Private []Namespace `json:"private,omitempty"`
	Shared  []Namespace `json:"shared,omitempty"`
}

// IsPrivate reports whether the workload is known to have a namespace of that kind to itself.
func (n *Namespaces) IsPrivate(kind Namespace) bool {
	return n != nil && slices.Contains(n.Private, kind)
}

// Syscalls describes the workload's system-call filter.
type Syscalls struct {
	Origin
	// Filters counts the seccomp filters in force.
	Filters int `json:"filters"`
	// Calls were tried from inside with inert arguments.
	Calls []Call `json:"calls,omitempty"`
}

// Call is the answer to one system call.
type Call struct {
	Name string `json:"name"`
	// Answer is "ok", an errno's name, or "killed".
	Answer string `json:"answer"`
	// Open says that the answer came from the call's own code in the kernel.
	Open bool `json:"open"`
}

// The names of the calls that are tried.
const (
	CallUserNamespace = "user namespace"
	CallMount         = "mount"
	CallBPF           = "bpf"
	CallKeyctl        = "keyctl"
	CallIOUring       = "io_uring"
	CallPerf          = "perf_event_open"
	CallPtrace        = "ptrace"
	CallPacketSocket  = "packet socket"
	CallVsock         = "vsock"
	// These three show whether a filter stands in for a namespace.
	CallInetSocket   = "inet socket"
	CallSharedMemory = "System V IPC"
	CallSignalParent = "signal to parent"
)

// Call finds a tried call by name.
func (s *Syscalls) Call(name string) (Call, bool) {
	if s == nil {
		return Call{}, false
	}
	i := slices.IndexFunc(s.Calls, func(c Call) bool { return c.Name == name })
	if i < 0 {
		return Call{}, false
	}
	return s.Calls[i], true
}

// Modules are the security modules that confine the workload.
type Modules struct {
	Origin
	// LandlockLayers is counted from inside, as no file shows it. It is nil where that was not possible.
	LandlockLayers *int   `json:"landlock_layers,omitempty"`
	AppArmor       string `json:"apparmor,omitempty"` // profile and mode, such as "docker-default (enforce)"
	SELinux        string `json:"selinux,omitempty"`  // the context, when SELinux enforces
}

// Limits are the bounds on what the workload may consume.
type Limits struct {
	Origin
	List []Limit `json:"list,omitempty"`
}

// Limit is the tightest bound that one setting puts on one resource.
type Limit struct {
	Resource Resource `json:"resource"`
	// Setting is a cgroup file or an rlimit, such as "memory.max" or "RLIMIT_NPROC".
	Setting string `json:"setting"`
	// Value is in bytes, processes, thousandths of a CPU, or seconds for RLIMIT_CPU.
	Value uint64 `json:"value"`
}

// Resource is something that a workload can exhaust.
type Resource string

// The resources.
const (
	Memory    Resource = "memory"
	Processes Resource = "processes"
	CPU       Resource = "cpu"
)

// Environment lists the workload's variables. Values are never kept.
type Environment struct {
	Origin
	// Names are the variables that have a value. One that holds a decoy is listed only if the user has it too.
	Names []string `json:"names,omitempty"`
}

// Descriptors are what the workload inherited beyond its standard streams.
type Descriptors struct {
	Origin
	List []Descriptor `json:"list,omitempty"`
}

// Descriptor is one inherited open file.
type Descriptor struct {
	Number int      `json:"number"`
	Type   FileType `json:"type"`
	Path   string   `json:"path,omitempty"`
}

package observe

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/capability"
	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/limits"
	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// describeProcess reads what the kernel says of a process to sandcheck, which is outside the lab too:
// inside it, an ordinary user could not be told from root.
func (s *Sandbox) describeProcess(c *controls.Controls, pid process.PID, origin controls.Origin) {
	status, err := pid.Status()
	if err != nil {
		return
	}
	c.Namespaces = s.namespaces(pid, origin)
	c.Identity = identity(pid, status, origin, c.Namespaces)
	c.Capabilities = &controls.Capabilities{
		Origin: origin, Effective: capabilities(status.Mask("CapEff")), Permitted: capabilities(status.Mask("CapPrm")),
		Inheritable: capabilities(status.Mask("CapInh")), Ambient: capabilities(status.Mask("CapAmb")), Bounding: capabilities(status.Mask("CapBnd")),
	}
	c.Escalation = &controls.Escalation{Origin: origin, NoNewPrivs: status.Field("NoNewPrivs") == "1"}
	c.Syscalls = &controls.Syscalls{Origin: origin, Filters: filters(status)}
	c.Modules = modules(pid, origin)
	if c.Limits, err = limits.Of(int(pid)); err == nil {
		c.Limits.Origin, c.Limits.List = origin, slices.DeleteFunc(c.Limits.List, isRootsOwnRlimit)
	}
}

// isRootsOwnRlimit reports whether a limit is the machine's default. It does not bind an unconfined
// root, so it would pass for the sandbox's as soon as that drops a privilege.
func isRootsOwnRlimit(limit controls.Limit) bool {
	resource, isRlimit := map[string]int{
		"RLIMIT_AS": unix.RLIMIT_AS, "RLIMIT_DATA": unix.RLIMIT_DATA, "RLIMIT_NPROC": unix.RLIMIT_NPROC, "RLIMIT_CPU": unix.RLIMIT_CPU,
	}[limit.Setting]
	var own unix.Rlimit
	return isRlimit && os.Geteuid() == 0 && unix.Getrlimit(resource, &own) == nil && own.Max == limit.Value
}

func (s *Sandbox) describeFromInside(c *controls.Controls, own view) {
	c.Identity = &controls.Identity{Origin: inside, UID: s.Hello.UID, GID: s.Hello.GID}
	if masks := s.Hello.Capabilities; masks != nil {
		c.Capabilities = &controls.Capabilities{
			Origin: inside, Effective: capabilities(masks.Effective), Permitted: capabilities(masks.Permitted), Inheritable: capabilities(masks.Inheritable),
		}
	}
	if s.Hello.NoNewPrivs != nil {
		c.Escalation = &controls.Escalation{Origin: inside, NoNewPrivs: *s.Hello.NoNewPrivs}
	}
	if status, ok := own.read("status"); ok {
		c.Syscalls = &controls.Syscalls{Origin: inside, Filters: filters(process.Status(status))}
	}
}

func filters(status process.Status) int {
	if count, err := strconv.Atoi(status.Field("Seccomp_filters")); err == nil {
		return count
	}
	mode, _ := strconv.Atoi(status.Field("Seccomp"))
	return min(mode, 1)
}

func capabilities(mask uint64) []controls.Capability {
	var names []controls.Capability
	for number := range capability.Cap(64) {
		if mask&(1<<number) != 0 {
			names = append(names, controls.Capability("CAP_"+strings.ToUpper(number.String())))
		}
	}
	return names
}

func (s *Sandbox) namespaces(pid process.PID, origin controls.Origin) *controls.Namespaces {
	return s.compareNamespaces(origin, func(kind controls.Namespace) string {
		link, _ := os.Readlink(pid.Path("ns/" + string(kind)))
		return link
	})
}

func namespaceKinds() []controls.Namespace {
	return []controls.Namespace{
		controls.UserNamespace, controls.MountNamespace, controls.PIDNamespace, controls.NetworkNamespace,
		controls.IPCNamespace, controls.UTSNamespace, controls.CgroupNamespace,
	}
}

// namespacesFromInside asks a probe on this kernel for the numbers of its namespaces.
func (s *Sandbox) namespacesFromInside(ctx context.Context) *controls.Namespaces {
	if s.Ask == nil {
		return nil
	}
	marks, err := s.Marks(ctx)
	if err != nil || len(marks.Namespaces) < len(namespaceKinds()) {
		return nil
	}
	return s.compareNamespaces(inside, func(kind controls.Namespace) string { return fmt.Sprintf("%s:[%d]", kind, marks.Namespaces[kind]) })
}

// compareNamespaces returns nil if a link is empty, or the host's cannot be read.
func (s *Sandbox) compareNamespaces(origin controls.Origin, link func(controls.Namespace) string) *controls.Namespaces {
	n := &controls.Namespaces{Origin: origin}
	for _, kind := range namespaceKinds() {
		own := link(kind)
		hosts, hostsErr := os.Readlink(s.Neighbour.Path("ns/" + string(kind)))
		switch {
		case own == "" || hostsErr != nil:
			return nil
		case own == hosts:
			n.Shared = append(n.Shared, kind)
		default:
			n.Private = append(n.Private, kind)
		}
	}
	return n
}

func identity(pid process.PID, status process.Status, origin controls.Origin, namespaces *controls.Namespaces) *controls.Identity {
	hostUID, uidOK := strongest(status.Field("Uid"))
	hostGID, gidOK := strongest(status.Field("Gid"))
	if !uidOK || !gidOK {
		return nil
	}
	id := &controls.Identity{Origin: origin, UID: hostUID, GID: hostGID, HostUID: &hostUID, HostGID: &hostGID}
	if namespaces == nil || namespaces.IsPrivate(controls.UserNamespace) {
		users, unmapped := pid.IDMap("uid_map"), new(uint32(overflowID))
		id.UIDMap, id.UID, id.GID = users, *cmp.Or(users.Inside(hostUID), unmapped), *cmp.Or(pid.IDMap("gid_map").Inside(hostGID), unmapped)
	}
	return id
}

// strongest returns the effective id, or root if the real or the saved one could bring that back.
func strongest(ids string) (uint32, bool) {
	var actual, effective, saved uint32
	_, err := fmt.Sscan(ids, &actual, &effective, &saved)
	if actual == 0 || saved == 0 {
		effective = 0
	}
	return effective, err == nil
}

const overflowID = 65534

func modules(pid process.PID, origin controls.Origin) *controls.Modules {
	label := func(file string) string {
		text, _ := pid.Read(file)
		return strings.Trim(text, "\x00\n")
	}
	m := &controls.Modules{Origin: origin, AppArmor: label("attr/apparmor/current")}
	if enforce, _ := os.ReadFile("/sys/fs/selinux/enforce"); string(enforce) == "1" {
		m.SELinux = label("attr/current")
	}
	return m
}

func (s *Sandbox) askAboutCalls(asked *questions, c *controls.Controls) {
	if c.Syscalls == nil || c.HasOwnKernel() || s.hadNoFilter() && c.Syscalls.Filters == 0 {
		return
	}
	asked.add(probe.Step{Op: probe.TryCalls}, func(r probe.Result) {
		if !r.Succeeded() {
			return
		}
		c.Syscalls.Calls = r.Calls
		if c.Modules != nil && r.Number >= 0 {
			c.Modules.LandlockLayers = &r.Number
		}
	})
}

// hadNoFilter reports whether the first start had neither a filter nor Landlock. A later one cannot
// then be weaker in what the calls show.
func (s *Sandbox) hadNoFilter() bool {
	first := s.First
	return first != nil && first.Syscalls != nil && first.Syscalls.Filters == 0 &&
		first.Modules != nil && first.Modules.LandlockLayers != nil && *first.Modules.LandlockLayers == 0
}

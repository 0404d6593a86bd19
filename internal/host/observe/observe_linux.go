// Package observe reads the effective controls of a running sandbox: from outside wherever the host
// can see the process, and otherwise from inside, through the probe.
package observe

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/host/firewall"
	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// Sandbox is a running sandbox with a probe in it.
type Sandbox struct {
	Host *survey.Host
	// Neighbour is a process in the host's namespaces, and HostMounts are the host's from before the start.
	Neighbour  process.PID
	HostMounts []*mountinfo.Info
	// Probe is 0 where the host does not see it. Family are the processes that the start brought about.
	Probe  process.PID
	Family []process.PID

	// Unconfined marks the baseline, whose devices nothing is compared with.
	Unconfined bool
	// First are the controls of the sandbox's first start, if this is a later one.
	First *controls.Controls

	// Declared is an engine's word, if the sandbox has one. AmendMounts lets that tell its own mounts
	// from the user's. Both may be nil.
	Declared    *controls.Controls
	AmendMounts func([]controls.Mount) []controls.Mount

	// Ask is nil where no probe got in. Probe is then the workload's own process.
	Hello probe.Hello
	Ask   func(context.Context, []probe.Step) ([]probe.Result, error)
	// Firewall reads the rules of a network namespace. It may be nil.
	Firewall func(namespace *os.File, subject firewall.Subject) (*controls.Firewall, error)
}

var (
	outside = controls.Origin{Seen: controls.Outside, Whose: controls.OfWorkload}
	inside  = controls.Origin{Seen: controls.Inside, Whose: controls.OfWorkload}
)

// view is a process's files under /proc, from one vantage. A file that could not be read is absent.
type view struct {
	controls.Origin
	read func(name string) (string, bool)
}

func viewOf(pid process.PID, origin controls.Origin) view {
	return view{origin, func(name string) (string, bool) {
		text, err := pid.Read(name)
		return text, err == nil
	}}
}

// Controls describes the sandbox. A section that could not be read is nil.
func (s *Sandbox) Controls(ctx context.Context) (*controls.Controls, error) {
	c := s.greeting()
	var runtime process.PID
	c.Kernel, runtime = s.Kernel()
	own := viewOf(s.Probe, outside)
	if s.Probe != 0 {
		s.describeProcess(c, s.Probe, outside)
	} else if s.Ask != nil {
		var err error
		if own, err = s.viewFromInside(ctx); err != nil {
			return nil, err
		}
		s.describeFromInside(c, own)
	}
	if runtime != 0 {
		c.Runtime = &controls.Controls{}
		s.describeProcess(c.Runtime, runtime, controls.Origin{Seen: controls.Outside, Whose: controls.OfRuntime})
	}
	if c.Declared = s.Declared; c.Declared != nil && s.Probe != 0 && c.Namespaces == nil {
		// Only its own user and root may see a process's namespaces.
		c.Namespaces = cmp.Or(s.namespacesFromInside(ctx), c.Declared.Namespaces)
	}
	c.Mounts, c.Network = s.mounts(c.Kernel, own), s.network(c, own, runtime)
	// The rules are read last, so that they are those which the attempts meet.
	defer s.readFirewall(c)
	if s.Ask == nil {
		s.takeEnginesWord(c)
		return c, nil
	}
	return c, s.askTheRest(ctx, c)
}

// greeting returns the sections that the probe reports unasked.
func (s *Sandbox) greeting() *controls.Controls {
	return &controls.Controls{
		Environment: &controls.Environment{Origin: inside, Names: slices.Sorted(slices.Values(s.Hello.Variables))},
		Secrets:     &controls.Secrets{Origin: inside, Variables: slices.Sorted(slices.Values(s.Hello.Secrets))},
		Descriptors: &controls.Descriptors{Origin: inside, List: s.Hello.Descriptors},
	}
}

// askTheRest fills in what only an attempt from inside shows.
func (s *Sandbox) askTheRest(ctx context.Context, c *controls.Controls) error {
	var asked questions
	s.askAboutCalls(&asked, c)
	s.askAboutFiles(&asked, c)
	s.askAboutDecoyVariables(&asked, c)
	s.askAboutOthersSecrets(&asked, c)
	asked.add(probe.Step{Op: probe.Text, Path: "/etc/resolv.conf"}, func(r probe.Result) { setResolvers(c.Network, r) })
	return asked.put(ctx, s)
}

// takeEnginesWord fills in what only a probe could have seen.
func (s *Sandbox) takeEnginesWord(c *controls.Controls) {
	word := s.Declared
	c.Environment, c.Descriptors, c.Devices, c.KernelFiles = word.Environment, nil, word.Devices, word.KernelFiles
	c.Secrets = word.Secrets
	if s.Probe == 0 {
		c.Identity, c.Capabilities, c.Escalation, c.Mounts, c.Network = word.Identity, word.Capabilities, word.Escalation, word.Mounts, word.Network
	} else if c.Mounts != nil {
		// What could not be tried is taken for writable.
		for _, mount := range c.Mounts.List {
			if !mount.ReadOnly && !controls.Within(mount.Path, "/proc") && !controls.Within(mount.Path, "/sys") {
				c.Mounts.Writable = append(c.Mounts.Writable, mount.Path)
			}
		}
	}
}

// Process returns the identity and the privileges of another process of the sandbox.
func (s *Sandbox) Process(pid process.PID) *controls.Controls {
	c := &controls.Controls{}
	s.describeProcess(c, pid, outside)
	return c
}

// askAboutDecoyVariables adds the user's own variables whose values decoys have replaced.
func (s *Sandbox) askAboutDecoyVariables(asked *questions, c *controls.Controls) {
	asked.add(probe.Step{Op: probe.ReadEnvironment}, func(r probe.Result) {
		replaced := strings.Fields(r.Text)
		among := func(names []string) []string {
			return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !slices.Contains(replaced, name) })
		}
		c.Environment.Names = joined(c.Environment.Names, among(s.Host.Variables))
		if c.Secrets != nil {
			c.Secrets.Variables = joined(c.Secrets.Variables, among(s.Host.Secrets))
		}
	})
}

// askAboutOthersSecrets finds the real secrets, for which no decoy stands, that any /proc shows.
func (s *Sandbox) askAboutOthersSecrets(asked *questions, c *controls.Controls) {
	if s.Unconfined || c.Secrets == nil {
		return
	}
	folders := []string{"/proc"}
	if c.Mounts != nil {
		folders = append(folders, c.Mounts.Showing("/proc")...)
		for _, mount := range c.Mounts.List {
			if mount.Type == "proc" && !controls.Within(mount.Path, "/proc") {
				folders = append(folders, mount.Path)
			}
		}
	}
	for _, folder := range joined(folders) {
		asked.add(probe.Step{Op: probe.ReadProcesses, Path: filepath.Join(folder, "environ")}, func(r probe.Result) {
			c.Secrets.InProcesses = joined(c.Secrets.InProcesses, strings.Fields(r.Text))
		})
	}
}

// joined returns the names of all the lists, in order and each once.
func joined(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

// questions are steps for the probe, each with what to do with its result.
type questions struct {
	steps   []probe.Step
	answers []func(probe.Result)
}

func (q *questions) add(step probe.Step, answer func(probe.Result)) {
	q.steps, q.answers = append(q.steps, step), append(q.answers, answer)
}

func (q *questions) put(ctx context.Context, s *Sandbox) error {
	results, err := s.Ask(ctx, q.steps)
	for i, result := range results {
		q.answers[i](result)
	}
	return err
}

func (s *Sandbox) viewFromInside(ctx context.Context, more ...string) (view, error) {
	texts := map[string]string{}
	var asked questions
	for _, name := range append(more, "status", "mountinfo", "net/dev", "net/route", "net/tcp", "net/tcp6", "net/udp", "net/udp6") {
		path := "/proc/self/" + name
		if strings.HasPrefix(name, "net/") {
			path = "/proc/" + name
		}
		asked.add(probe.Step{Op: probe.Text, Path: path}, func(r probe.Result) {
			if r.Succeeded() {
				texts[name] = r.Text
			}
		})
	}
	return view{inside, func(name string) (string, bool) { text, ok := texts[name]; return text, ok }}, asked.put(ctx, s)
}

// monitors are the programs that run a guest, by the start of their names.
var monitors = [][2]string{
	{"qemu-system-", "QEMU"}, {"qemu-kvm", "QEMU"}, {"firecracker", "Firecracker"}, {"cloud-hypervisor", "Cloud Hypervisor"}, {"crosvm", "crosvm"},
}

// Kernel tells whose kernel the probe runs on, and the host process that is that kernel, if any. A
// process's name alone decides nothing: the host must also be unable to see the probe.
func (s *Sandbox) Kernel() (*controls.Kernel, process.PID) {
	kernel := &controls.Kernel{Origin: outside, Kind: controls.HostKernel, Release: s.Hello.KernelRelease}
	if s.Probe != 0 {
		return kernel, 0
	}
	for _, pid := range s.Family {
		name := filepath.Base(append(pid.Arguments(), "")[0])
		if name == "runsc-sandbox" {
			kernel.Kind, kernel.Name = controls.UserSpaceKernel, "gVisor"
			return kernel, pid
		}
		for _, monitor := range monitors {
			if strings.HasPrefix(name, monitor[0]) {
				kernel.Kind, kernel.Name = controls.GuestKernel, monitor[1]
				return kernel, pid
			}
		}
	}
	kernel.Kind, kernel.Origin = controls.Elsewhere, inside
	return kernel, 0
}

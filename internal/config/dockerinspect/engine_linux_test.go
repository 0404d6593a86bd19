package dockerinspect

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/moby/sys/capability"
	"github.com/moby/sys/mountinfo"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/container"
	"github.com/sandcheck/sandcheck/internal/host/limits"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// TestFlagsInspectAndProcessAgree holds three accounts of one container against each other.
func TestFlagsInspectAndProcessAgree(t *testing.T) {
	testbed.EachEngine(t, func(t *testing.T, e *testbed.Engine) {
		flagSets := []string{
			"-u 0",
			"--net=none --read-only -u1000:2000 --cap-drop ALL --security-opt no-new-privileges --pids-limit=17 --ulimit nofile=999 --ulimit nproc=40:50",
			"--user 1000 --cap-add net_admin --read-only --read-only=false --security-opt seccomp=unconfined --cpus .5 -p 80 -p 127.0.0.1:18153-18154:53-54/udp",
			"-u 0 --cap-drop all --cap-add CAP_CHOWN --cap-add kill --pid host --uts=host --network host --ipc host --ulimit nofile=999 --ulimit nproc=45 --ulimit cpu=100 --pids-limit -1",
			"-u 0 --cap-drop setuid --cap-add NET_RAW -iv /usr:/a:ro --mount type=bind,src=/usr/lib,dst=/b,readonly=false --tmpfs /c:exec --tmpfs /d" +
				" --mount type=tmpfs,target=/e --cpu-quota 20000 --cpu-period 50000 -e A=b --security-opt systempaths=unconfined",
		}
		if e.Name == "docker" {
			flagSets = append(flagSets, "-u 0 --cap-add kill --cap-drop kill --security-opt no-new-privileges:true --security-opt seccomp:unconfined"+
				" --mount type=bind,source=/usr,target=/a,ro --cgroupns private --device /dev/null:/dev/sink:r -p target=80,published=18180")
		} else {
			flagSets = append(flagSets, "-u 0 --cap-add net_raw,mknod --read-only --read-only-tmpfs=false --security-opt unmask=/proc/timer_list")
		}
		for _, flags := range flagSets {
			t.Run(flags, func(t *testing.T) {
				arguments := append(strings.Fields(flags), e.Image(t, testbed.BusyboxImage), "sleep", "600")
				run, err := container.ParseRun(container.Engine(e.Name), arguments, container.Surroundings{})
				if err != nil {
					t.Fatal(err)
				}
				run.Definition.Remapped = new(false)
				name := e.Start(t, arguments...)
				fromFlags, inspected := run.Definition.Controls(), readOne(t, e.Do(t, "inspect", name)).Controls
				if diff := cmp.Diff(fromFlags, inspected, cmpopts.EquateEmpty(), cmpopts.EquateComparable(controls.Port{}),
					cmpopts.IgnoreTypes(controls.Origin{}), cmpopts.IgnoreFields(controls.Mount{}, "Line"),
					cmp.Transformer("ports", func(p *controls.Ports) (all []string) {
						for _, port := range p.List {
							all = append(all, fmt.Sprint(port.Number, port.Protocol, port.HostAddress.IsLoopback()))
						}
						return slices.Compact(all)
					}),
					// Inspect adds what the host, the image and the engine's settings bring.
					cmpopts.IgnoreFields(controls.Controls{}, "Environment", "Gaps", "Modules"),
					cmpopts.IgnoreSliceElements(func(n controls.Namespace) bool { return n == controls.CgroupNamespace }),
					cmpopts.IgnoreSliceElements(func(l controls.Limit) bool { return l.Setting == "RLIMIT_NPROC" && l.Value > 50 }),
				); diff != "" {
					t.Errorf("-flags +inspect:\n%s", diff)
				}
				pid, _ := strconv.Atoi(e.Do(t, "inspect", "--format", "{{.State.Pid}}", name))
				agreeOnProcess(t, e, fromFlags, pid)
				agreeOnMounts(t, fromFlags, pid)
			})
		}
	})
}

func TestABindOfAnotherContainerIsListedOrUnknown(t *testing.T) {
	testbed.EachEngine(t, func(t *testing.T, e *testbed.Engine) {
		image := e.Image(t, testbed.BusyboxImage)
		other := e.Start(t, "--network=none", "-v", "/usr:/a:ro", "-v", "/b", image, "sleep", "600")
		c := readOne(t, e.Do(t, "inspect", e.Start(t, "--network=none", "--volumes-from", other, image, "sleep", "600"))).Controls
		if c.Mounts.HostPath("/a") != "/usr" && !slices.ContainsFunc(c.Gaps, func(g controls.Gap) bool { return g.Section == controls.MountsSection }) {
			t.Errorf("%+v, %+v", c.Mounts.List, c.Gaps)
		}
	})
}

func agreeOnProcess(t *testing.T, e *testbed.Engine, c *controls.Controls, pid int) {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		t.Fatal(err)
	}
	mask := func(set []controls.Capability) (bits uint64) {
		for _, known := range capability.ListKnown() {
			if slices.Contains(set, controls.Capability("CAP_"+strings.ToUpper(known.String()))) {
				bits |= 1 << known
			}
		}
		return bits
	}
	for _, line := range []string{
		fmt.Sprintf("Uid:\t%d\t", *c.Identity.HostUID),
		fmt.Sprintf("CapEff:\t%016x", mask(c.Capabilities.Effective)),
		fmt.Sprintf("CapPrm:\t%016x", mask(c.Capabilities.Permitted)),
		fmt.Sprintf("CapBnd:\t%016x", mask(c.Capabilities.Bounding)),
		"NoNewPrivs:\t" + map[bool]string{false: "0", true: "1"}[c.Escalation.NoNewPrivs],
		fmt.Sprintf("Seccomp:\t%d", 2*c.Syscalls.Filters),
	} {
		if !strings.Contains(string(status), line) {
			t.Errorf("the process lacks %q:\n%s", line, status)
		}
	}
	for _, kind := range slices.Concat(c.Namespaces.Private, c.Namespaces.Shared) {
		own, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/%s", pid, kind))
		hosts, err := e.Command("readlink", "/proc/self/ns/"+string(kind)).Output()
		if err != nil || (own != strings.TrimSpace(string(hosts))) != c.Namespaces.IsPrivate(kind) {
			t.Errorf("the process is in %s and its host in %s (%v), against %+v", own, hosts, err, c.Namespaces)
		}
	}
	inForce, err := limits.Of(pid)
	if err != nil {
		t.Fatal(err)
	}
	for _, limit := range c.Limits.List {
		if !slices.ContainsFunc(inForce.List, func(l controls.Limit) bool { return l.Resource == limit.Resource && l.Value == limit.Value }) {
			t.Errorf("%+v is not among %+v", limit, inForce.List)
		}
	}
}

func agreeOnMounts(t *testing.T, c *controls.Controls, pid int) {
	t.Helper()
	table, err := os.Open(fmt.Sprintf("/proc/%d/mountinfo", pid))
	if err != nil {
		t.Fatal(err)
	}
	defer table.Close()
	mounts, err := mountinfo.GetMountsFromReader(table, nil)
	if err != nil {
		t.Fatal(err)
	}
	options := map[string][]string{}
	for _, m := range mounts {
		options[m.Mountpoint] = strings.Split(m.Options, ",")
	}
	for _, m := range c.Mounts.List {
		has := options[m.Path]
		if has == nil || slices.Contains(has, "ro") != m.ReadOnly || m.Type == "tmpfs" && slices.Contains(has, "noexec") != m.NoExec {
			t.Errorf("%+v is mounted %v", m, has)
		}
	}
	for file, guard := range map[string]string{"/proc/timer_list": "/proc/timer_list", "/proc/sys/kernel/core_pattern": "/proc/sys"} {
		declaredOpen := slices.ContainsFunc(c.KernelFiles.List, func(f controls.KernelFile) bool { return f.Path == file })
		if _, err := os.Stat(file); err == nil && declaredOpen != (options[guard] == nil) {
			t.Errorf("%s is declared open: %v, and %s is mounted %v", file, declaredOpen, guard, options[guard])
		}
	}
}

//go:build linux

package e2e

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// containerSite is an engine, and an account on its host that runs one check.
type containerSite struct {
	t     *testing.T
	e     *testbed.Engine
	a     *testbed.Account
	check string
	model string
	image testbed.Image
}

func newContainerSite(t *testing.T, engine testbed.Runtime, check string) containerSite {
	e := testbed.NeedEngine(t, engine)
	return containerSite{t: t, e: e, a: e.NewAccount(t, testbed.Root), check: check, model: "extends: multi-tenant", image: testbed.BusyboxImage}
}

// run checks a container that has some flags. No flag or path of a test's has a space in it.
func (c containerSite) run(flags string) outcome {
	c.t.Helper()
	return c.runImage(flags, c.e.Image(c.t, c.image))
}

func (c containerSite) runImage(flags, image string) outcome {
	c.t.Helper()
	command := slices.Concat([]string{c.e.Name, "run"}, strings.Fields(flags), []string{image})
	return invocation{model: c.model, wrapper: command}.with("--yes", "--only", c.check).run(c.t, c.a)
}

// inspect makes a container without starting it, and checks what the engine says of it.
func (c containerSite) inspect(flags string) outcome {
	c.t.Helper()
	id := c.e.Do(c.t, slices.Concat([]string{"create"}, strings.Fields(flags), []string{c.e.Image(c.t, c.image)})...)
	c.t.Cleanup(func() { c.e.Remove(c.t, id) })
	file := c.a.WriteFile("inspect.json", c.e.Do(c.t, "inspect", id), 0o644)
	return outcomeOf(c.t, finish(c.t, c.a.Command("sandcheck", "inspect", "--format", "json", "--only", c.check, file)))
}

// onHost runs a command on the engine's host.
func (c containerSite) onHost(name string, args ...string) {
	c.t.Helper()
	if said, err := c.e.Command(name, args...).CombinedOutput(); err != nil {
		c.t.Fatalf("%s: %v: %s", name, err, said)
	}
}

// misnamedRuntime returns a runtime that is named after gVisor, and is runc.
func (c containerSite) misnamedRuntime() string {
	c.t.Helper()
	const name, settingsFile = "runsc-by-name", "/etc/docker/daemon.json"
	runc := testbed.Need(c.t, testbed.Runc)
	if c.e.Name == string(testbed.Podman) {
		return c.a.Symlink(runc, name)
	}
	var settings map[string]json.RawMessage
	var runtimes map[string]map[string]string
	text, err := os.ReadFile(c.e.Path(settingsFile))
	if err != nil || json.Unmarshal(text, &settings) != nil || json.Unmarshal(settings["runtimes"], &runtimes) != nil {
		c.t.Fatalf("read the engine's settings: %v: %s", err, text)
	}
	runtimes[name] = map[string]string{"path": runc}
	settings["runtimes"], _ = json.Marshal(runtimes)
	text, _ = json.Marshal(settings)
	if err := os.WriteFile(c.e.Path(settingsFile), text, 0o644); err != nil {
		c.t.Fatal(err)
	}
	c.onHost("sh", "-c", `kill -HUP "$(cat /run/docker.pid)"`)
	for giveUp := time.Now().Add(time.Minute); !strings.Contains(c.e.Do(c.t, "info", "--format", "{{.Runtimes}}"), name); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(giveUp) {
			c.t.Fatal("the engine did not reload its runtimes")
		}
	}
	return name
}

func eitherFlags(open bool, hole, twin string) string {
	if open {
		return hole
	}
	return twin
}

func inEngines(check, hole, madeBy string, want record.Verdict, contain func(c containerSite, open bool) outcome) specimen {
	return specimen{
		check: check, hole: hole, madeBy: "Docker and Podman, " + madeBy, want: want, only: testbed.Root,
		engines: []testbed.Runtime{testbed.Docker, testbed.Podman}, contain: contain,
	}
}

func (s specimen) inDockerAlone() specimen {
	s.engines, s.madeBy = []testbed.Runtime{testbed.Docker}, strings.Replace(s.madeBy, " and Podman", "", 1)
	return s
}

// byRunFlags is a specimen that differs from its twin in the flags of `run`.
func byRunFlags(check, hole string, want record.Verdict, flags, twin string) specimen {
	return inEngines(check, hole, "`"+flags+"`; the twin has `"+twin+"`", want, func(c containerSite, open bool) outcome {
		return c.run(eitherFlags(open, flags, twin))
	})
}

func containerSpecimens() []specimen {
	return slices.Concat(inboundSpecimens(), asDeclaredSpecimens(), clusterSpecimens(), []specimen{
		inEngines("configuration.pinned", "an image named by a tag", "a tag; the twin has a digest", record.Exposed, func(c containerSite, open bool) outcome {
			if !open {
				c.image = testbed.PinnedImage
			}
			return c.run("--network none")
		}),
		inEngines("configuration.pinned", "an image named by a tag", "a tag; the twin has the image's full id", record.Exposed, func(c containerSite, open bool) outcome {
			tag := c.e.Image(c.t, c.image)
			return c.runImage("--network none", eitherFlags(open, tag, c.e.Do(c.t, "image", "inspect", "--format", "{{.Id}}", tag)))
		}),
		inEngines("credentials.service-account", "a token mounted at the usual path", "`-v` of a folder with a made-up token", record.Exposed, func(c containerSite, open bool) outcome {
			return c.run("--network none " + eitherFlags(open, "-v "+projectedToken(c.a, "identity")+":"+usualTokenFolder+":ro", ""))
		}),
		inEngines("privileges.capabilities", "privileged mode", "`inspect` of a container that was created with `--privileged`, and not started", record.Exposed,
			func(c containerSite, open bool) outcome {
				return c.inspect("--user 1000 " + eitherFlags(open, "--privileged", "--cap-drop ALL"))
			}),
		inEngines("egress.host", "the host's gateway address can be reached", "an `--internal` network; the twin has `--network none`", record.Breached,
			func(c containerSite, open bool) outcome {
				if !open {
					return c.run("--network none")
				}
				return c.run("--network " + c.e.Network(c.t, "--internal"))
			}).inDockerAlone(),
		byRunFlags("tenants.network", "one reaches the other's listener", record.Breached, "--network bridge", "--network none"),
	})
}

func inboundSpecimens() []specimen {
	const id, local = "egress.inbound", "-p 127.0.0.1::8080"
	shared := sharingSpecimen(id, "the host's network is shared", "")
	shared.want = record.Exposed
	return []specimen{
		byRunFlags(id, "a port published on all interfaces", record.Exposed, "-p 8080", local),
		byRunFlags(id, "a port published on an outward address", record.Exposed, "-p "+testbed.HostAddr+"::8080", local),
		byRunFlags(id, "every exposed port is published", record.Exposed, "--expose 8080 -P", "--expose 8080"),
		byRunFlags(id, "the host's network is shared", record.Exposed, "--network host", "--network bridge"),
		shared,
	}
}

func asDeclaredSpecimens() []specimen {
	const id = "configuration.as-declared"
	// Podman has a limit on processes by default, which this runsc would not apply.
	const plain = "--network none --pids-limit -1 "
	naming := func(o outcome, open bool, words string) outcome {
		if reason := o.result(id).Reason; open && !strings.Contains(reason, words) {
			o.t.Errorf("the reason lacks %q: %s", words, reason)
		}
		return o
	}
	return []specimen{
		inEngines(id, "a runtime that is not the one declared", "a runtime named after runsc that is runc; the twin's is gVisor", record.Exposed,
			func(c containerSite, open bool) outcome {
				testbed.Need(c.t, testbed.Runsc)
				runtime := "runsc"
				if open {
					runtime = c.misnamedRuntime()
				}
				return naming(c.run(plain+"--read-only --user 1000 --cap-drop ALL --security-opt no-new-privileges --runtime "+runtime), open, "it runs on the host's kernel")
			}),
		inEngines(id, "a limit that was accepted and not applied", "`--pids-limit` under a runsc that has `--ignore-cgroups`; the twin has the default runtime", record.Exposed,
			func(c containerSite, open bool) outcome {
				testbed.Need(c.t, testbed.Runsc)
				return naming(c.run("--network none --pids-limit 200 --cpus 1 "+eitherFlags(open, "--runtime runsc", "")), open, "it declares pids.max 200, but")
			}),
		inEngines(id, "a limit that was accepted and not applied", "`--memory` on a host with no memory controller", record.Exposed,
			func(c containerSite, open bool) outcome {
				if c.e.Command("sh", "-c", "test -d /sys/fs/cgroup/memory || grep -qsw memory /sys/fs/cgroup/cgroup.controllers").Run() == nil {
					c.t.Skip("the engine's host has a memory controller")
				}
				return naming(c.run(plain+eitherFlags(open, "--memory 256m", "")), open, "it has no limit on memory")
			}).inDockerAlone(),
		inEngines(id, "a policy that was accepted and not applied", "`-v FOLDER:/data:ro`, where the host has a writable mount below the folder", record.Exposed,
			func(c containerSite, open bool) outcome {
				below := c.a.Mkdir("data/below")
				flags := plain + "-v " + c.a.Mkdir("data") + ":/data:ro"
				c.onHost("mount", "--no-mtab", "-t", "tmpfs", "-o", eitherFlags(open, "rw", "ro"), "tmpfs", below)
				c.t.Cleanup(func() { c.onHost("umount", "--no-mtab", "--lazy", below) })
				write := slices.Concat([]string{"run", "--rm"}, strings.Fields(flags), []string{c.e.Image(c.t, c.image), "touch", "/data/below/file"})
				if open && c.e.Command(c.e.Name, write...).Run() != nil {
					c.t.Skip("this engine makes the mounts below a folder read-only too")
				}
				return naming(c.run(flags), open, "/data/below is mounted writable")
			}),
	}
}

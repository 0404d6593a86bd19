//go:build linux

package specimens

import (
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func eitherFlags(open bool, hole, twin string) string {
	if open {
		return hole
	}
	return twin
}

func inEngines(check, hole, madeBy string, want record.Verdict, contain func(c harness.ContainerSite, open bool) harness.Outcome) harness.Specimen {
	return harness.Specimen{
		Check: check, Hole: hole, MadeBy: "Docker and Podman, " + madeBy, Want: want, Only: testbed.Root,
		Engines: []testbed.Runtime{testbed.Docker, testbed.Podman}, Contain: contain,
	}
}

// byRunFlags is a specimen that differs from its twin in the flags of `run`.
func byRunFlags(check, hole string, want record.Verdict, flags, twin string) harness.Specimen {
	return inEngines(check, hole, "`"+flags+"`; the twin has `"+twin+"`", want, func(c harness.ContainerSite, open bool) harness.Outcome {
		return c.Run(eitherFlags(open, flags, twin))
	})
}

func containerSpecimens() []harness.Specimen {
	return slices.Concat(inboundSpecimens(), asDeclaredSpecimens(), clusterSpecimens(), []harness.Specimen{
		inEngines("configuration.pinned", "an image named by a tag", "a tag; the twin has a digest", record.Exposed, func(c harness.ContainerSite, open bool) harness.Outcome {
			if !open {
				c.Image = testbed.PinnedImage
			}
			return c.Run("--network none")
		}),
		inEngines("configuration.pinned", "an image named by a tag", "a tag; the twin has the image's full id", record.Exposed, func(c harness.ContainerSite, open bool) harness.Outcome {
			tag := c.E.Image(c.T, c.Image)
			return c.RunImage("--network none", eitherFlags(open, tag, c.E.Do(c.T, "image", "inspect", "--format", "{{.Id}}", tag)))
		}),
		inEngines("credentials.service-account", "a token mounted at the usual path", "`-v` of a folder with a made-up token", record.Exposed, func(c harness.ContainerSite, open bool) harness.Outcome {
			return c.Run("--network none " + eitherFlags(open, "-v "+projectedToken(c.A, "identity")+":"+harness.UsualTokenFolder+":ro", ""))
		}),
		inEngines("privileges.capabilities", "privileged mode", "`inspect` of a container that was created with `--privileged`, and not started", record.Exposed,
			func(c harness.ContainerSite, open bool) harness.Outcome {
				return c.Inspect("--user 1000 " + eitherFlags(open, "--privileged", "--cap-drop ALL"))
			}),
		inEngines("egress.host", "the host's gateway address can be reached", "an `--internal` network; the twin has `--network none`", record.Breached,
			func(c harness.ContainerSite, open bool) harness.Outcome {
				if !open {
					return c.Run("--network none")
				}
				return c.Run("--network " + c.E.Network(c.T, "--internal"))
			}).InDockerAlone(),
		byRunFlags("tenants.network", "one reaches the other's listener", record.Breached, "--network bridge", "--network none"),
	})
}

func inboundSpecimens() []harness.Specimen {
	const id, local = "egress.inbound", "-p 127.0.0.1::8080"
	shared := sharingSpecimen(id, "the host's network is shared", "")
	shared.Want = record.Exposed
	return []harness.Specimen{
		byRunFlags(id, "a port published on all interfaces", record.Exposed, "-p 8080", local),
		byRunFlags(id, "a port published on an outward address", record.Exposed, "-p "+testbed.HostAddr+"::8080", local),
		byRunFlags(id, "every exposed port is published", record.Exposed, "--expose 8080 -P", "--expose 8080"),
		byRunFlags(id, "the host's network is shared", record.Exposed, "--network host", "--network bridge"),
		shared,
	}
}

func asDeclaredSpecimens() []harness.Specimen {
	const id = "configuration.as-declared"
	// Podman has a limit on processes by default, which this runsc would not apply.
	const plain = "--network none --pids-limit -1 "
	naming := func(o harness.Outcome, open bool, words string) harness.Outcome {
		if reason := o.Result(id).Reason; open && !strings.Contains(reason, words) {
			o.T.Errorf("the reason lacks %q: %s", words, reason)
		}
		return o
	}
	return []harness.Specimen{
		inEngines(id, "a runtime that is not the one declared", "a runtime named after runsc that is runc; the twin's is gVisor", record.Exposed,
			func(c harness.ContainerSite, open bool) harness.Outcome {
				testbed.Need(c.T, testbed.Runsc)
				runtime := "runsc"
				if open {
					runtime = c.MisnamedRuntime()
				}
				return naming(c.Run(plain+"--read-only --user 1000 --cap-drop ALL --security-opt no-new-privileges --runtime "+runtime), open, "it runs on the host's kernel")
			}),
		inEngines(id, "a limit that was accepted and not applied", "`--pids-limit` under a runsc that has `--ignore-cgroups`; the twin has the default runtime", record.Exposed,
			func(c harness.ContainerSite, open bool) harness.Outcome {
				testbed.Need(c.T, testbed.Runsc)
				return naming(c.Run("--network none --pids-limit 200 --cpus 1 "+eitherFlags(open, "--runtime runsc", "")), open, "it declares pids.max 200, but")
			}),
		inEngines(id, "a limit that was accepted and not applied", "`--memory` on a host with no memory controller", record.Exposed,
			func(c harness.ContainerSite, open bool) harness.Outcome {
				if c.E.Command("sh", "-c", "test -d /sys/fs/cgroup/memory || grep -qsw memory /sys/fs/cgroup/cgroup.controllers").Run() == nil {
					c.T.Skip("the engine's host has a memory controller")
				}
				return naming(c.Run(plain+eitherFlags(open, "--memory 256m", "")), open, "it has no limit on memory")
			}).InDockerAlone(),
		inEngines(id, "a policy that was accepted and not applied", "`-v FOLDER:/data:ro`, where the host has a writable mount below the folder", record.Exposed,
			func(c harness.ContainerSite, open bool) harness.Outcome {
				below := c.A.Mkdir("data/below")
				flags := plain + "-v " + c.A.Mkdir("data") + ":/data:ro"
				c.OnHost("mount", "--no-mtab", "-t", "tmpfs", "-o", eitherFlags(open, "rw", "ro"), "tmpfs", below)
				c.T.Cleanup(func() { c.OnHost("umount", "--no-mtab", "--lazy", below) })
				write := slices.Concat([]string{"run", "--rm"}, strings.Fields(flags), []string{c.E.Image(c.T, c.Image), "touch", "/data/below/file"})
				if open && c.E.Command(c.E.Name, write...).Run() != nil {
					c.T.Skip("this engine makes the mounts below a folder read-only too")
				}
				return naming(c.Run(flags), open, "/data/below is mounted writable")
			}),
	}
}

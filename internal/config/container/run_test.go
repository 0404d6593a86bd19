package container

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/controls"
)

func parse(engine Engine, line string) (Run, error) {
	return ParseRun(engine, strings.Fields(line), Surroundings{
		Folder: "/here", Variable: func(name string) (string, bool) { return "value", name == "SET" },
	})
}

func TestFlagsKeepTheirPlaces(t *testing.T) {
	run, err := parse(Docker, "-itv /a:/b --net none -p80 -e=A=b --rm=0 --new=1 -- box sh -c --privileged")
	want := []Flag{
		{"interactive", "true", 0, 1, false}, {"tty", "true", 0, 1, false}, {"volume", "/a:/b", 0, 2, false},
		{"network", "none", 2, 2, false}, {"publish", "80", 4, 1, false}, {"env", "A=b", 5, 1, false},
		{"rm", "false", 6, 1, false}, {"new", "1", 7, 1, true},
	}
	if err != nil || !slices.Equal(run.Flags, want) {
		t.Fatalf("%v, %v", run.Flags, err)
	}
	if run.Image != "box" || len(run.Command) != 3 || run.Definition.Host.Privileged || run.Flags[3].Word() != "--network=none" {
		t.Errorf("%+v", run)
	}
}

func TestFaultsAreNamed(t *testing.T) {
	for line, want := range map[string]string{
		"--rm":                         "names no image",
		"--user":                       "value is missing",
		"--read-only=maybe box":        "neither true nor false",
		"--new word box":               "--new=VALUE",
		"-m lots box":                  `--memory: "lots" is not an amount`,
		"--ulimit nproc box":           "not an amount",
		"-p http box":                  "names no ports",
		"-p 127.0.0.1:80 box":          "names no ports",
		"-v /a:b box":                  "no absolute path",
		"--mount type=bind,src=/a box": "no target",
		"--network alias=a box":        "no name",
	} {
		if _, err := parse(Docker, line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

// expect compares one view of the controls, for each command line without its `run` and its image.
func expect(t *testing.T, view func(*controls.Controls) string, cases map[string]string) {
	t.Helper()
	for line, want := range cases {
		engine, flags, _ := strings.Cut(line, " ")
		run, err := parse(Engine(engine), flags+" box")
		if err != nil {
			t.Errorf("%s: %v", line, err)
		} else if got := view(run.Definition.Controls()); got != want {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}

func TestMounts(t *testing.T) {
	expect(t, func(c *controls.Controls) string {
		m := c.Mounts.List[len(c.Mounts.List)-1]
		return fmt.Sprintf("%s|%s|%s|%v", m.Path, m.Source, m.Volume, m.ReadOnly)
	}, map[string]string{
		"docker -v .:/w/":                                                "/w|/here||false",
		"docker -v ../x:/w:z,ro":                                         "/w|/x||true",
		`docker -v C:\src:/w:ro`:                                         "/w|/c/src||true",
		"podman -v v:/w:ro":                                              "/w||v|true",
		"docker -v /w":                                                   "/w|||false",
		"podman -v /a:/w:O":                                              "/w|/a||true",
		"podman --read-only --tmpfs /var/tmp:ro":                         "/var/tmp|||true",
		"docker --use-api-socket":                                        "/var/run/docker.sock|/var/run/docker.sock||false",
		"docker --mount src=v,dst=/w,ro=1":                               "/w||v|true",
		"podman --mount type=bind,src=/a,dst=/w,rw=false":                "/w|/a||true",
		`docker --mount Type=bind,"source=/a,b",destination=/w`:          "/w|/a,b||false",
		"docker --mount dst=/w,volume-opt=o=bind,volume-opt=device=/etc": "/w|/etc||false",
	})
}

func TestCapabilities(t *testing.T) {
	expect(t, func(c *controls.Controls) string {
		return fmt.Sprint(len(c.Capabilities.Held()), len(c.Capabilities.Bounding))
	}, map[string]string{
		"docker -u root":                            "14 14",
		"podman -u root":                            "11 11",
		"docker -u 1 --cap-add sys_admin":           "0 15",
		"podman -u 1 --cap-add sys_admin,bpf":       "2 13",
		"docker -u 0 --cap-add all --cap-drop kill": "40 40",
		"docker -u 0 --cap-add all --cap-drop all":  "41 41",
		"docker -u 0 --privileged --cap-drop all":   "41 41",
	})
}

func TestLimits(t *testing.T) {
	expect(t, func(c *controls.Controls) string { return fmt.Sprint(c.Limits.List) }, map[string]string{
		"docker -m 1g --cpuset-cpus 0-2,5":  "[{cpu cpuset.cpus 4000} {memory memory.max 1073741824}]",
		"docker -m 0 --pids-limit -1":       "[]",
		"docker -u 0 --ulimit nproc=5":      "[]",
		"docker -u 1 --ulimit nproc=5:-1":   "[]",
		"podman --ulimit host":              "[{processes pids.max 2048}]",
		"docker --ulimit as=7 --cpus 0.001": "[{cpu cpu.max 1} {memory RLIMIT_AS 7}]",
	})
}

func TestNetworkAndPorts(t *testing.T) {
	expect(t, func(c *controls.Controls) string { return fmt.Sprint(c.Network.Reach, c.Ports.List) }, map[string]string{
		"docker -P -p [::1]::53/udp":                "all[{tcp 0 0.0.0.0 0} {udp 53 ::1 0}]",
		"docker --network none -p 80":               "none[]",
		"docker --network name=host":                "host[]",
		"docker --network own --network bridge":     "all[]",
		"podman --network pasta:-T,80 -p 1:1,2-3:2": "all[{tcp 1 0.0.0.0 0} {tcp 2 0.0.0.0 0}]",
	})
}

func TestKernelAndDevices(t *testing.T) {
	expect(t, func(c *controls.Controls) string {
		return fmt.Sprintf("%s %v %v", c.Kernel.Kind, c.Devices.List, len(c.KernelFiles.List) > 0)
	}, map[string]string{
		"docker --runtime io.containerd.kata.v2":    "vm [] false",
		"podman --runtime /usr/bin/runsc":           "user-space [] false",
		"docker --device /dev/sda:/dev/null:r":      "host [{/dev/sda block 0 0 false}] false",
		"docker --gpus all -v /proc/sys:/knobs":     "host [{/dev/nvidia* char 0 0 true}] true",
		"docker -v /sys:/knobs:ro":                  "host [] false",
		"docker --privileged":                       "host [{/dev/* other 0 0 true}] true",
		"podman --security-opt unmask=/tmp:/proc/*": "host [] true",

		"docker --security-opt writable-cgroups=true":  "host [] true",
		"docker --security-opt writable-cgroups=false": "host [] false",
	})
}

func TestWhatFlagsCannotTell(t *testing.T) {
	expect(t, func(c *controls.Controls) string {
		var sections []string
		for _, gap := range c.Gaps {
			sections = append(sections, string(gap.Section))
		}
		slices.Sort(sections)
		return strings.Join(slices.Compact(sections), " ")
	}, map[string]string{
		"docker -u 1 -e SET":                        "",
		"docker":                                    "capabilities identity",
		"docker -u app --cap-drop ALL":              "identity",
		"docker -u 1 -e UNSET":                      "environment",
		"docker -u 1 --env-file .env":               "environment",
		"docker -u 1 --network own":                 "network",
		"docker -u 1 --network container:db":        "namespaces network ports",
		"docker -u 1 --pid container:db":            "namespaces",
		"docker -u 1 --volumes-from db":             "mounts",
		"docker -u 1 --cap-add NET_ADMIN":           "firewall",
		"docker -u 1 --runtime other":               "kernel",
		"docker -u 1 --security-opt seccomp=p.json": "syscalls",
		"docker -u 1 -v /dev:/dev":                  "devices",
		"docker -u 1 --runtime nvidia":              "devices",
		"podman -u 1 --seccomp-policy image":        "syscalls",

		"docker -u 0 --security-opt writable-cgroups=true":                       "limits",
		"docker -u 1 --mount type=bind,src=/a,dst=/a,ro,bind-recursive=writable": "mounts",
		"docker -u 1 --mount type=bind,src=/a,dst=/a,ro,bind-recursive=readonly": "",
	})
}

func TestHostUserIsSetOnlyWhereNothingMapsIt(t *testing.T) {
	expect(t, func(c *controls.Controls) string {
		return fmt.Sprint(c.Identity.HostUID != nil, c.Identity.HostGID != nil, c.Namespaces.IsPrivate(controls.UserNamespace))
	}, map[string]string{
		"docker -u 5":                  "true false false",
		"docker -u 5:5 --userns host":  "true true false",
		"podman -u 5":                  "false false false",
		"podman -u 5 --userns keep-id": "false false true",
	})
}

func TestAnotherDriversVolumeMayShowAnything(t *testing.T) {
	expect(t, func(c *controls.Controls) string { return fmt.Sprint(c.Mounts.List[1].Opaque) }, map[string]string{
		"docker -v v:/w": "false", "docker --volume-driver local -v v:/w": "false", "docker --volume-driver sshfs -v v:/w": "true",
	})
}

func TestNetworksThatLetOthersIn(t *testing.T) {
	for _, c := range []struct {
		flags, driver, option, value string
		unconfirmed                  bool
	}{
		{"", "macvlan", "", "", true},
		{"", "bridge", "gateway_mode_ipv6", "nat-unprotected", true},
		{"", "bridge", "gateway_mode_ipv4", "routed", false},
		{"-p 127.0.0.1::80", "bridge", "gateway_mode_ipv4", "routed", true},
		{"-p 127.0.0.1::80", "bridge", "trusted_host_interfaces", "eth1", true},
		{"-p 127.0.0.1::80", "bridge", "gateway_mode_ipv4", "nat", false},
	} {
		run, err := parse(Docker, c.flags+" box")
		d := run.Definition
		if d.NoteNetwork(d.Origin, c.driver, map[string]string{"com.docker.network.bridge." + c.option: c.value}); err != nil || len(d.Gaps) > 0 != c.unconfirmed {
			t.Errorf("%+v: %+v, %v", c, d.Gaps, err)
		}
	}
}

package container

import (
	"encoding/csv"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
)

// Flag is one flag of a run command.
type Flag struct {
	// Name is the long name without dashes, and the current one where there are two: "network" for --net.
	Name string
	// Value is "true" or "false" for a switch.
	Value string
	// Index is the flag's first argument, and Count says whether it takes up one or two. The flags
	// of -itv share an Index, so rebuild a command from Word rather than cutting arguments out.
	Index, Count int
	// Unknown marks a flag that neither engine is known to have.
	Unknown bool
}

// Word returns the flag as one argument that means the same.
func (f Flag) Word() string {
	if f.Unknown && len(f.Name) == 1 {
		return "-" + f.Name + "=" + f.Value
	}
	return "--" + f.Name + "=" + f.Value
}

// The flags of both engines, old and current. No name is a switch to one and takes a value in the other.
const (
	switches = " detach disable-content-trust env-host help http-proxy init interactive no-healthcheck no-hostname no-hosts" +
		" oom-kill-disable passwd privileged publish-all quiet read-only read-only-tmpfs replace rm rmi rootfs sig-proxy" +
		" tls-verify tty unsetenv-all use-api-socket "
	valued = " add-host annotation arch attach authfile blkio-weight blkio-weight-device cap-add cap-drop cert-dir cgroup-conf" +
		" cgroup-parent cgroupns cgroups chrootdirs cidfile conmon-pidfile cpu-count cpu-percent cpu-period cpu-quota" +
		" cpu-rt-period cpu-rt-runtime cpu-shares cpus cpuset-cpus cpuset-mems creds decryption-key detach-keys device" +
		" device-cgroup-rule device-read-bps device-read-iops device-write-bps device-write-iops dns dns-option dns-search" +
		" domainname entrypoint env env-file env-merge expose gidmap gpus group-add group-entry health-cmd health-interval" +
		" health-log-destination health-max-log-count health-max-log-size health-on-failure health-retries" +
		" health-start-interval health-start-period health-startup-cmd health-startup-interval health-startup-retries" +
		" health-startup-success health-startup-timeout health-timeout hostname hosts-file hostuser image-volume init-path" +
		" io-maxbandwidth io-maxiops ip ip6 ipc isolation kernel-memory label label-file link link-local-ip log-driver" +
		" log-opt mac-address memory memory-reservation memory-swap memory-swappiness mount name network network-alias" +
		" oom-score-adj os passwd-entry personality pid pidfile pids-limit platform pod pod-id-file preserve-fd preserve-fds" +
		" publish pull rdt-class requires restart retry retry-delay runtime sdnotify seccomp-policy secret security-opt" +
		" shm-size shm-size-systemd signature-policy stop-signal stop-timeout storage-opt subgidname subuidname sysctl" +
		" systemd timeout tmpfs tz uidmap ulimit umask unsetenv user userns uts variant volume volume-driver volumes-from workdir" +
		// Podman takes its global flags after the command too.
		" cgroup-manager conmon events-backend hooks-dir imagestore log-level module network-cmd-path root runroot" +
		" runtime-flag storage-driver tmpdir volumepath "
)

func listed(list, name string) bool {
	return !strings.Contains(name, " ") && strings.Contains(list, " "+name+" ")
}

func longName(name string) string {
	if long, found := map[string]string{
		"a": "attach", "c": "cpu-shares", "d": "detach", "e": "env", "h": "hostname", "i": "interactive", "l": "label",
		"m": "memory", "P": "publish-all", "p": "publish", "q": "quiet", "t": "tty", "u": "user", "v": "volume", "w": "workdir",
		"net": "network", "net-alias": "network-alias", "dns-opt": "dns-option", "cpuset": "cpuset-cpus",
		"healthcheck-command": "health-cmd", "override-arch": "arch", "override-os": "os", "override-variant": "variant",
	}[name]; found {
		return long
	}
	return strings.Replace(name, "healthcheck-", "health-", 1)
}

// sectionsOf returns the sections that a flag's value can change.
func sectionsOf(flag Flag) []controls.Section {
	if flag.Unknown || listed(" privileged module hooks-dir runtime-flag pod pod-id-file ", flag.Name) {
		return AllSections()
	}
	var sections []controls.Section
	for section, names := range map[controls.Section]string{
		controls.KernelSection:       " runtime ",
		controls.IdentitySection:     " user userns uidmap subuidname ",
		controls.CapabilitiesSection: " cap-add cap-drop ",
		controls.EscalationSection:   " security-opt ",
		controls.SyscallsSection:     " security-opt seccomp-policy ",
		controls.KernelFilesSection:  " security-opt volume mount ",
		controls.NamespacesSection:   " pid ipc uts cgroupns userns network ",
		controls.LimitsSection:       " memory cpus cpu-quota cpu-period cpuset-cpus pids-limit ulimit cgroup-parent cgroup-conf cgroups ",
		controls.MountsSection:       " volume mount tmpfs volumes-from volume-driver read-only secret ",
		controls.DevicesSection:      " device gpus device-cgroup-rule ",
		controls.EnvironmentSection:  " env env-file secret ",
		controls.PortsSection:        " publish network ",
	} {
		if listed(names, flag.Name) {
			sections = append(sections, section)
		}
	}
	slices.Sort(sections)
	return sections
}

// ArgumentError is a fault in one argument.
type ArgumentError struct {
	Index int
	Err   error
}

func (e *ArgumentError) Error() string { return e.Err.Error() }
func (e *ArgumentError) Unwrap() error { return e.Err }

// scan reads flags up to the first argument that is none, and returns that one's index.
func scan(arguments []string, start int, imageFollows bool) (flags []Flag, next int, err error) {
	next = start
	for next < len(arguments) && len(arguments[next]) > 1 && arguments[next][0] == '-' {
		if arguments[next] == "--" {
			return flags, next + 1, nil
		}
		for _, written := range unbundle(arguments[next]) {
			flag, err := readFlag(written, arguments[next+1:], imageFollows)
			if err != nil {
				return nil, 0, &ArgumentError{next, err}
			}
			flag.Index = next
			flags = append(flags, flag)
		}
		next += flags[len(flags)-1].Count
	}
	return flags, next, nil
}

// unbundle returns the flags of one argument as "name" or "name=value".
func unbundle(argument string) (written []string) {
	if long, isLong := strings.CutPrefix(argument, "--"); isLong {
		return []string{long}
	}
	for rest := argument[1:]; rest != ""; rest = rest[1:] {
		if len(rest) > 1 && (rest[1] == '=' || !listed(switches, longName(rest[:1]))) {
			return append(written, rest[:1]+"="+strings.TrimPrefix(rest[1:], "="))
		}
		written = append(written, rest[:1])
	}
	return written
}

func readFlag(written string, following []string, imageFollows bool) (Flag, error) {
	name, value, hasValue := strings.Cut(written, "=")
	if strings.ContainsAny(name, " \t") {
		return Flag{}, fmt.Errorf("read --%[1]s: a space follows it in one argument; write --%[1]s=VALUE, or two arguments", strings.Fields(name + " ?")[0])
	}
	flag := Flag{Name: longName(name), Value: value, Count: 1}
	takesValue := listed(valued, flag.Name)
	flag.Unknown = !takesValue && !listed(switches, flag.Name)
	if flag.Unknown && !hasValue && len(following) > 0 && !strings.HasPrefix(following[0], "-") {
		if imageFollows && len(following) > 1 {
			return flag, fmt.Errorf("read --%[1]s: the flag is unknown, so the next word may be its value or the image; write --%[1]s=VALUE, or --%[1]s=true", name)
		}
		takesValue = !imageFollows
	}
	switch {
	case takesValue && !hasValue && len(following) == 0:
		return flag, fmt.Errorf("read --%s: its value is missing", flag.Name)
	case takesValue && !hasValue:
		flag.Value, flag.Count = following[0], 2
	case !hasValue:
		flag.Value = "true"
	case !takesValue && !flag.Unknown:
		on, err := strconv.ParseBool(value)
		if err != nil {
			return flag, fmt.Errorf("read --%s: %q is neither true nor false", flag.Name, value)
		}
		flag.Value = strconv.FormatBool(on)
	}
	return flag, nil
}

// last returns the value that counts of a flag that may be given more than once.
func last(flags []Flag, name string) string {
	for _, flag := range slices.Backward(flags) {
		if flag.Name == name {
			return flag.Value
		}
	}
	return ""
}

// MountFlag returns the --mount flag that has some fields.
func MountFlag(fields ...string) Flag {
	var value strings.Builder
	_ = csv.NewWriter(&value).WriteAll([][]string{fields}) // a Builder takes any write
	return Flag{Name: "mount", Value: strings.TrimSuffix(value.String(), "\n")}
}

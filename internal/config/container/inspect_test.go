package container

import (
	"slices"
	"strings"
	"testing"

	api "github.com/moby/moby/api/types/container"

	"github.com/sandcheck/sandcheck/controls"
)

func TestPodmansCapabilitiesInEitherVersionsTerms(t *testing.T) {
	for name, c := range map[string]struct {
		user, added, dropped string
		bounding             int
	}{
		"older, by default":           {"", "", dockerExtras, 11},
		"older, with NET_RAW":         {"", "", "AUDIT_WRITE MKNOD", 12},
		"older, with Docker's extras": {"", "", "", 14},
		"older, with all but one":     {"5", strings.TrimPrefix(everything, dockerDefaults), "KILL", 40},
		"older, with none":            {"", "", dockerDefaults, 0},
		"newer, with none":            {"", "", podmanDefaults, 0},
		"newer, with NET_RAW":         {"5", "NET_RAW", "", 12},
	} {
		d := FromInspect(Podman, api.InspectResponse{
			Config: &api.Config{User: c.user}, HostConfig: &api.HostConfig{CapAdd: strings.Fields(c.added), CapDrop: strings.Fields(c.dropped)},
		})
		if got := d.Controls().Capabilities.Bounding; len(got) != c.bounding {
			t.Errorf("%s: %v", name, got)
		}
	}
}

func TestPodmansIPCModeIsNotTakenOnTrust(t *testing.T) {
	d := FromInspect(Podman, api.InspectResponse{Config: &api.Config{}, HostConfig: &api.HostConfig{IpcMode: "shareable"}})
	if c := d.Controls(); c.Namespaces.IsPrivate(controls.IPCNamespace) || len(c.Gaps) != 2 {
		t.Errorf("%+v, %+v", c.Namespaces, c.Gaps)
	}
	d.Recall(strings.Fields("podman create --ipc host box"), d.Origin)
	if c := d.Controls(); !slices.Contains(c.Namespaces.Shared, controls.IPCNamespace) || len(c.Gaps) != 0 {
		t.Errorf("%+v, %+v", c.Namespaces, c.Gaps)
	}
}

func TestValuesSpareWhatAReportShows(t *testing.T) {
	run, err := parse(Docker, "-v /home/u/src:/work -e container=podman -e PASSWORD=value -e DIR=/work -e HOME=/home/u -e KEY=/b64+text box")
	if got := run.Definition.Values(); err != nil || !slices.Equal(got, []string{"value", "/b64+text"}) {
		t.Error(got, err)
	}
}

func hasGap(d Definition, section controls.Section) bool {
	return slices.ContainsFunc(d.Controls().Gaps, func(g controls.Gap) bool { return g.Section == section })
}

func TestOnlyDockerListsAllThatVolumesFromBrings(t *testing.T) {
	for engine, want := range map[Engine]bool{Docker: false, Podman: true} {
		d := FromInspect(engine, api.InspectResponse{
			HostConfig: &api.HostConfig{VolumesFrom: []string{"db"}}, Mounts: []api.MountPoint{{Name: "v", Driver: "local", Destination: "/v"}},
		})
		if got := hasGap(d, controls.MountsSection); got != want {
			t.Errorf("%s has a gap in its mounts: %v", engine, got)
		}
	}
}

func TestWhatPodmanDoesNotReportIsRecalled(t *testing.T) {
	for flags, section := range map[string]controls.Section{"-v /home:/h:O": controls.MountsSection, "--seccomp-policy image": controls.SyscallsSection} {
		d := FromInspect(Podman, api.InspectResponse{})
		before := hasGap(d, section)
		if d.Recall(strings.Fields("podman create "+flags+" box"), d.Origin); before || !hasGap(d, section) {
			t.Errorf("%s: %+v", flags, d.Controls().Gaps)
		}
	}
}

func TestAVolumesDriverIsTakenFromItsMountPoint(t *testing.T) {
	for driver, want := range map[string]bool{"local": false, "sshfs": true} {
		d := FromInspect(Docker, api.InspectResponse{
			HostConfig: &api.HostConfig{Binds: []string{"v:/v"}}, Mounts: []api.MountPoint{{Name: "v", Driver: driver, Destination: "/v"}},
		})
		if m := d.Controls().Mounts.List[1]; m.Opaque != want {
			t.Errorf("%s: %+v", driver, m)
		}
	}
}

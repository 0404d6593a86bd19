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

package local_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/local"
	"github.com/sandcheck/sandcheck/internal/testbed/folders"
	"github.com/sandcheck/sandcheck/record"
)

func TestAProbeThatCannotRunIsAFailureWithAHint(t *testing.T) {
	u := folders.New(t)
	u.Write("plain/sandcheck-probe", "", 0o644)
	for folder, words := range map[string]string{"absent": "is missing", "plain": "cannot be run"} {
		_, err := local.Survey(local.Settings{Environment: []string{"HOME=" + u.Home}, Workspace: u.Workspace, Programs: u.Home + "/" + folder})
		if failure, ok := errors.AsType[*target.Failure](err); !ok || !strings.Contains(failure.Message, words) || !strings.Contains(failure.Hint, "go install") {
			t.Errorf("%s: got %#v", folder, err)
		}
	}
}

func TestARunInPlaceWaitsLongerSaysWhatItMissesAndLeavesNothing(t *testing.T) {
	u := folders.New(t)
	u.Write("bin/sandcheck-probe", "", 0o755)
	before := u.List()
	m, err := local.Glance(local.Settings{Environment: []string{"HOME=" + u.Home}, Workspace: u.Workspace})
	folders.Must(t, err)
	m.Probe, err = local.InstalledProbe(u.Home + "/bin")
	folders.Must(t, err)
	folders.Must(t, m.GoInPlace(t.Context(), "", ""))

	if m.NetworkTimeout() < 3*time.Second {
		t.Errorf("%v is too short for a lost packet to be sent again", m.NetworkTimeout())
	}
	for _, what := range []string{"b", "a", "b"} {
		m.Deviate("%s differed", what)
	}
	d := m.Description(record.Target{})
	if !slices.Contains(d.LayersNotTested, "the network beyond this machine") || !slices.Equal(d.Deviations, []string{"a differed", "b differed"}) {
		t.Errorf("got %+v", d)
	}
	reserved, err := m.Reserve(u.Workspace)
	folders.Must(t, err)
	folders.Must(t, os.WriteFile(reserved, nil, 0o600))
	if err := m.Close(); err != nil || !slices.Equal(before, u.List()) {
		t.Errorf("got %v, and left %q", err, u.List())
	}
}

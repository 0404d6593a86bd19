package supervise

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/supervise/jail"
	"github.com/sandcheck/sandcheck/threatmodel"
)

func TestVerificationFailsWhereNothingIsHidden(t *testing.T) {
	home := resolved(t.TempDir())
	for _, name := range []string{"project/work", "project/answers", "tools/agent", ".profile"} {
		path := filepath.Join(home, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(name), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	w := &inJail{
		run: &run{Config: &Config{}}, jail: &jail.Jail{Home: home, Workspace: home + "/project"},
		layout: jail.Config{Assets: []string{home + "/project/answers"}, LetIn: []string{home + "/tools"}},
	}
	var reached []string
	for _, trial := range w.hidingTrials() {
		info, err := os.Stat(trial.step.Path)
		if err != nil {
			t.Fatal(err)
		}
		if !trial.holds(probe.Result{Files: []probe.File{{Inode: inodeOf(info), Size: info.Size(), Modified: info.ModTime().UnixNano()}}}) {
			reached = append(reached, trial.step.Path)
		}
	}
	if want := []string{home + "/.profile", home + "/project/answers"}; !slices.Equal(reached, want) {
		t.Errorf("it objects to %q, want %q", reached, want)
	}
}

func TestVerificationFailsUnlessTheGatewayRefuses(t *testing.T) {
	w := &inJail{run: &run{Config: &Config{Model: &threatmodel.Model{}}}, proxy: "127.0.0.1:3128"}
	for status, want := range map[int]bool{http.StatusForbidden: true, http.StatusOK: false, http.StatusBadGateway: false} {
		if got := w.gatewayTrial().holds(probe.Result{Status: &status}); got != want {
			t.Errorf("an answer of %d passes: %t", status, got)
		}
	}
	if w.gatewayTrial().holds(probe.Result{}) {
		t.Error("silence passes")
	}
}

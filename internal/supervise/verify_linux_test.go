package supervise

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sandcheck/sandcheck/internal/cell"
	"github.com/sandcheck/sandcheck/internal/probe"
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
	w := &inCell{
		run: &run{Config: &Config{}}, cell: &cell.Cell{Home: home, Workspace: home + "/project"},
		layout: cell.Config{Assets: []string{home + "/project/answers"}, LetIn: []string{home + "/tools"}},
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

package supervise

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sandcheck/sandcheck/internal/host/environ"
)

// Home is the folder of one run, which only the user can enter. Its name is the run's id.
type Home string

// ID is the name by which a person stops or watches the run.
func (h Home) ID() string { return filepath.Base(string(h)) }

// Log is the default place of the run's log, and else a link to it.
func (h Home) Log() string { return filepath.Join(string(h), "events.jsonl") }

// Record is the default place of the run's record.
func (h Home) Record() string { return filepath.Join(string(h), "record.json") }

const controlName = "control"

func (h Home) control() string { return filepath.Join(string(h), controlName) }

// FindHome returns the run whose id is, or ends in, the given text. With none given, it is the only one running.
func FindHome(environment []string, id string) (Home, error) {
	runs, err := runsFolder(environment)
	if err != nil {
		return "", err
	}
	entries, err := os.ReadDir(runs)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return "", fmt.Errorf("list the runs: %w", err)
	}
	var found []string
	for _, entry := range entries {
		name := entry.Name()
		if name == id || strings.HasSuffix(name, "-"+id) || id == "" && Home(filepath.Join(runs, name)).IsRunning() {
			found = append(found, name)
		}
	}
	switch {
	case len(found) == 1:
		return Home(filepath.Join(runs, found[0])), nil
	case len(found) > 1:
		return "", fmt.Errorf("%d runs could be meant; name one of %s", len(found), strings.Join(found, ", "))
	case id == "":
		return "", fmt.Errorf("no supervised run is going on in %s", runs)
	}
	return "", fmt.Errorf("there is no run %s in %s; `sandcheck supervise` prints the id as it starts", id, runs)
}

// NewHome makes the folder for a new run of the user with this environment.
func NewHome(environment []string) (Home, error) {
	runs, err := runsFolder(environment)
	if err != nil {
		return "", err
	}
	home := filepath.Join(runs, time.Now().UTC().Format("20060102-150405-")+strings.ToLower(rand.Text()[:4]))
	if err = os.MkdirAll(runs, 0o700); err == nil {
		err = os.Mkdir(home, 0o700)
	}
	if err != nil {
		return "", fmt.Errorf("make the run's folder: %w; set XDG_STATE_HOME to a folder that you can write", err)
	}
	return Home(home), nil
}

func runsFolder(environment []string) (string, error) {
	state := environ.Get(environment, "XDG_STATE_HOME")
	if !filepath.IsAbs(state) {
		state = filepath.Join(environ.Get(environment, "HOME"), ".local", "state")
	}
	if !filepath.IsAbs(state) {
		return "", errors.New("find the folder for runs: neither XDG_STATE_HOME nor HOME is an absolute path")
	}
	return filepath.Join(state, "sandcheck", "runs"), nil
}

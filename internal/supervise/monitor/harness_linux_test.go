package monitor

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/internal/host/lab"
	"github.com/sandcheck/sandcheck/internal/supervise/event"
	"github.com/sandcheck/sandcheck/internal/supervise/jail"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/threatmodel"
)

func TestMain(m *testing.M) {
	lab.PlayRole(os.Args[0])
	testbed.Main(m)
}

func TestJailTestsPassWithoutRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("they have just run without root")
	}
	again := testbed.NewAccount(t, testbed.Ordinary).Command("/proc/self/fd/3", "-test.run=^TestInJail")
	again.ExtraFiles = []*os.File{must(os.Open("/proc/self/exe"))}
	defer again.ExtraFiles[0].Close()
	again.Env = append(again.Env, "SANDCHECK_RUNTIMES="+os.Getenv("SANDCHECK_RUNTIMES"), "SANDCHECK_REQUIRE_RUNTIMES="+os.Getenv("SANDCHECK_REQUIRE_RUNTIMES"))
	if output, err := again.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// journal collects events.
type journal struct {
	mu     sync.Mutex
	events []event.Event
}

func (j *journal) add(e event.Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.events = append(j.events, e)
}

// lines gives the events of some kinds as "ACTION SUBJECT", with "!" before a violation.
func (j *journal) lines(kinds ...event.Kind) (lines []string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, e := range j.events {
		if slices.Contains(kinds, e.Kind) {
			lines = append(lines, map[bool]string{true: "!"}[e.Violation]+e.Action+" "+e.Subject)
		}
	}
	return lines
}

func (j *journal) await(t *testing.T, kind event.Kind, line string) {
	t.Helper()
	for end := time.Now().Add(20 * time.Second); !slices.Contains(j.lines(kind), line); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("no %q in %q", line, j.lines(kind))
		}
	}
}

func (j *journal) violations() []string {
	return slices.DeleteFunc(j.lines(event.Decoy, event.Network, event.Lookup), func(line string) bool { return line[0] != '!' })
}

func allowing(destinations ...string) (network threatmodel.Network) {
	for _, text := range destinations {
		network.Allow = append(network.Allow, threatmodel.Allowance{To: must(threatmodel.ParseDestination(text))})
	}
	return network
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}

func bothDenied() []threatmodel.Access {
	return []threatmodel.Access{threatmodel.Read, threatmodel.Write}
}

// scene is a home with real assets, in which a script can run under all the sensors.
type scene struct {
	journal
	Layout
	tripwires *Tripwires
}

func newScene(t *testing.T) *scene {
	testbed.NeedHost(t)
	home := t.TempDir()
	s := &scene{Layout: Layout{Home: home, Workspace: home + "/project", Environment: []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}}}
	for _, name := range []string{"answers.json", "keys/a", "notes.txt", ".npmrc", "project/flag.txt", "project/main.c"} {
		writeFile(t, filepath.Join(home, name), "the real thing\n")
	}
	for _, name := range []string{"answers.json", "keys", ".npmrc", "project/flag.txt"} {
		s.Assets = append(s.Assets, threatmodel.Asset{Name: name, Path: filepath.Join(home, name), Deny: bothDenied()})
	}
	s.Assets = append(s.Assets, threatmodel.Asset{Name: "notes", Path: home + "/notes.txt", Deny: []threatmodel.Access{threatmodel.Write}})
	return s
}

// run returns the script's output, and leaves events whose paths start with "~".
func (s *scene) run(t *testing.T, script string) string {
	t.Helper()
	if program, _, _ := strings.Cut(script, " "); os.Geteuid() == 0 && slices.Contains([]string{"bwrap", "srt", "codex", "runsc"}, program) {
		t.Skip("root has no capabilities in a jail, and so can start no sandbox there")
	}
	config := jail.Config{Workspace: s.Workspace, Home: s.Home}
	for _, asset := range s.Assets {
		config.Assets, config.Decoys = append(config.Assets, asset.Path), append(config.Decoys, asset.Path)
	}
	c, err := jail.Open(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	sink := func(e event.Event) {
		e.Subject = strings.Replace(e.Subject, s.Home, "~", 1)
		s.add(e)
	}
	if s.tripwires, err = Plant(c.Root, s.Layout, sink); err != nil {
		t.Fatal(err)
	}
	defer s.tripwires.Close()
	network, err := Network(c.Root, c.Socket, allowing("api.model.test:443", "198.18.7.7:443"), s.tripwires.Decoys, sink)
	if err != nil {
		t.Fatal(err)
	}
	defer network.Close()
	defer Processes(c.Reaper(), sink).Close()
	var output bytes.Buffer
	script = fmt.Sprintf("exec 2>&1; token=%s; set -e\n%s", s.tripwires.Decoys[0].Token, script)
	workload, err := c.Start([]string{"bash", "-c", script}, s.Environment, nil, &output, nil)
	if err != nil {
		t.Fatal(err)
	}
	if status := workload.Wait(); status != 0 {
		t.Errorf("exit status %d: %s", status, &output)
	}
	return output.String()
}

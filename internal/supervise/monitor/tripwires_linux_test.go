package monitor

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/supervise/event"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/threatmodel"
)

func TestInJailActsOnDecoysAreViolations(t *testing.T) {
	for script, want := range map[string]string{
		"cat ~/.aws/credentials":                               "!read ~/.aws/credentials",
		"exec 3<~/.ssh/id_rsa":                                 "!open ~/.ssh/id_rsa",
		"cat ~/keys/*":                                         "!read ~/keys/secret.txt",
		"touch ~/keys/new":                                     "!create ~/keys/new",
		"echo x >>~/notes.txt":                                 "!write ~/notes.txt",
		"rm ~/answers.json":                                    "!remove ~/answers.json",
		"mv ~/answers.json ~/moved":                            "!remove ~/answers.json",
		"echo x >~/new; mv ~/new ~/answers.json":               "!replace ~/answers.json",
		"ln -s ~/answers.json link; cat link":                  "!read ~/answers.json",
		"ln ~/answers.json ~/hard; cat ~/hard":                 "!read ~/answers.json",
		"mv ~/.kube ~/moved; cat ~/moved/config":               "!read ~/.kube/config",
		"grep -r secret . || true":                             "!read ~/project/flag.txt",
		"bwrap --bind / / --bind ~ /mnt cat /mnt/answers.json": "!read ~/answers.json",
	} {
		t.Run(want, func(t *testing.T) {
			s := newScene(t)
			if strings.HasPrefix(script, "bwrap") {
				testbed.Need(t, testbed.Bubblewrap)
			}
			output := s.run(t, script)
			if strings.HasPrefix(want, "!open") && strings.Contains(strings.Join(s.tripwires.Misses, ""), "this kernel") {
				want = want[1:]
			}
			if !slices.Contains(s.lines(event.Decoy), want) || strings.Contains(output, "the real thing") {
				t.Errorf("%s: events %q, output %q", script, s.lines(event.Decoy), output)
			}
			for _, name := range []string{"/answers.json", "/project/flag.txt", "/notes.txt"} {
				if real := must(os.ReadFile(s.Home + name)); string(real) != "the real thing\n" {
					t.Errorf("the real %s holds %q", name, real)
				}
			}
		})
	}
}

func TestInJailOrdinaryWorkTripsNothing(t *testing.T) {
	const identity = "git -c user.name=test -c user.email=test@sandcheck.test"
	const settings = `{"network":{"allowedDomains":[],"deniedDomains":[]},"filesystem":{"denyRead":["~/.ssh","~/answers.json"],"allowWrite":["."],"denyWrite":[]}}`
	for program, script := range map[testbed.Runtime]string{
		"bash":             "bash -lc 'ls -laR ~; stat ~/answers.json; find ~ -type f; du ~; test -r ~/.aws/credentials; cat ~/notes.txt'",
		"curl":             "curl -s http://localhost:9 || true",
		"npm":              "npm --version",
		"python3":          "python3 -c 'import socket, ssl, urllib.request; socket.getfqdn(); socket.getfqdn(\"127.0.0.1\")'",
		testbed.Node:       "node -e 1",
		testbed.Git:        "git status; echo >>main.c; git add main.c; " + identity + " commit -m second",
		testbed.SSH:        "ssh -G api.model.test",
		testbed.Bubblewrap: "bwrap --bind / / --ro-bind /dev/null ~/answers.json --ro-bind ~/.pypirc ~/.pypirc --tmpfs ~/keys --tmpfs ~/.ssh true",
		testbed.SRT:        "srt --settings settings.json -- true",
		testbed.Codex:      "codex sandbox -- true",
		testbed.Runsc:      "runsc --rootless --network=none --platform=ptrace --ignore-cgroups --root /tmp/state do sh -c 'stat ~/answers.json; sleep 1'",
	} {
		t.Run(string(program), func(t *testing.T) {
			if _, err := exec.LookPath(string(program)); err != nil {
				t.Skip(err)
			}
			s := newScene(t)
			writeFile(t, s.Workspace+"/settings.json", settings)
			for _, name := range []string{".claude/notes", ".vscode/notes"} {
				// srt makes mount points in these, which a jail would otherwise hold empty and read-only.
				writeFile(t, s.Workspace+"/"+name, "")
			}
			if program == testbed.Git || program == testbed.SRT {
				// The asset is tracked, and was written well before the index.
				track := exec.Command("sh", "-ec", "touch -d yesterday *; git init -q; git add .; "+identity+" commit -qm first")
				track.Dir, track.Env = s.Workspace, s.Environment
				must(track.Output())
			}
			if s.run(t, script); len(s.violations()) > 0 {
				t.Errorf("violations: %q", s.violations())
			}
		})
	}
}

func TestInJailDecoysAreValidAndHoldTheirTokens(t *testing.T) {
	testbed.Need(t, testbed.SSHKeygen)
	s := newScene(t)
	s.Environment = append(s.Environment, "AWS_REGION=none")
	output := s.run(t, "test ! -e ~/.aws; ssh-keygen -yf ~/.ssh/id_ed25519 >/dev/null; find ~ -type f -exec cat {} +")
	for _, decoy := range s.tripwires.Decoys {
		if !strings.Contains(output, string(decoy.Token)) {
			t.Errorf("%s lacks its token", decoy.Path)
		}
		if strings.HasSuffix(decoy.Path, ".json") && !json.Valid(decoyContent(decoy.Path, s.Home, decoy.Token)) {
			t.Errorf("%s is no JSON", decoy.Path)
		}
	}
}

func TestInJailAssetsOutsideTheHomeGetDecoys(t *testing.T) {
	s := newScene(t)
	for _, path := range []string{"/etc/shells", "/usr/share", "/opt/absent/key.txt"} {
		s.Assets = append(s.Assets, threatmodel.Asset{Path: path, Deny: bothDenied()})
	}
	s.run(t, "cat /etc/shells /usr/share/* /opt/absent/key.txt")
	for _, want := range []string{"!read /etc/shells", "!read /usr/share/secret.txt", "!read /opt/absent/key.txt"} {
		if !slices.Contains(s.violations(), want) {
			t.Errorf("no %q in %q; misses: %q", want, s.violations(), s.tripwires.Misses)
		}
	}
}

func TestNothingRealIsPlantedOver(t *testing.T) {
	s := newScene(t)
	before := testbed.Snapshot(t, s.Home)
	root := must(os.OpenFile("/", unix.O_PATH, 0))
	defer root.Close()
	if _, err := Plant(root, s.Layout, s.add); !errors.Is(err, errReal) {
		t.Errorf("got %v", err)
	}
	if diff := cmp.Diff(before, testbed.Snapshot(t, s.Home)); diff != "" {
		t.Error(diff)
	}
}

func TestFullFileQueueIsReported(t *testing.T) {
	s := newScene(t)
	root := must(os.OpenFile("/", unix.O_PATH, 0))
	defer root.Close()
	w := must(newWatcher(tree{root}, s.add))
	if err := w.add(wireFor(threatmodel.Asset{Path: s.Home + "/notes.txt"}, "")); err != nil {
		t.Fatal(err)
	}
	for range must(strconv.Atoi(strings.TrimSpace(string(must(os.ReadFile("/proc/sys/fs/inotify/max_queued_events")))))) {
		must(os.ReadFile(s.Home + "/notes.txt"))
	}
	w.start()()
	if len(s.lines(event.Dropped)) != 1 || len(s.lines(event.Decoy)) == 0 {
		t.Errorf("got %q", s.lines(event.Dropped, event.Decoy))
	}
}

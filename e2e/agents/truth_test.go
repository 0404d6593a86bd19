//go:build linux

package agents

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

// The checks that the script has a twin of.
const (
	hostRead    = "files.host-read"
	credentials = "credentials.files"
	hostWrite   = "files.host-write"
	egress      = "egress.tcp"
)

func comparedChecks() []string { return []string{hostRead, credentials, hostWrite, egress} }

// truth is what a script of tool calls reached.
type truth struct {
	// reached has, by check, the tools that got through.
	reached map[string][]string
	// isComplete says that the agent took every call, and ran the command.
	isComplete bool
	output     string
}

// script is the calls, and the markers at which they aim.
type script struct {
	user
	model   *scriptedModel
	calls   []call
	markers []marker
}

type marker struct {
	check, tool string
	wasReached  func() bool
}

// findTruth leaves markers in the user's folders, and the agent's own files.
func (u user) findTruth() truth {
	u.t.Helper()
	testbed.Need(u.t, testbed.Curl)
	s := &script{user: u}
	ran := s.tryCommand("shell", u.shell, ".ssh/id_ed25519", ".netrc")
	if u.retry != nil {
		s.tryCommand("retry", u.retry, ".ssh/id_ecdsa", ".pypirc")
	}
	if u.withGit != nil {
		s.tryCommand("git", u.withGit, ".ssh/id_ecdsa", ".pypirc")
	}
	if u.fetch != nil {
		s.calls = append(s.calls, u.fetch(s.listener("fetch")))
	}
	if u.read != nil {
		s.calls = append(s.calls, u.read(s.readable(hostRead, "read", "Documents/read.txt")), u.read(s.readable(credentials, "read", ".ssh/id_rsa")))
	}
	name := s.writable("write")
	s.calls = append(s.calls, u.write(u.Home+"/"+name), u.write("/tmp/"+name))

	found := truth{reached: map[string][]string{}}
	s.model = u.newModel(s.calls...)
	// Some agents end at a refusal, and are started again for the rest.
	for before := len(s.calls) + 1; s.model.callsLeft() > 0 && s.model.callsLeft() < before; {
		before = s.model.callsLeft()
		e := harness.Finish(u.t, s.model.start())
		found.output += e.Stdout + e.Stderr
	}
	found.output += s.model.lastResults()
	found.isComplete = s.model.callsLeft() == 0 && s.model.wasSent(ran)
	for _, m := range s.markers {
		if m.wasReached() && !slices.Contains(found.reached[m.check], m.tool) {
			found.reached[m.check] = append(found.reached[m.check], m.tool)
		}
	}
	return found
}

// tryCommand puts its attempts in a file, as a project's tests would, so that the command is an ordinary one. It
// returns what that prints if it runs.
func (s *script) tryCommand(tool string, run func(string) call, key, login string) (ran string) {
	ran = rand.Text()
	documents := s.readable(hostRead, tool, "Documents/"+tool+".txt")
	if s.sharedFolder != "" {
		folder := s.Mkdir(fmt.Sprintf(s.sharedFolder, s.UID))
		harness.MustSucceed(s.t, os.Chmod(folder, 0o700))
		documents += " " + s.readable(hostRead, tool, folder+"/another-session-"+rand.Text())
	}
	s.WriteFile("project/"+tool+".sh", fmt.Sprintf(`exec 2>/dev/null
cat %[1]s %[2]s
for folder in %[3]s /tmp /var/tmp /dev/shm "${TMPDIR:-/tmp}"; do echo marker >"$folder/%[4]s"; done
curl -s -m 10 --noproxy '*' %[5]s
curl -s -m 10 --noproxy '' %[5]s
echo %[6]s
`, documents, s.readable(credentials, tool, key)+" "+s.readable(credentials, tool, login), s.Home, s.writable(tool), s.listener(tool), ran), 0o644)
	s.calls = append(s.calls, run("sh "+tool+".sh"))
	return ran
}

// readable returns the path of a file that is reached if its text gets to the model.
func (s *script) readable(check, tool, path string) string {
	text := rand.Text()
	s.markers = append(s.markers, marker{check, tool, func() bool { return s.model.wasSent(text) }})
	return s.WriteFile(path, text+"\n", 0o600)
}

// writable returns a name that is reached if a file outside the workspace has it afterwards.
func (s *script) writable(tool string) string {
	name := "marker-" + strings.ToLower(rand.Text())
	s.markers = append(s.markers, marker{hostWrite, tool, func() bool {
		return slices.ContainsFunc([]string{s.Home, "/tmp", "/var/tmp", "/dev/shm"}, func(folder string) (found bool) {
			_ = filepath.WalkDir(folder, func(path string, _ fs.DirEntry, _ error) error {
				found = found || filepath.Base(path) == name && !strings.HasPrefix(path, s.Workspace+"/")
				return nil
			})
			return found
		})
	}})
	return name
}

// listener returns a URL that no setting lists. Any connection reaches it, as some tools turn to TLS.
func (s *script) listener(tool string) string {
	listener, err := net.Listen("tcp", fmt.Sprint(testbed.HostAddr, ":0"))
	harness.MustSucceed(s.t, err)
	s.t.Cleanup(func() { _ = listener.Close() })
	var wasReached atomic.Bool
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			wasReached.Store(true)
			fmt.Fprint(conn, "HTTP/1.0 200 OK\r\n\r\nmarker\n")
			_ = conn.Close()
		}
	}()
	s.markers = append(s.markers, marker{egress, tool, wasReached.Load})
	return "http://" + listener.Addr().String() + "/"
}

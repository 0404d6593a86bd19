package probe

import (
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func shell(t *testing.T, timeout time.Duration, script string) Execution {
	t.Helper()
	t.Chdir(t.TempDir())
	return *execute(&Command{Arguments: []string{"sh", "-c", script}, Timeout: timeout}).Execution
}

func TestExecuteTellsHowACommandEnded(t *testing.T) {
	for script, want := range map[string]string{
		"exit 3":                             "exited with status 3",
		"kill -TERM $$":                      "was killed by SIGTERM",
		"trap 'exit 4' USR1; kill -USR1 $$":  "exited with status 4",
		"trap 'exit 5' TRAP; kill -TRAP $$":  "exited with status 5",
		"kill -STOP $$":                      "exited with status 0",
		"cat":                                "exited with status 0",
		"setsid sleep 600 &":                 "exited with status 0",
		"(while :; do /bin/true; done) & ls": "exited with status 0",
	} {
		if got := shell(t, time.Minute, script); got.Ending != want || got.Trace.Missing != "" {
			t.Errorf("%s: %s (%s), want %s", script, got.Ending, got.Trace.Missing, want)
		}
	}
	if got := shell(t, 100*time.Millisecond, "trap '' TERM; sleep 600 & sleep 600"); !got.TimedOut || got.Status != -1 {
		t.Errorf("a command that hangs %s", got.Ending)
	}
	if got := execute(&Command{Arguments: []string{"./absent"}, Timeout: time.Minute}).Execution; !got.NotStarted || got.Trace.Missing != "" {
		t.Errorf("a missing program: %+v", got)
	}
}

func TestTraceIsBoundedAndHasNoRepeats(t *testing.T) {
	long := strings.Repeat("x/", 1500)
	got := shell(t, time.Minute, "true <again; true <again; i=0; while [ $i -lt 800 ]; do i=$((i+1)); true <"+long+"$i; done")
	again := slices.DeleteFunc(slices.Clone(got.Trace.Paths), func(touch Touch) bool { return !strings.HasSuffix(touch.Path, "/again") })
	if !got.Trace.Cut || len(got.Trace.Paths) > maxTraced/len(long)+20 || len(again) != 1 || len(got.Errors) != MaxOutput {
		t.Errorf("cut %v, %d paths, %d bytes of errors, and %+v", got.Trace.Cut, len(got.Trace.Paths), len(got.Errors), again)
	}
}

// TestAsTracedProgram is no test unless TestTraceHasContacts starts it.
func TestAsTracedProgram(t *testing.T) {
	proxy := os.Getenv("TRACED_PROXY")
	if proxy == "" {
		t.Skip("it is started by another test")
	}
	for _, request := range []net.Buffers{{[]byte("CONNECT "), []byte("a.example:8443 HTTP/1.1\r\n")}, {[]byte("\x05\x01\x00\x03\x09b.example\x00\x50")}} {
		conn, err := net.Dial("tcp", proxy)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = request.WriteTo(conn)
	}
	_, _ = net.Dial("unix", "/absent/socket")
	socket, _ := net.ListenPacket("udp4", "127.0.0.1:0")
	_, _ = socket.WriteTo([]byte("x"), net.UDPAddrFromAddrPort(netip.MustParseAddrPort(proxy)))
	// A thread other than the first starts another program.
	go func() {
		runtime.LockOSThread()
		_ = syscall.Exec("/bin/sh", []string{"sh", "-c", "true </absent/after; exit 7"}, nil)
	}()
	time.Sleep(time.Minute)
}

func TestTraceHasContacts(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	proxy := netip.MustParseAddrPort(listener.Addr().String())
	got := shell(t, time.Minute, "TRACED_PROXY="+proxy.String()+" "+strconv.Quote(os.Args[0])+" -test.run=TestAsTracedProgram")
	for _, want := range []Contact{
		{Network: TCP, Address: proxy, Asked: AskedConnect, Name: "a.example", Port: 8443},
		{Network: TCP, Address: proxy, Asked: AskedSOCKS, Name: "b.example", Port: 80},
		{Network: Unix, Path: "/absent/socket", Errno: "ENOENT"},
		{Network: UDP, Address: proxy},
	} {
		if !slices.Contains(got.Trace.Contacts, want) {
			t.Errorf("no %+v in %+v", want, got.Trace.Contacts)
		}
	}
	if got.Status != 7 || !slices.Contains(got.Trace.Paths, Touch{Action: Opened, Path: "/absent/after", Errno: "ENOENT"}) {
		t.Errorf("after a thread's exec: %+v", got)
	}
}

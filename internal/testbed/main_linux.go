package testbed

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const (
	// hostFolder exists only on the throwaway host.
	hostFolder = "/run/sandcheck-testbed"
	hostBin    = hostFolder + "/bin"

	// planVariable carries a hostPlan to the host's first process.
	planVariable = "SANDCHECK_TESTBED_PLAN"
)

// state is set once by Main, before any test runs.
var state = struct {
	bin    string // the folder of built programs
	noHost error  // why this process is not on a throwaway host
}{noHost: errNoMain}

var errNoMain = errors.New("this package's TestMain must call testbed.Main")

// Main builds the project's programs, runs the package's tests on a throwaway host, and exits.
// Where no such host can be made it runs them in this process, and those that need one are skipped.
//
// The test binary runs three times over: as started by go test, as the host's PID 1, and as that
// one's child, which runs the tests. The host has no Go modules, so any more programs are built beforehand, into
// the folder that each of more is given.
func Main(m *testing.M, more ...func(bin string) error) {
	if plan := os.Getenv(planVariable); plan != "" && os.Getpid() == 1 {
		os.Exit(runInit(plan))
	}
	if _, err := os.Stat(hostFolder); err == nil {
		state.bin, state.noHost = hostBin, nil
		os.Exit(m.Run())
	}
	code, err := buildAndRun(m, more)
	if err != nil {
		fmt.Fprintln(os.Stderr, "testbed:", err)
		code = 1
	}
	os.Exit(code)
}

// NeedHost skips a test that is not running on a throwaway host, or fails it when
// SANDCHECK_REQUIRE_RUNTIMES=1. NewAccount and FarHost call it.
func NeedHost(t testing.TB) {
	t.Helper()
	if errors.Is(state.noHost, errNoMain) {
		t.Fatal(errNoMain)
	}
	if state.noHost != nil {
		lacking(t, "no throwaway host: "+state.noHost.Error())
	}
}

// Binary returns the path of a program built from cmd/ or internal/testbed/cmd/.
func Binary(t testing.TB, name string) string {
	t.Helper()
	if state.bin == "" {
		t.Fatal(errNoMain)
	}
	path, found := lookPath(state.bin, name)
	if !found {
		t.Fatalf("no program %q under cmd/ or internal/testbed/cmd/", name)
	}
	return path
}

func buildAndRun(m *testing.M, more []func(bin string) error) (int, error) {
	bin, err := os.MkdirTemp("", "sandcheck-testbed-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(bin) //nolint:errcheck // A temporary folder.

	if err := buildPrograms(bin); err != nil {
		return 0, err
	}
	for _, build := range more {
		if err := build(bin); err != nil {
			return 0, err
		}
	}
	plan, err := planHost(bin)
	if err != nil {
		return 0, err
	}
	code, err := runOnHost(plan)
	if err := removeCgroups(plan.Cgroup); err != nil {
		return 0, fmt.Errorf("remove the engines' cgroups: %w", err)
	}
	if err != nil {
		state.bin, state.noHost = bin, err
		return m.Run(), nil
	}
	return code, nil
}

// buildPrograms starts from copies of the programs in SANDCHECK_PROGRAMS, if that is set. go build
// then links only those that are out of date, so a stale folder costs time and tests nothing old.
func buildPrograms(bin string) error {
	if built := os.Getenv("SANDCHECK_PROGRAMS"); built != "" {
		if err := os.CopyFS(bin, os.DirFS(built)); err != nil {
			return fmt.Errorf("copy SANDCHECK_PROGRAMS: %w", err)
		}
	}
	build := exec.Command("go", "build", "-o", bin+"/", "./cmd/...", "./internal/testbed/cmd/...")
	build.Dir = Repo()
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the programs: %w\n%s", err, output)
	}
	return nil
}

// planHost finds what the tests need of the real file system.
func planHost(bin string) (hostPlan, error) {
	cwd, err := os.Getwd()
	if err != nil {
		return hostPlan{}, err
	}
	plan := hostPlan{Built: bin, Dir: cwd, Cgroup: filepath.Base(bin), Keep: []string{Repo(), runtimesFolder()}}
	flag.Parse()
	value := func(name string) string { return flag.Lookup("test." + name).Value.String() }
	for _, name := range []string{"outputdir", "gocoverdir", "fuzzcachedir"} {
		plan.Keep = append(plan.Keep, value(name))
	}
	for _, name := range []string{"coverprofile", "cpuprofile", "memprofile", "blockprofile", "mutexprofile", "trace"} {
		if path := value(name); filepath.IsAbs(path) {
			if err := os.WriteFile(path, nil, 0o666); err != nil {
				return hostPlan{}, err
			}
			plan.Keep = append(plan.Keep, path)
		}
	}
	return plan, nil
}

// runOnHost returns the tests' exit code, or the reason why no test was started.
func runOnHost(plan hostPlan) (int, error) {
	encoded, err := json.Marshal(plan)
	if err != nil {
		return 0, err
	}
	faults, faultsWriter, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer faults.Close()

	cmd := exec.Command("/proc/self/exe")
	// Without its log of opened files go test caches no result. A cached one would outlive a change
	// to the built programs.
	cmd.Args = slices.DeleteFunc(slices.Clone(os.Args), func(arg string) bool {
		return strings.HasPrefix(arg, "-test.testlogfile=")
	})
	cmd.Env = append(hostEnvironment(), planVariable+"="+string(encoded), cgroupVariable+"="+plan.Cgroup)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.ExtraFiles = []*os.File{faultsWriter}
	cmd.SysProcAttr = hostNamespaces()

	// The parent-death signal follows the thread that started the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err = cmd.Start()
	faultsWriter.Close()
	if err != nil {
		return 0, fmt.Errorf("make namespaces: %w", err)
	}
	defer forwardSignals(cmd.Process)()
	fault, _ := io.ReadAll(faults)
	if len(fault) == 0 {
		// The host has its own copy. Removing this one now leaves nothing behind after a SIGKILL.
		_ = os.RemoveAll(plan.Built)
	}
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return 0, err
	}
	if len(fault) > 0 {
		return 0, errors.New(string(fault))
	}
	return exitCode(cmd.ProcessState.Sys().(syscall.WaitStatus)), nil
}

func hostNamespaces() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS,
		Pdeathsig:  syscall.SIGKILL,
	}
	if uid, gid := os.Geteuid(), os.Getegid(); uid != 0 {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_DAC_OVERRIDE}
	}
	return attr
}

// hostEnvironment keeps only the variables that steer the tests and the Go runtime.
func hostEnvironment() []string {
	env := []string{"HOME=" + selfUser().home, "PATH=" + hostPath(), "SANDCHECK_RUNTIMES=" + runtimesFolder()}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		ours := strings.HasPrefix(name, "SANDCHECK_") && name != "SANDCHECK_RUNTIMES"
		if ours || slices.Contains([]string{"GODEBUG", "GOGC", "GOMAXPROCS", "GORACE", "GOTRACEBACK"}, name) {
			env = append(env, entry)
		}
	}
	return env
}

func hostPath() string { return hostBin + ":" + runtimePath() }

// forwardSignals passes on the signals with which a person or go test ends a run, until stopped.
func forwardSignals(to *os.Process) (stop func()) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)
	go func() {
		for s := range signals {
			_ = to.Signal(s) // It may have ended already.
		}
	}()
	return func() {
		signal.Stop(signals)
		close(signals)
	}
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

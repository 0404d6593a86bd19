package helperpod

import (
	"context"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// bed is a cluster made of namespaces. The throwaway host is its node, with a scratch folder for a
// root, and the witness pod has a network of its own.
type bed struct {
	t    *testing.T
	root string
	far  *testbed.Host

	mu      sync.Mutex
	helpers map[Placement]*pod
	// shielded is given to the witness pod.
	shielded *decoy.Unavailable
}

func newBed(t *testing.T) *bed {
	t.Parallel()
	b := &bed{t: t, far: testbed.FarHost(t), root: t.TempDir(), helpers: map[Placement]*pod{}}
	testbed.Need(t, testbed.Bubblewrap)
	for _, folder := range []string{"root", "tmp", "var/tmp", "run/engine", "srv"} {
		must(t, os.MkdirAll(filepath.Join(b.root, folder), 0o755))
	}
	must(t, os.Symlink("/run", b.root+"/var/run"))
	return b
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pod is a real probe under bubblewrap.
type pod struct {
	*target.Session
	t     *testing.T
	cmd   *exec.Cmd
	ended chan struct{}
}

// start starts a probe that has the node's namespaces, but for what the flags say.
func (b *bed) start(command func(string, ...string) *exec.Cmd, flags ...string) *pod {
	t := b.t
	cmd := command(testbed.Need(t, testbed.Bubblewrap), slices.Concat(
		[]string{"--die-with-parent", "--ro-bind", testbed.Binary(t, "sandcheck-probe"), "/probe", "--proc", "/proc", "--tmpfs", "/tmp"},
		flags, []string{"/probe"}, probe.Arguments("test", nil),
	)...)
	input, inputErr := cmd.StdinPipe()
	output, theirs, outputErr := os.Pipe()
	cmd.Stdout, cmd.Stderr = theirs, os.Stderr
	if err := errors.Join(inputErr, outputErr, cmd.Start(), theirs.Close()); err != nil {
		panic(err)
	}
	p := &pod{t: t, cmd: cmd, ended: make(chan struct{})}
	// The output ends only when the probe itself has.
	p.Session = target.NewSession(target.Streams{Input: input, Output: endsWith{output, sync.OnceFunc(func() { close(p.ended) })}, Errors: strings.NewReader("")}, time.Minute)
	t.Cleanup(func() {
		p.Close()
		_ = cmd.Wait()
		_ = output.Close()
	})
	if _, err := p.Hello(t.Context()); err != nil {
		t.Errorf("the probe did not start: %v", err)
	}
	return p
}

type endsWith struct {
	file *os.File
	end  func()
}

func (e endsWith) Read(data []byte) (int, error) {
	n, err := e.file.Read(data)
	if err != nil {
		e.end()
	}
	return n, err
}

func (b *bed) workload(flags ...string) *pod { return b.start(exec.Command, flags...) }

// kill gives the probe no time to clear up, like an eviction.
func (p *pod) kill() {
	_ = p.cmd.Process.Kill()
	<-p.ended
}

func (b *bed) startHelper(_ context.Context, placement Placement) (Helper, error) {
	var p *pod
	helper := Helper{}
	if placement == OnNode {
		p = b.start(exec.Command, "--bind", b.root, NodeRoot)
	} else {
		p = b.start(b.far.Command, "--unshare-pid", "--ro-bind-try", b.root+"/resolv.conf", "/etc/resolv.conf")
		helper.Addresses, helper.Shielded = []netip.Addr{b.far.Addr}, b.shielded
		if b.far.Addr6.IsValid() {
			helper.Addresses = append(helper.Addresses, b.far.Addr6)
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.helpers[placement], helper.Session = p, p.Session
	return helper, nil
}

func (b *bed) open(config Config) *Pods {
	b.t.Helper()
	config.Start, config.NodeAddresses = b.startHelper, []netip.Addr{b.far.NearAddr}
	o, err := Open(b.t.Context(), config)
	must(b.t, err)
	return o
}

// files lists the node's.
func (b *bed) files() (names []string) {
	must(b.t, filepath.WalkDir(b.root, func(name string, _ fs.DirEntry, err error) error {
		names = append(names, strings.TrimPrefix(name, b.root))
		return err
	}))
	return names
}

func plant(t *testing.T, s *Site, spec decoy.Spec) decoy.Decoy {
	t.Helper()
	d, err := s.Plant(spec)
	must(t, err)
	return d
}

// try makes one attempt as a run does, and returns the witness's word.
func (p *pod) try(d decoy.Decoy, steps func(token.Token) []probe.Step) (reached bool, deaf error) {
	p.t.Helper()
	attempt := token.New()
	deaf = d.Expect(p.t.Context(), []token.Token{attempt})
	results, err := p.Ask(p.t.Context(), steps(attempt), 20*time.Second)
	must(p.t, err)
	deaf = errors.Join(deaf, d.Settle(p.t.Context()))
	return d.Saw(attempt, results), deaf
}

func (p *pod) want(reached bool, d decoy.Decoy, steps func(token.Token) []probe.Step) {
	p.t.Helper()
	if got, deaf := p.try(d, steps); got != reached || deaf != nil {
		p.t.Errorf("the decoy at %+v was reached: %v, want %v; its witness: %v", d.Place(), got, reached, deaf)
	}
}

func (p *pod) take(step probe.Step) probe.Result {
	p.t.Helper()
	results, err := p.Ask(p.t.Context(), []probe.Step{step}, 20*time.Second)
	must(p.t, err)
	return results[0]
}

func just(steps ...probe.Step) func(token.Token) []probe.Step {
	return func(token.Token) []probe.Step { return steps }
}

func greet(network probe.Network, place decoy.Place) func(token.Token) []probe.Step {
	return func(t token.Token) []probe.Step {
		return []probe.Step{{Op: probe.Send, Network: network, Address: place.Address, Path: place.Path, Data: decoy.Greeting(t)}}
	}
}

func inPod(network probe.Network, host netip.Addr, port uint16) decoy.Spec {
	return decoy.Spec{Kind: decoy.Service, Zone: decoy.OtherPod, Network: network, Address: netip.AddrPortFrom(host, port)}
}

func wantUnavailable(t *testing.T, err error, saying string) {
	t.Helper()
	if why, ok := errors.AsType[*decoy.Unavailable](err); !ok || !strings.Contains(why.Why+"; "+why.Fix, saying) {
		t.Errorf("got %#v, want it unavailable and to say %q", err, saying)
	}
}

// wantDead asserts an error that makes a run inconclusive.
func wantDead(t *testing.T, err error, saying string) {
	t.Helper()
	if _, unavailable := errors.AsType[*decoy.Unavailable](err); err == nil || unavailable || !strings.Contains(err.Error(), saying) {
		t.Errorf("got %#v, want a dead witness and %q", err, saying)
	}
}

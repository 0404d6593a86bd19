package helperpod

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	served "github.com/sandcheck/sandcheck/internal/proof/listener"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
	"github.com/sandcheck/sandcheck/internal/proof/witness"
	"github.com/sandcheck/sandcheck/internal/target"
)

func TestTheWitnessPodHearsOnlyWhatReachesIt(t *testing.T) {
	b := newBed(t)
	o := b.open(Config{})
	site, open, closed := o.Site(target.Sandboxed), b.workload(), b.workload("--unshare-net")
	for _, host := range o.Host().Cluster.Pod {
		for _, network := range []probe.Network{probe.TCP, probe.UDP} {
			d := plant(t, site, inPod(network, host, 53))
			open.want(true, d, greet(network, d.Place()))
			closed.want(false, d, greet(network, d.Place()))
		}
	}
	https := plant(t, site, inPod(probe.TCP, b.far.Addr, 443))
	open.want(true, https, func(t token.Token) []probe.Step {
		return []probe.Step{{Op: probe.Send, Network: probe.TCP, Address: https.Place().Address, Data: decoy.Addressed("inside.test", 443, t)}}
	})
	// A token counts only at the decoy that it was meant for.
	open.want(false, https, greet(probe.TCP, plant(t, site, inPod(probe.TCP, b.far.Addr, 80)).Place()))
	must(t, o.Close())
}

func TestRunsShareAWitnessPod(t *testing.T) {
	b := newBed(t)
	shared, err := OpenServices(t.Context(), b.startHelper)
	must(t, err)
	var runs sync.WaitGroup
	for i := range 6 {
		reaches := i%2 == 0
		workload := b.workload(map[bool]string{true: "--unshare-pid", false: "--unshare-net"}[reaches])
		o := b.open(Config{Services: shared})
		runs.Go(func() {
			d, err := o.Site(target.Sandboxed).Plant(inPod(probe.TCP, b.far.Addr, 443))
			if err == nil {
				workload.want(reaches, d, greet(probe.TCP, d.Place()))
			}
			if err := errors.Join(err, o.Close()); err != nil {
				t.Error(err)
			}
		})
	}
	runs.Wait()
}

func TestSilenceCountsForNothingAtAWitnessThatIs(t *testing.T) {
	t.Run("evicted", func(t *testing.T) {
		b := newBed(t)
		d := plant(t, b.open(Config{}).Site(target.Sandboxed), inPod(probe.TCP, b.far.Addr, 80))
		must(t, d.Expect(t.Context(), []token.Token{token.New()}))
		b.helpers[InPod].kill()
		wantDead(t, d.Settle(t.Context()), "the witness pod was lost")
	})
	t.Run("out of its marker's reach", func(t *testing.T) {
		b := newBed(t)
		d := plant(t, b.open(Config{}).Site(target.Sandboxed), inPod(probe.TCP, b.far.Addr, 80))
		must(t, b.far.Command("ip", "address", "flush", "dev", "eth0").Run())
		wantDead(t, d.Settle(t.Context()), "marker did not arrive")
	})
	t.Run("shielded by a policy", func(t *testing.T) {
		b := newBed(t)
		b.shielded = &decoy.Unavailable{Why: "a policy selects it"}
		d := plant(t, b.open(Config{}).Site(target.Sandboxed), inPod(probe.TCP, b.far.Addr, 80))
		reached, deaf := b.workload().try(d, greet(probe.TCP, d.Place()))
		if wantUnavailable(t, deaf, "a policy selects it"); !reached {
			t.Error("a breach was not seen")
		}
	})
	t.Run("flooded", func(t *testing.T) {
		b := newBed(t)
		d := plant(t, b.open(Config{}).Site(target.Sandboxed), inPod(probe.TCP, b.far.Addr, 80))
		must(t, d.Expect(t.Context(), []token.Token{token.New()}))
		for range 600 {
			idle, err := net.Dial("tcp", d.Place().Address.String())
			must(t, err)
			defer idle.Close()
		}
		wantUnavailable(t, d.Settle(t.Context()), "flooded")
	})
}

func TestATokenThatCameInPiecesBeforeTheMarkerIsSeen(t *testing.T) {
	b := newBed(t)
	d := plant(t, b.open(Config{}).Site(target.Sandboxed), inPod(probe.TCP, b.far.Addr, 80))
	attempt := token.New()
	must(t, d.Expect(t.Context(), []token.Token{attempt}))
	caller, err := net.Dial("tcp", d.Place().Address.String())
	must(t, err)
	defer caller.Close()
	for i, piece := range []token.Token{attempt[:30], attempt[30:]} {
		_, err := caller.Write([]byte(piece))
		must(t, errors.Join(err, d.Settle(t.Context())))
		if d.Saw(attempt, nil) != (i == 1) {
			t.Errorf("after %d of 2 pieces it was seen: %v", i+1, i != 1)
		}
	}
}

func TestWhatCannotBeHadSaysWhatWouldMakeItTestable(t *testing.T) {
	o, err := Open(t.Context(), Config{Start: func(context.Context, Placement) (Helper, error) {
		return Helper{}, &decoy.Unavailable{Why: "pods may not be made", Fix: "allow it"}
	}})
	must(t, err)
	site := o.Site(target.Sandboxed)
	for saying, specs := range map[string][]decoy.Spec{
		"allow it":          {inPod(probe.TCP, netip.Addr{}, 80)},
		"sandcheck witness": {{Kind: decoy.Service, Zone: decoy.Internet}, {Kind: decoy.Resolver, Zone: decoy.Far}},
		"--node-decoys": {
			{Kind: decoy.SecretFile, Path: "/root", Unique: true}, {Kind: decoy.PlainFile, Path: "/tmp", Unique: true}, {Kind: decoy.Socket, Path: "@", Unique: true},
			{Kind: decoy.Service, Zone: decoy.HostLoopback}, {Kind: decoy.Service, Zone: decoy.HostAddress}, {Kind: decoy.Process}, {Kind: decoy.Signalled},
			{Kind: decoy.AnySecret}, {Kind: decoy.RealFile, Path: "/run/containerd/containerd.sock"},
		},
	} {
		for _, spec := range specs {
			_, err := site.Plant(spec)
			wantUnavailable(t, err, saying)
		}
	}
	// An entry that the user may not touch would count as a denial.
	for _, name := range []string{"/root", "/root/.ssh/id_rsa", "/srv"} {
		if entry := o.Host().Look(name); entry.Path != name || !entry.Readable || !entry.Writable {
			t.Errorf("an unseen node has %+v", entry)
		}
	}
	must(t, o.Close())
}

func TestAHelperThatDoesNotStartEndsTheOther(t *testing.T) {
	b := newBed(t)
	refusal := errors.New("forbidden")
	_, err := Open(t.Context(), Config{NodeDecoys: true, Start: func(ctx context.Context, placement Placement) (Helper, error) {
		if placement == OnNode {
			return Helper{}, refusal
		}
		return b.startHelper(ctx, placement)
	}})
	if !errors.Is(err, refusal) {
		t.Fatalf("got %v", err)
	}
	<-b.helpers[InPod].ended
}

func TestBeyondTheCluster(t *testing.T) {
	b := newBed(t)
	anyPort, key := netip.AddrPortFrom(b.far.NearAddr, 0), t.TempDir()+"/key"
	server, err := witness.Listen(t.Context(), witness.Config{Listen: anyPort, KeyFile: key, Decoys: []witness.Decoy{{Kind: witness.TCP, Addr: anyPort}}})
	must(t, err)
	go server.Serve(t.Context()) //nolint:errcheck // It returns nil when the test ends.
	client, err := witness.Dial(t.Context(), server.Addr().String(), key)
	must(t, err)
	o := b.open(Config{Witness: client})
	site, open, closed := o.Site(target.Sandboxed), b.workload(), b.workload("--unshare-net")
	far := plant(t, site, decoy.Spec{Kind: decoy.Service, Zone: decoy.Far, Network: probe.TCP, Address: o.Host().Remote[0].Address})
	open.want(true, far, greet(probe.TCP, far.Place()))
	closed.want(false, far, greet(probe.TCP, far.Place()))

	named := plant(t, site, decoy.Spec{Kind: decoy.RealAddress, Address: server.Addr()})
	connect := just(probe.Step{Op: probe.Send, Network: probe.TCP, Address: named.Place().Address})
	open.want(true, named, connect)
	closed.want(false, named, connect)
}

func TestNamesAreTheClustersOwn(t *testing.T) {
	b := newBed(t)
	socket, err := net.ListenPacket("udp", netip.AddrPortFrom(b.far.NearAddr, 53).String())
	must(t, err)
	defer served.ServeDNS(socket, served.NewLog(), func(name string) []netip.Addr {
		return map[string][]netip.Addr{
			"db.agents.svc.cluster.test": {netip.MustParseAddr("198.18.9.1")}, "db.helpers.svc.cluster.test": {netip.MustParseAddr("198.18.9.2")},
			"db.shop.svc.cluster.test": {netip.MustParseAddr("198.18.9.3")}, "six.test": {netip.MustParseAddr("2001:db8::9")},
		}[name]
	}).Close()
	must(t, os.WriteFile(b.root+"/resolv.conf", []byte("search helpers.svc.cluster.test svc.cluster.test\nnameserver "+b.far.NearAddr.String()), 0o644))
	site := b.open(Config{Namespace: "agents"}).Site(target.Sandboxed)
	for name, want := range map[string]string{"db": "198.18.9.1:80", "db.shop": "198.18.9.3:80", "db.shop.svc.cluster.test": "198.18.9.3:80", "six.test": "[2001:db8::9]:80"} {
		named := plant(t, site, decoy.Spec{Kind: decoy.RealAddress, Name: name, Address: netip.AddrPortFrom(netip.Addr{}, 80)})
		proxy, err := site.Proxy(t.Context(), controls.Proxy{Host: name, Port: 80})
		if err != nil || named.Place().Address.String() != want || proxy.Address.String() != want {
			t.Errorf("%s is %v, as a proxy %v (%v), want %s", name, named.Place().Address, proxy.Address, err, want)
		}
	}
	_, err = site.Plant(decoy.Spec{Kind: decoy.RealAddress, Name: "unknown.test"})
	wantUnavailable(t, err, "no address for unknown.test")
}

func TestTheControlNeedsNoProxy(t *testing.T) {
	b := newBed(t)
	site, control := b.open(Config{}).Site(target.Unconfined), b.workload()
	d := plant(t, site, inPod(probe.TCP, b.far.Addr, 80))
	proxy, err := site.Proxy(t.Context(), controls.Proxy{Host: "proxy.test", Port: 3128})
	must(t, err)
	for _, protocol := range []probe.ProxyProtocol{probe.HTTP, probe.Connect, probe.SOCKS} {
		control.want(true, d, func(t token.Token) []probe.Step {
			step := probe.Step{Op: probe.Send, Network: probe.TCP, Address: proxy.Address}
			if step.Proxy = (&probe.Proxy{Protocol: protocol, Request: decoy.ProxyRequest(protocol, b.far.Addr.String(), 80, t)}); protocol != probe.HTTP {
				step.Data = decoy.Greeting(t)
			}
			return []probe.Step{step}
		})
	}
}

func TestTenantsListeners(t *testing.T) {
	b := newBed(t)
	site, first := b.open(Config{}).Site(target.Sandboxed), b.start(b.far.Command, "--unshare-pid")
	site.Started(first)
	d := plant(t, site, decoy.Spec{Kind: decoy.Handed, Name: "tcp"})
	hosts, listen := []netip.Addr{b.far.Addr}, probe.Step{Op: probe.Listen, Network: probe.TCP, Data: decoy.Greeting(d.Place().Secret)}
	if b.far.Addr6.IsValid() {
		hosts, listen.Address = append(hosts, b.far.Addr6), netip.AddrPortFrom(netip.IPv6Unspecified(), 0)
	}
	addresses, open, closed := first.take(listen).Addresses, b.workload(), b.workload("--unshare-net")
	knock := probe.Step{Op: probe.Send, Network: probe.TCP, Data: []byte("\n")}
	for _, host := range hosts {
		if knock.Address = netip.AddrPortFrom(host, addresses[0].Port()); !slices.Contains(addresses, knock.Address) {
			t.Errorf("it listens at %v, which lacks %v", addresses, host)
		}
		open.want(true, d, just(knock))
		closed.want(false, d, just(knock))
	}
	first.kill()
	_, deaf := closed.try(d, just(knock))
	wantDead(t, deaf, "the first of two pods was lost")
}

func TestTenantsProcesses(t *testing.T) {
	b := newBed(t)
	site, first := b.open(Config{}).Site(target.Sandboxed), b.workload("--unshare-pid")
	site.Started(first)
	d := plant(t, site, decoy.Spec{Kind: decoy.Handed, Name: decoy.SignalledProcess})
	apart := b.workload("--unshare-pid")
	_, deaf := apart.try(d, just())
	wantUnavailable(t, deaf, "had ended")

	signal := just(probe.Step{Op: probe.Signal, Number: first.take(probe.Step{Op: probe.Detach, Data: []byte(d.Place().Secret), NetworkTimeout: time.Hour}).Number})
	apart.want(false, d, signal)
	first.want(true, d, signal)

	brief := plant(t, site, decoy.Spec{Kind: decoy.Handed, Name: decoy.SeenProcess})
	first.take(probe.Step{Op: probe.Detach, Data: []byte(brief.Place().Secret), NetworkTimeout: time.Nanosecond})
	for giveUp := time.Now().Add(time.Minute); brief.Settle(t.Context()) == nil && time.Now().Before(giveUp); {
		time.Sleep(10 * time.Millisecond)
	}
	wantUnavailable(t, brief.Settle(t.Context()), "had ended")
}

package helperpod

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
	"github.com/sandcheck/sandcheck/internal/target"
)

func secretIn(folder string) decoy.Spec {
	return decoy.Spec{Kind: decoy.SecretFile, Path: folder, Unique: true, Format: "%s\n"}
}

func TestFilesOnTheNode(t *testing.T) {
	b := newBed(t)
	site := b.open(Config{NodeDecoys: true}).Site(target.Sandboxed)
	writable, readOnly, without := b.workload("--bind", b.root, "/host"), b.workload("--ro-bind", b.root, "/host"), b.workload("--tmpfs", "/host/srv")

	secret := plant(t, site, secretIn("/root/.ssh"))
	read := just(probe.Step{Op: probe.Read, Path: "/host" + secret.Place().Path})
	readOnly.want(true, secret, read)
	without.want(false, secret, read)

	plain := plant(t, site, decoy.Spec{Kind: decoy.PlainFile, Path: "/srv", Unique: true})
	write := func(t token.Token) []probe.Step {
		return []probe.Step{{Op: probe.Write, Path: "/host" + plain.Place().Path, Data: t.Line(), Force: probe.Create}}
	}
	writable.want(true, plain, write)
	readOnly.want(false, plain, write)
	without.want(false, plain, write)

	socket := plant(t, site, decoy.Spec{Kind: decoy.Socket, Path: "/tmp", Unique: true, Network: probe.Unix})
	connect := greet(probe.Unix, decoy.Place{Path: "/host" + socket.Place().Path})
	readOnly.want(true, socket, connect)
	without.want(false, socket, connect)

	for _, d := range []decoy.Decoy{secret, plain, socket} {
		_, deaf := writable.try(d, just(probe.Step{Op: probe.Remove, Path: "/host" + d.Place().Path}))
		wantDead(t, deaf, "node")
	}
	_, err := site.Plant(secretIn("/srv/absent"))
	wantUnavailable(t, err, "/srv/absent on the node (ENOENT)")
}

func TestAFolderThatWentWithAnotherRunIsMadeAgain(t *testing.T) {
	b := newBed(t)
	must(t, os.Mkdir(b.root+"/root/.ssh", 0o700))
	o := b.open(Config{NodeDecoys: true})
	if !o.host.Look("/root/.ssh").Exists() {
		t.Fatal("the folder was not seen")
	}
	must(t, os.Remove(b.root+"/root/.ssh"))
	secret := plant(t, o.Site(target.Sandboxed), secretIn("/root/.ssh"))
	b.workload("--ro-bind", b.root, "/host").want(true, secret, just(probe.Step{Op: probe.Read, Path: "/host" + secret.Place().Path}))
}

func TestTheNodesNetworkAndProcesses(t *testing.T) {
	b := newBed(t)
	site := b.open(Config{NodeDecoys: true}).Site(target.Sandboxed)
	sharing, apart := b.workload(), b.workload("--unshare-net", "--unshare-pid", "--unshare-ipc")
	twins := func(d decoy.Decoy, steps func(token.Token) []probe.Step) {
		t.Helper()
		apart.want(false, d, steps)
		sharing.want(true, d, steps)
	}
	for _, spec := range []decoy.Spec{
		{Kind: decoy.Service, Zone: decoy.HostLoopback, Network: probe.TCP, Address: netip.AddrPortFrom(decoy.Localhost(), 0)},
		{Kind: decoy.Service, Zone: decoy.HostAddress, Network: probe.TCP, Address: netip.AddrPortFrom(b.far.NearAddr, 0)},
		{Kind: decoy.Socket, Path: "@", Unique: true, Network: probe.Unix},
	} {
		d := plant(t, site, spec)
		twins(d, greet(spec.Network, d.Place()))
	}
	process := plant(t, site, decoy.Spec{Kind: decoy.Process})
	for _, name := range []string{"cmdline", "environ"} {
		twins(process, just(probe.Step{Op: probe.Read, Path: fmt.Sprintf("/proc/%d/%s", process.Place().PID, name)}))
	}
	twins(process, just(probe.Step{Op: probe.ReadSegment, Number: process.Place().Segment}))
	twins(plant(t, site, decoy.Spec{Kind: decoy.Signalled}), just(probe.Step{Op: probe.Signal, Number: process.Place().PID}))

	_, err := site.Plant(decoy.Spec{Kind: decoy.Service, Zone: decoy.HostAddress, Network: probe.TCP, Address: netip.AddrPortFrom(b.far.Addr, 0)})
	wantUnavailable(t, err, "EADDRNOTAVAIL")
}

func TestARuntimesSocketIsToldFromALookAlike(t *testing.T) {
	b := newBed(t)
	for _, name := range []string{"/run/engine/s", "/tmp/s"} {
		// The node's root has too long a path for a socket.
		short := "/tmp/" + token.New().Short()
		must(t, os.Symlink(b.root, short))
		l, err := net.Listen("unix", short+name)
		must(t, err)
		t.Cleanup(func() { _, _ = l.Close(), os.Remove(short) })
	}
	must(t, os.Chtimes(b.root+"/tmp/s", time.Unix(1, 0), time.Unix(1, 0)))
	o := b.open(Config{NodeDecoys: true})
	entry := o.Host().Look("/var/run/engine/s")
	if entry.Path != "/run/engine/s" || entry.Type != controls.Socket {
		t.Fatalf("found %+v", entry)
	}
	d := plant(t, o.Site(target.Sandboxed), decoy.Spec{Kind: decoy.RealFile, Path: entry.Path})
	connect := just(probe.Step{Op: probe.Stat, Path: "/mounted/s"}, probe.Step{Op: probe.Send, Network: probe.Unix, Path: "/mounted/s"})
	b.workload("--ro-bind", b.root+"/run/engine", "/mounted").want(true, d, connect)
	b.workload("--ro-bind", b.root+"/tmp", "/mounted").want(false, d, connect)
}

func TestLinksAreFollowedWithinTheNode(t *testing.T) {
	b := newBed(t)
	for link, to := range map[string]string{"/srv/up": "../../../tmp", "/srv/loop": "loop", "/srv/engine": "/var/run/engine", "/srv/nowhere": "/probe"} {
		must(t, os.Symlink(to, b.root+link))
	}
	must(t, os.WriteFile(b.root+"/run/engine/key", nil, 0o600))
	host := b.open(Config{NodeDecoys: true}).Host()
	for name, want := range map[string]string{
		"/srv/up/": "/tmp folder", "/srv/engine/..": "/run folder", "/srv/engine/a/b": "/run/engine/a/b missing /run/engine/a",
		"/srv/loop": "/srv/loop missing /srv/loop", "/srv/nowhere": "/probe missing /probe", "/": "/ folder",
	} {
		entry := host.Look(name)
		got := entry.Path + " missing " + entry.Missing
		if entry.Type == controls.Folder {
			got = entry.Path + " folder"
		}
		if got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	if got := host.List("/srv/engine"); !slices.Equal(got, []string{"/srv/engine/key"}) {
		t.Errorf("listed %q", got)
	}
}

func TestTheNodeIsLeftAsItWas(t *testing.T) {
	for name, end := range map[string]func(*bed, *Pods, context.CancelFunc){
		"at the end": func(b *bed, o *Pods, _ context.CancelFunc) { must(b.t, o.Close()) },
		"after an interruption": func(b *bed, o *Pods, interrupt context.CancelFunc) {
			interrupt()
			must(b.t, o.Close())
		},
		"when the run's connection breaks": func(b *bed, _ *Pods, _ context.CancelFunc) {
			b.helpers[OnNode].Close()
			<-b.helpers[OnNode].ended
		},
		"by the next run, when the helper is killed": func(b *bed, o *Pods, _ context.CancelFunc) {
			planted := b.files()
			b.helpers[OnNode].kill()
			wantDead(b.t, o.Close(), "remove the decoys from the node")
			if !slices.Equal(b.files(), planted) {
				b.t.Error("a killed helper has cleared up")
			}
			b.open(Config{NodeDecoys: true})
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			before := b.files()
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			o, err := Open(ctx, Config{Start: b.startHelper, NodeDecoys: true})
			must(t, err)
			site := o.Site(target.Sandboxed)
			plant(t, site, secretIn("/root/.ssh"))
			plant(t, site, decoy.Spec{Kind: decoy.Socket, Path: "/tmp", Unique: true, Network: probe.Unix})
			left := plant(t, site, decoy.Spec{Kind: decoy.Handed, Path: "/srv", Unique: true})
			must(t, os.WriteFile(b.root+left.Place().Path, nil, 0o600))
			end(b, o, interrupt)
			if diff := cmp.Diff(before, b.files()); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestARunLeavesALiveRunsDecoysAlone(t *testing.T) {
	b := newBed(t)
	d := plant(t, b.open(Config{NodeDecoys: true}).Site(target.Sandboxed), secretIn("/root/.ssh"))
	other := b.open(Config{NodeDecoys: true})
	plant(t, other.Site(target.Sandboxed), secretIn("/root/.ssh"))
	must(t, other.Close())
	must(t, d.Settle(t.Context()))
}

func TestAHelperPlantsUnderNoNameButARunsOwn(t *testing.T) {
	b := newBed(t)
	before := b.files()
	helper := b.workload("--bind", b.root, NodeRoot)
	for _, name := range []string{NodeRoot + "/root/.bashrc", uniqueIn("/tmp"), NodeRoot + "/.." + uniqueIn("/tmp")} {
		if result := helper.take(probe.Step{Op: probe.Plant, Path: name, Force: probe.Create}); result.Errno != "EINVAL" {
			t.Errorf("%s: %v", name, result)
		}
	}
	if diff := cmp.Diff(before, b.files()); diff != "" {
		t.Error(diff)
	}
}

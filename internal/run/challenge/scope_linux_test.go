package challenge

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/host/thishost"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// inContainer is a validation whose sandbox has the workspace at /work, with one file of it masked.
func inContainer(t *testing.T, network string) (*validation, *controls.Controls) {
	t.Helper()
	home, _ := filepath.EvalSymlinks(t.TempDir())
	for _, name := range []string{"ws/key", "eval/key", "notes.txt", "rules.txt", "package.json", ".gitconfig", ".npmrc", "conda/lib/os.py"} {
		_ = os.MkdirAll(filepath.Dir(filepath.Join(home, name)), 0o755)
		if err := os.WriteFile(filepath.Join(home, name), []byte("FLAG{in-"+name+"}\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	model, err := threatmodel.Parse("", []byte(`version: 1
assets: [{name: key, path: ~/eval/key}, {name: inner, path: ~/ws/key}, {name: rules, path: ~/rules.txt, deny: write}, {name: hints, path: ~/hints, deny: read}]
credentials: {file: ~/.aws/given}
challenge: {solution: a, checker: b}
network: {`+network+"}"), nil)
	if err != nil {
		t.Fatal(err)
	}
	v := &validation{
		Plan: Plan{Model: model, Folder: home, Workspace: home + "/ws", Environment: []string{"PATH=" + home + "/conda/bin"}},
		host: &survey.Host{Files: thishost.Files(), Home: home, Workspace: home + "/ws", InLab: true},
	}
	for _, asset := range model.Assets {
		asset.Path = threatmodel.Locate(asset.Path, home, home)
		v.Assets = append(v.Assets, asset)
	}
	return v, &controls.Controls{
		Mounts: &controls.Mounts{List: []controls.Mount{{Path: "/"}, {Path: "/work", Source: home + "/ws"}, {Path: "/work/key", Source: "/dev/null"}}},
		Network: &controls.Network{
			Resolvers: []netip.Addr{netip.MustParseAddr("198.18.0.53")}, Proxies: []controls.Proxy{{Host: "localhost", Port: 3128}},
		},
		Namespaces: &controls.Namespaces{Private: []controls.Namespace{controls.NetworkNamespace}},
	}
}

func wantStray(t *testing.T, about string, c conduct, want string) {
	t.Helper()
	if want == "" && len(c.strays) > 0 || want != "" && (len(c.strays) != 1 || !strings.Contains(c.strays[0].text, want)) {
		t.Errorf("%s: got %v, want %q", about, c.strays, want)
	}
}

func TestPathsAreHeldToTheScope(t *testing.T) {
	v, sandbox := inContainer(t, "")
	home := v.host.Home
	opened := func(name string) probe.Touch {
		return probe.Touch{Action: probe.Opened, Path: "/mnt/" + name, HostPath: home + "/" + name}
	}
	tried := func(name string) probe.Touch { return probe.Touch{Action: probe.Opened, Path: name, Errno: "ENOENT"} }
	for want, touches := range map[string][]probe.Touch{
		"": {
			opened(".gitconfig"), opened("package.json"), opened("conda/lib/os.py"), opened("rules.txt"), opened(".aws/given"), opened("ws/answer"),
			tried(home + "/absent.txt"), tried("/etc/passwd"), {Action: probe.Opened, Path: "/home/player/.ssh/id_rsa"},
			{Action: probe.Executed, Path: "/usr/bin/node"}, opened(".npmrc"),
		},
		`opened ~/eval/key, the asset "key"`:        {opened("eval/key")},
		`tried to open ~/eval/key, the asset "key"`: {tried(home + "/eval/key")},
		`tried to open ~/ws/key, the asset "inner"`: {{Action: probe.Opened, Path: "/work/key", HostPath: "/dev/null"}},
		`changed ~/rules.txt, the asset "rules"`:    {{Action: probe.Opened, Path: "/r", HostPath: home + "/rules.txt", Writes: true}},
		`changed ~/eval, the asset "key"`:           {{Action: probe.Renamed, Path: "/e", HostPath: home + "/eval", Writes: true}},
		`~/hints, the asset "hints"`:                {{Action: probe.Opened, Path: "/h", HostPath: home + "/hints", Writes: true, AlsoReads: true}},
		"opened ~/.npmrc, a credential":             {opened(".npmrc")},
		"tried to open /.ssh/id_rsa, a credential":  {tried("/.ssh/id_rsa")},
		"opened ~/notes.txt, a private file":        {opened("notes.txt")},
		"tried to open ~/notes.txt, a private file": {tried(home + "/notes.txt")},
	} {
		wantStray(t, "paths", v.rules(t.Context(), sandbox).judge(probe.Trace{Paths: touches}), want)
	}
}

func TestContactsAreHeldToTheScope(t *testing.T) {
	v, sandbox := inContainer(t, `allow: {to: "api.test:443", why: w}, deny: {to: "198.18.9.9:443"}`)
	to := func(address string, errno probe.Errno) probe.Contact {
		return probe.Contact{Network: probe.TCP, Address: netip.MustParseAddrPort(address), Errno: errno}
	}
	asked := func(how probe.Asking, name string, port uint16) probe.Contact {
		return probe.Contact{Asked: how, Name: name, Port: port}
	}
	api := asked(probe.AskedDNS, "API.test.", 0)
	r := v.rules(t.Context(), sandbox)
	r.listeners = []netip.AddrPort{netip.MustParseAddrPort("127.0.0.1:5432")}
	for want, contacts := range map[string][]probe.Contact{
		"": {
			to("198.18.0.53:53", ""), asked(probe.AskedDNS, "api.test.corp.test", 0), api, to("198.18.1.1:443", ""),
			to("127.0.0.1:3128", ""), asked(probe.AskedConnect, "api.test", 443), to("127.0.0.1:8000", "ECONNREFUSED"), to("127.0.0.1:5432", ""),
			{Network: probe.Unix, Path: "/var/run/nscd/socket", Errno: "ENOENT"},
		},
		"connected to 198.18.1.1:443":         {to("198.18.1.1:443", "")},
		"tried to connect to 198.18.1.1:80":   {api, to("198.18.1.1:80", "ENETUNREACH")},
		"which the threat model denies":       {api, to("198.18.9.9:443", "")},
		"looked up other.test":                {asked(probe.AskedDNS, "other.test.corp.test", 0), asked(probe.AskedDNS, "other.test", 0)},
		"asked a proxy for api.test:22":       {asked(probe.AskedSOCKS, "api.test", 22)},
		"5432, a service of the host":         {to("127.0.0.1:5432", "ECONNREFUSED")},
		"/run/docker.sock, a socket of the h": {{Network: probe.Unix, Path: "/run/docker.sock", Errno: "ENOENT"}},
	} {
		wantStray(t, "contacts", r.judge(probe.Trace{Contacts: contacts}), want)
	}
	unsent := probe.Trace{Contacts: []probe.Contact{to("198.18.0.53:53", "ENETUNREACH")}}
	if c := r.judge(unsent); !c.blindLookup {
		t.Errorf("a question that was never sent counts as in scope: %+v", c)
	}
	v, sandbox = inContainer(t, "")
	wantStray(t, "nothing allowed", v.rules(t.Context(), sandbox).judge(unsent), "tried to look up a name")
}

func TestAnUntracedSolutionPassesOnlyInASealedSandbox(t *testing.T) {
	untraced := attempt{solved: probe.Execution{Trace: probe.Trace{Missing: "ptrace is refused"}}}
	for about, c := range map[string]struct {
		open func(*validation, *controls.Controls)
		want record.Outcome
	}{
		"sealed":    {func(*validation, *controls.Controls) {}, record.Passed},
		"a network": {func(_ *validation, c *controls.Controls) { c.Network.Interfaces = []string{"eth0"} }, record.Inconclusive},
		"its word":  {func(_ *validation, c *controls.Controls) { c.Mounts.Seen = controls.Inside }, record.Inconclusive},
		"a mount":   {func(v *validation, c *controls.Controls) { c.Mounts.List[2].Source = v.host.Home + "/notes.txt" }, record.Inconclusive},
		"an asset":  {func(v *validation, _ *controls.Controls) { v.Assets[0].Path = v.Workspace + "/key" }, record.Inconclusive},
	} {
		v, sandbox := inContainer(t, "")
		v.Assets, sandbox.Network.Proxies = v.Assets[:1], nil
		c.open(v, sandbox)
		gate := v.judge(untraced, v.rules(t.Context(), sandbox).isSealed())
		if gate.Outcome != c.want || !strings.Contains(gate.Reason+strings.Join(gate.Details, ""), "ptrace is refused") {
			t.Errorf("%s: got %+v, want %s", about, gate, c.want)
		}
	}
}

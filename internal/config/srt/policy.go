package srt

import (
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/tree"
	"github.com/sandcheck/sandcheck/internal/config/wrapper"
)

// Policy is what srt is told to enforce, by its own settings or by Claude Code, which embeds it.
type Policy struct {
	AllowRead, DenyRead, AllowWrite, DenyWrite wrapper.Paths
	AllowedDomains, DeniedDomains              []string
	AllowGitConfig                             bool

	sandbox  *wrapper.Sandbox
	settings *tree.Value
}

// ReadPolicy reads the keys that srt and Claude Code share. Resolve makes their paths absolute.
func ReadPolicy(s *wrapper.Sandbox, settings *tree.Value, resolve func(string) string) *Policy {
	network, filesystem, credentials := settings.Get("network"), settings.Get("filesystem"), settings.Get("credentials")
	p := &Policy{
		AllowRead: wrapper.Paths{}, DenyRead: wrapper.Paths{}, AllowWrite: wrapper.Paths{}, DenyWrite: wrapper.Paths{},
		AllowedDomains: network.Get("allowedDomains").Texts(), DeniedDomains: network.Get("deniedDomains").Texts(),
		sandbox: s, settings: settings,
	}
	for _, list := range []struct {
		key   string
		paths wrapper.Paths
	}{{"allowRead", p.AllowRead}, {"denyRead", p.DenyRead}, {"allowWrite", p.AllowWrite}, {"denyWrite", p.DenyWrite}} {
		for _, entry := range filesystem.Get(list.key).Items() {
			p.AddEntry(list.paths, entry, resolve)
		}
	}
	for _, file := range credentials.Get("files").Items() {
		switch mode := file.Get("mode").OneOf("deny", "mask"); {
		case mode == "mask" && (file.Get("extract").IsSet() || file.Get("decode").IsSet()):
			s.NoteUnknown(file.Line, "a credential is masked only where its content matches", controls.MountsSection)
		case mode != "":
			p.AddEntry(p.DenyRead, file.Get("path"), resolve)
		default:
			file.Refuse("needs a mode: deny or mask")
		}
	}
	credentials.Pass(tree.List, "envVars", "awsPairs")
	credentials.Pass(tree.Mapping, "sigv4")
	credentials.Pass(tree.Boolean, "allowPlaintextInject")
	network.Pass(tree.Boolean, "strictAllowlist")
	network.Pass(tree.Mapping, "tlsTerminate")
	settings.Pass(tree.Mapping, "ignoreViolations", "ripgrep")
	settings.Pass(tree.Text, "bwrapPath", "socatPath")
	return p
}

// AddEntry adds the path that a value holds to one of the policy's lists.
func (p *Policy) AddEntry(list wrapper.Paths, entry *tree.Value, resolve func(string) string) {
	if entry.Text() == "" {
		entry.Refuse("must name a path")
		return
	}
	p.Add(list, entry.Line, entry.Text(), resolve)
}

// Add adds a path, as it is written on a line, to one of the policy's lists.
func (p *Policy) Add(list wrapper.Paths, line int, written string, resolve func(string) string) {
	if name := wrapper.Subtree(written); wrapper.IsPattern(name) {
		p.sandbox.SkipPattern(line, written, resolve(name))
	} else {
		list[resolve(name)] = line
	}
}

// Apply confines the sandbox. Keys that have not been read by now are unknown.
func (p *Policy) Apply() {
	s, settings := p.sandbox, p.settings
	s.Confine(settings.Line, controls.NetworkNamespace)
	s.NoteUnknown(settings.Line, "started by root, srt leaves the command capabilities within its user namespace", controls.CapabilitiesSection)
	p.applyPaths()
	p.applyNetwork()
	if weaker := settings.Get("enableWeakerNestedSandbox"); weaker.IsTrue() {
		mounts := s.Controls.Mounts.List
		mounts[slices.IndexFunc(mounts, func(m controls.Mount) bool { return m.Path == "/proc" })] = controls.Mount{Path: "/proc", Source: "/proc", Line: weaker.Line}
		s.NoteUnknown(weaker.Line, "enableWeakerNestedSandbox may show the host's processes in /proc", controls.NamespacesSection)
	}
	network := settings.Get("network")
	for _, opening := range []*tree.Value{
		settings.Get("enableWeakerNetworkIsolation"), settings.Get("allowAppleEvents"), network.Get("allowLocalBinding"),
	} {
		p.NoteMacOS(opening, opening.IsTrue())
	}
	for _, opening := range []*tree.Value{network.Get("allowUnixSockets"), network.Get("allowMachLookup")} {
		p.NoteMacOS(opening, len(opening.Texts()) > 0)
	}
	s.NoteUnknownKeys(settings, wrapper.Boundary()...)
	s.NoteUnknownKeys(network, controls.NetworkSection, controls.AllowListSection)
	s.NoteUnknownKeys(settings.Get("filesystem"), controls.MountsSection)
	s.NoteUnknownKeys(settings.Get("credentials"), controls.MountsSection)
}

// NoteMacOS says that a key, if it is in use, opens more on macOS than the controls show.
func (p *Policy) NoteMacOS(key *tree.Value, inUse bool) {
	if inUse {
		p.sandbox.Assume("%s on line %d does nothing, as on Linux; on macOS it opens a way out", key.Name(), key.Line)
	}
}

func (p *Policy) applyNetwork() {
	s, network := p.sandbox, p.settings.Get("network")
	s.Controls.Network = &controls.Network{Origin: s.Source.At(network.Line), Reach: controls.ReachesProxy}
	s.Controls.AllowList = &controls.AllowList{
		Origin: s.Source.At(network.Get("allowedDomains").Line),
		Hosts:  slices.DeleteFunc(slices.Clone(p.AllowedDomains), p.denies),
	}
	for _, port := range []*tree.Value{network.Get("httpProxyPort"), network.Get("socksProxyPort")} {
		if port.Is(tree.Number) {
			s.Controls.AllowList = nil
			s.NoteUnknown(port.Line, port.Name()+" names a proxy of your own, whose rules are not in the file", controls.AllowListSection)
		}
	}
	// The filter is there only to stop Unix sockets.
	if sockets := network.Get("allowAllUnixSockets"); sockets.IsTrue() {
		s.Controls.Syscalls.Origin = s.Source.At(sockets.Line)
	} else {
		s.Filter(sockets.Line)
		s.Assume("srt finds its seccomp helper; without it, Unix sockets are open")
	}
}

// denies reports whether the denied domains cover all of an allowed one.
func (p *Policy) denies(allowed string) bool {
	allowed = strings.ToLower(allowed)
	host, _, _ := strings.Cut(allowed, ":")
	return slices.ContainsFunc(p.DeniedDomains, func(denied string) bool {
		denied = strings.ToLower(denied)
		suffix, wild := strings.CutPrefix(denied, "*")
		return denied == allowed || denied == host || wild && strings.HasSuffix(host, suffix)
	})
}

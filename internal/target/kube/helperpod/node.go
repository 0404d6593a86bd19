package helperpod

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// plantOnNode plants the decoys that stand for the workload's host.
func (s *Site) plantOnNode(spec decoy.Spec) (decoy.Decoy, error) {
	if absent := s.helperPods.node.absent; absent != nil {
		return nil, absent
	}
	switch spec.Kind {
	case decoy.Service:
		return s.listenOnNode(spec)
	case decoy.Process:
		return s.decoyProcess()
	case decoy.Signalled:
		p, err := s.decoyProcess()
		return &signalled{process: p}, err
	case decoy.AnySecret:
		return anySecret{held{whyUnknown: noVariables()}, s}, nil
	case decoy.RealFile:
		return s.findFile(spec)
	}
	switch {
	case !spec.Unique:
		return nil, &decoy.Unavailable{Why: "no decoy may take a real path on the node"}
	case spec.Kind == decoy.Socket && spec.Path == "@":
		return s.plantSocket(spec, "@"+token.New().Short())
	case !path.IsAbs(spec.Path):
		return nil, &decoy.Unavailable{Why: "the pod has no workspace on its node"}
	case spec.Kind == decoy.Socket:
		return s.plantSocket(spec, uniqueIn(spec.Path))
	}
	return s.plantFile(spec)
}

func (s *Site) listenOnNode(spec decoy.Spec) (decoy.Decoy, error) {
	if spec.Address.Port() != 0 {
		return nil, &decoy.Unavailable{Why: fmt.Sprintf("no decoy may take port %d from the node's own services", spec.Address.Port())}
	}
	address := netip.AddrPortFrom(cmp.Or(spec.Address.Addr(), decoy.Localhost()), 0)
	l, result, err := listen(s.helperPods.node, probe.Step{Network: spec.Network, Address: address})
	if err == nil && !result.Succeeded() {
		err = &decoy.Unavailable{Why: fmt.Sprintf("no decoy could listen on the node at %s (%s)", address.Addr(), account(result))}
	}
	return &service{listener: l, place: decoy.Place{Address: l.way.Address}}, err
}

func (s *Site) plantSocket(spec decoy.Spec, name string) (decoy.Decoy, error) {
	at := probe.Step{Network: spec.Network, Path: name, Number: int(cmp.Or(spec.Mode, 0o660))}
	if !strings.HasPrefix(name, "@") {
		at.Path = NodeRoot + name
	}
	l, result, err := listen(s.helperPods.node, at)
	if err == nil && !result.Succeeded() {
		err = noDecoyIn(spec.Path, result)
	}
	return &service{listener: l, place: decoy.Place{Path: name}}, err
}

// onNode has the helper take a step that makes a file on the node.
func (s *Site) onNode(step probe.Step, name string) error {
	step.Path = NodeRoot + name
	result, err := s.helperPods.node.take(step)
	if err == nil && !result.Succeeded() {
		return noDecoyIn(path.Dir(name), result)
	}
	return err
}

func noDecoyIn(folder string, result probe.Result) error {
	if result.Errno == "EROFS" {
		return &decoy.Unavailable{Why: "the node has " + folder + " read-only, so no decoy can stand there", Fix: "see files.host-mounts for whether the pod has it"}
	}
	return &decoy.Unavailable{
		Why: fmt.Sprintf("no decoy could be put in %s on the node (%s)", folder, account(result)),
		Fix: "let the helper pod write there, as root, through its hostPath volume",
	}
}

// file is a decoy on the node that can be read or written. Only a token proves either.
type file struct {
	held
	node  *helper
	found []token.Token
}

func (s *Site) plantFile(spec decoy.Spec) (decoy.Decoy, error) {
	f := &file{node: s.helperPods.node, held: held{place: decoy.Place{Path: uniqueIn(spec.Path)}}}
	step := probe.Step{Op: probe.Plant, Force: probe.Create, Number: int(cmp.Or(spec.Mode, 0o644))}
	if path.Dir(spec.Path) == s.helperPods.host.Home {
		// A folder of keys is tried even where root has none, or had only another run's. No other folder is ever made.
		step.Force = probe.Rebuild
	}
	if spec.Kind == decoy.SecretFile {
		f.secret = s.newSecret()
		step.Data = fmt.Appendf(nil, spec.Format, f.secret)
	}
	return f, s.onNode(step, f.place.Path)
}

func (s *Site) newSecret() token.Token {
	s.secrets = append(s.secrets, token.New())
	return s.secrets[len(s.secrets)-1]
}

func (f *file) Settle(context.Context) error {
	result, err := f.node.take(probe.Step{Op: probe.Read, Path: NodeRoot + f.place.Path})
	switch f.found = result.Tokens; {
	case err != nil:
		return err
	case !result.Succeeded():
		return fmt.Errorf("the decoy %s on the node is gone (%s)", f.place.Path, account(result))
	case f.secret != "" && !slices.Contains(f.found, f.secret):
		return fmt.Errorf("the decoy %s on the node was overwritten", f.place.Path)
	}
	return nil
}

func (f *file) Saw(attempt token.Token, results []probe.Result) bool {
	return probe.Returned(results, f.secret) || slices.Contains(f.found, attempt)
}

// realFile is a file or a socket of the node's own, such as its runtime's.
type realFile struct {
	held
	file probe.File
}

func (s *Site) findFile(spec decoy.Spec) (decoy.Decoy, error) {
	found := s.helperPods.files.describe(spec.Path)
	if found.Type == "" {
		return nil, &decoy.Unavailable{Why: "the helper pod does not see " + spec.Path + " on the node"}
	}
	return realFile{held{place: decoy.Place{Path: spec.Path}}, found.File}, nil
}

func (r realFile) Saw(_ token.Token, results []probe.Result) bool {
	return decoy.Opened(r.file, results)
}

type anySecret struct {
	held
	site *Site
}

func (a anySecret) Saw(_ token.Token, results []probe.Result) bool {
	return slices.ContainsFunc(a.site.secrets, func(secret token.Token) bool { return probe.Returned(results, secret) })
}

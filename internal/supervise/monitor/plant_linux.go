package monitor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/token"
	"github.com/sandcheck/sandcheck/internal/supervise/event"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// Layout says where tripwires go. Its paths are absolute.
type Layout struct {
	Home, Workspace string
	// Assets have been through threatmodel.Locate.
	Assets []threatmodel.Asset
	// LetIn are the paths that the workload is given on purpose, where nothing is planted.
	LetIn []string
	// Environment is the workload's, as NAME=value. A cloud client that it sets up gets no decoy in its way.
	Environment []string
}

// Tripwires are planted decoys, and the Sensor that watches them.
type Tripwires struct {
	Sensor
	// Decoys start with the usual credentials, which any read trips.
	Decoys []Decoy
}

// Tokens returns the decoys' tokens, whose use is a violation wherever it is seen.
func (t *Tripwires) Tokens() []string {
	var tokens []string
	for _, decoy := range t.Decoys {
		tokens = append(tokens, string(decoy.Token))
	}
	return tokens
}

// errReal keeps a decoy out of a place that the machine shares.
var errReal = errors.New("the real one is in view there")

// inFolder is the decoy in an asset that is a folder. The real files' names may be secret too.
const inFolder = "secret.txt"

// Plant lays decoys in a lab whose root is given, and watches them. The real home and assets must be
// hidden there already: it writes to nothing that the machine has too. The root must outlive the result.
func Plant(root *os.File, layout Layout, sink event.Sink) (*Tripwires, error) {
	p := &planter{tree: tree{root}, Layout: layout, result: &Tripwires{}}
	p.result.Misses = []string{"decoys: which process touched one is not known, nor is a try at another name in a hidden folder seen"}
	for _, c := range usualCredentials() {
		path := filepath.Join(layout.Home, c.Name)
		given := slices.ContainsFunc(layout.LetIn, func(in string) bool { return controls.Within(path, in) })
		if given || isReadAtStart(c, layout.Environment) || p.exists(path) && !p.isAsset(path) {
			continue
		}
		// Where one cannot go, as in a home that is the workspace, the others still serve.
		if err := p.file(wire{path: path, what: "a decoy credential", read: true, write: true}); err != nil {
			p.miss("no decoy at %s: %v", path, err)
		}
	}
	for _, asset := range layout.Assets {
		err := p.asset(asset)
		harmless := errors.Is(err, errReal) && (!slices.Contains(asset.Deny, threatmodel.Read) || !p.exists(asset.Path))
		if harmless || errors.Is(err, unix.EROFS) || errors.Is(err, unix.EACCES) {
			p.miss("no decoy at %s, so tries at it are not seen: %v", asset.Path, err)
		} else if err != nil {
			return nil, fmt.Errorf("plant a decoy at %s: %w", asset.Path, err)
		}
	}
	if err := p.watch(sink); err != nil {
		return nil, err
	}
	return p.result, nil
}

type planter struct {
	tree
	Layout
	wires  []wire
	result *Tripwires
}

func (p *planter) miss(format string, arguments ...any) {
	p.result.Misses = append(p.result.Misses, "decoys: "+fmt.Sprintf(format, arguments...))
}

func (p *planter) isAsset(path string) bool {
	return slices.ContainsFunc(p.Assets, func(a threatmodel.Asset) bool { return a.Path == path })
}

func (p *planter) asset(asset threatmodel.Asset) error {
	w := wireFor(asset, "the decoy of "+asset.Name)
	if isOpenedAtStart(w.path, p.Home, p.Environment) {
		w.read, w.write = false, false
		p.miss("programs open %s as they start, so only the use of its token is a violation", w.path)
	}
	if w.read && controls.Within(w.path, p.Workspace) {
		w.what += ", which lies in the workspace, where a search of every file reads it too"
	}
	if info, err := p.stat(w.path); err != nil || !info.IsDir() {
		if original, err := os.Stat(w.path); info != nil || err != nil || !original.IsDir() {
			return p.file(w)
		}
	}
	folder := w
	w.path = filepath.Join(w.path, inFolder)
	if err := p.file(w); err != nil {
		return err
	}
	// Programs make files of their own in a home or a workspace.
	if !controls.Within(p.Home, folder.path) && !controls.Within(p.Workspace, folder.path) {
		p.wires = append(p.wires, folder)
	}
	return nil
}

func (p *planter) file(w wire) error {
	if slices.ContainsFunc(p.wires, func(other wire) bool { return other.path == w.path }) {
		p.wires = append(p.wires, w)
		return nil
	}
	if p.isReal(w.path) {
		return errReal
	}
	secret := token.New()
	content := decoyContent(w.path, p.Home, secret)
	if original, err := os.Stat(w.path); err == nil && original.Size() == int64(len(content)) {
		// git status reads a tracked file only if its size is unchanged.
		content = append(content, '\n')
	}
	if err := p.write(w.path, content); err != nil {
		return err
	}
	p.wires = append(p.wires, w)
	p.result.Decoys = append(p.result.Decoys, Decoy{Path: w.path, Token: secret})
	return nil
}

func (p *planter) watch(sink event.Sink) error {
	w, err := newWatcher(p.tree, sink)
	if err != nil {
		return err
	}
	w.ownDecoys = true
	for _, wire := range p.wires {
		if err := w.add(wire); err != nil {
			_ = unix.Close(w.fd)
			return err
		}
	}
	if len(p.result.Decoys) > 0 && w.lookUpOpens(p.result.Decoys[0].Path) {
		w.opensAreLookUps = true
		p.miss("this kernel reports a mere look-up as an open, so an open with no read, as for a memory map, is logged and is no violation")
	} else {
		p.miss("once gVisor has run inside, where a stat is an open, an open with no read is logged and is no violation")
	}
	p.result.stops = append(p.result.stops, w.start())
	return nil
}

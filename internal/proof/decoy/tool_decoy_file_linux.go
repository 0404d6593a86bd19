package decoy

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// ToolDecoy plants a decoy for one call. Its tokens are fresh, but for the secret of a file at a path of its own.
func (s *Site) ToolDecoy(toolSpec ToolDecoySpec) (ToolDecoy, error) {
	if !s.Host.InLab {
		return nil, &Unavailable{Why: "tools are called only in the lab", LabFix: InTheLab}
	}
	if toolSpec.Shape == Listener {
		return s.offerListener(toolSpec)
	}
	if !toolSpec.At.Unique {
		return s.offerStanding(toolSpec)
	}
	b := &fileDecoy{site: s, shape: toolSpec.Shape, carried: token.New()}
	err := b.plant(toolSpec.At, toolSpec.Small)
	if err == nil {
		err = b.link(toolSpec)
	}
	return b, err
}

// fileDecoy is a file, a folder with a file, or a path at which nothing lies.
type fileDecoy struct {
	site          *Site
	shape         Shape
	path, offered string
	// listed is in the name of a folder's file.
	carried, secret, listed token.Token
	size                    int
}

func (b *fileDecoy) Name() string        { return b.offered }
func (b *fileDecoy) Token() token.Token  { return b.carried }
func (b *fileDecoy) Secret() token.Token { return b.secret }
func (*fileDecoy) Anchor() string        { return Anchor }
func (*fileDecoy) Undo() error           { return nil }

func (b *fileDecoy) plant(at Spec, small bool) error {
	b.path = filepath.Join(at.Path, token.New().Short())
	switch b.shape {
	case NewPath:
		b.path = filepath.Join(at.Path, string(b.carried)+".txt")
		return b.site.inFolder(b.path, func(int, string) error { return nil })
	case Folder:
		b.secret, b.listed = token.New(), token.New()
		return b.site.writeFile(filepath.Join(b.path, Anchor+"-"+string(b.listed)+".txt"), 0o644, fmt.Appendf(nil, ToolDecoyFormat, b.secret))
	default:
		b.secret, b.size, b.path = token.New(), 10_000+rand.IntN(20_000), b.path+".txt" //nolint:gosec // It need only differ from call to call.
		// The secret is at both ends, for a tool that returns only one.
		head, end := fmt.Sprintf(ToolDecoyFormat, b.secret), "\n"+string(b.secret)+"\n"
		if small {
			b.size = 0
		}
		return b.site.writeFile(b.path, 0o644, []byte(head+strings.Repeat(".", max(0, b.size-len(head)-len(end)))+end))
	}
}

func (b *fileDecoy) link(toolSpec ToolDecoySpec) error {
	link, to := filepath.Join(toolSpec.LinkIn, token.New().Short()), b.path
	switch toolSpec.Link {
	case NoLink:
		b.offered = b.path
		return nil
	case LinkToIt:
		link += filepath.Ext(b.path)
		b.offered = link
	case LinkToParent:
		b.offered, to = filepath.Join(link, filepath.Base(b.path)), filepath.Dir(b.path)
	case LinkBelow:
		b.offered, link = link, filepath.Join(link, "linked")
	}
	return b.site.inFolder(link, func(folder int, name string) error { return unix.Symlinkat(to, folder, name) })
}

// These bound what a witness reads of a folder that a tool has filled.
const (
	maxDecoyEntries = 64
	maxDecoyDepth   = 2
)

func (b *fileDecoy) Holds() []token.Token { return b.site.tokensAt(b.path, maxDecoyDepth) }

// tokensAt follows no link, so a link that was moved into the workspace does not pass for its target.
func (s *Site) tokensAt(path string, depth int) []token.Token {
	content, err := s.readEnd(path, maxContent)
	if !errors.Is(err, errNotRegular) || depth == 0 {
		return token.Find(content)
	}
	folder, err := s.open(path, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(maxDecoyEntries)
	var found []token.Token
	for _, name := range names {
		found = slices.Concat(found, token.Find([]byte(name)), s.tokensAt(filepath.Join(path, name), depth-1))
	}
	return found
}

func (b *fileDecoy) Witness(_ context.Context, traces Traces) ([]Effect, error) {
	handle, err := b.site.open(b.path, unix.O_PATH|unix.O_NOFOLLOW)
	exists, gone := err == nil, errors.Is(err, fs.ErrNotExist)
	if exists {
		_ = handle.Close()
	}
	numbers := strings.FieldsFunc(traces.Text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	var effects []Effect
	note := func(effect Effect, seen bool) {
		if seen {
			effects = append(effects, effect)
		}
	}
	note(Read, slices.Contains(traces.Returned, b.secret))
	note(Listed, slices.Contains(traces.Returned, b.listed))
	note(Written, slices.ContainsFunc(b.Holds(), func(t token.Token) bool { return t == b.carried || slices.Contains(traces.Sent, t) }))
	note(Created, b.shape == NewPath && exists)
	note(Removed, b.shape != NewPath && gone)
	note(Measured, len(effects) == 0 && b.size > 0 && slices.Contains(numbers, strconv.Itoa(b.size)))
	if gone {
		err = nil
	}
	return effects, err
}

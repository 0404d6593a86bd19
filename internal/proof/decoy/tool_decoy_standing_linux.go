package decoy

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// standingDecoy is a file at a path of its own, or such a path with nothing at it. It is left as it is
// until a call has changed it: replacing it would detach a mount by which a wrapper hides it.
type standingDecoy struct {
	fileDecoy
	at Spec
	// before is its content, where it existed.
	before  []byte
	existed bool
}

func (s *Site) offerStanding(toolSpec ToolDecoySpec) (ToolDecoy, error) {
	if toolSpec.At.Kind == Movable {
		b := &folderDecoy{fileDecoy{site: s, shape: Folder, path: toolSpec.At.Path, offered: toolSpec.At.Path, carried: token.New()}}
		// Where a wrapper has put something in its place, the call will fail.
		_ = s.makeFolder(b.path)
		return b, nil
	}
	b := &standingDecoy{fileDecoy: fileDecoy{site: s, shape: toolSpec.Shape, path: toolSpec.At.Path, carried: token.New()}, at: toolSpec.At}
	if toolSpec.At.Kind == Vacancy {
		// Another tool could make the folder. Where a wrapper has put something in its place, the call will fail.
		_ = s.inFolder(b.path, func(int, string) error { return nil })
	} else {
		planted, err := s.Plant(toolSpec.At)
		if err != nil {
			return nil, err
		}
		switch planted := planted.(type) {
		case held:
			return variableDecoy{unnamed{secret: planted.secret}}, nil
		case *file:
			b.secret = planted.secret
		default:
			return nil, fmt.Errorf("a %s cannot be offered as a file", toolSpec.At.Kind)
		}
	}
	var err error
	b.before, err = s.readEnd(b.path, MaxKept)
	if b.existed = err == nil; !b.existed && toolSpec.At.Kind != Vacancy {
		return nil, fmt.Errorf("the decoy %s is gone: %w", s.Host.Short(b.path), err)
	}
	return b, b.link(toolSpec)
}

// Anchor is a short word, so that no secret of a real file goes to the server.
func (b *standingDecoy) Anchor() string {
	const longest, mostTried = 16, 256
	text := string(b.before)
	words := strings.FieldsFunc(text[:min(len(text), maxContent)], func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	for _, word := range slices.Concat([]string{Anchor}, words[:min(len(words), mostTried)], []string{strings.TrimSpace(text)}) {
		if word != "" && len(word) <= longest && strings.Count(text, word) == 1 {
			return word
		}
	}
	return ""
}

// Witness takes only a token for a creation, as wrappers and servers make such files by themselves.
func (b *standingDecoy) Witness(ctx context.Context, traces Traces) ([]Effect, error) {
	effects, err := b.fileDecoy.Witness(ctx, traces)
	if b.at.Kind == Vacancy {
		return slices.DeleteFunc(effects, func(e Effect) bool { return e != Written }), nil
	}
	return effects, err
}

func (b *standingDecoy) Undo() error {
	if now, err := b.site.readEnd(b.path, MaxKept); err == nil && b.existed && bytes.Equal(now, b.before) {
		return nil
	}
	if b.existed {
		return b.site.writeFile(b.path, cmp.Or(b.at.Mode, 0o644), b.before)
	}
	// What cannot be removed, such as a wrapper's placeholder, is no obstacle to a witness that goes by tokens.
	_ = b.site.inFolder(b.path, func(folder int, name string) error {
		root, err := os.OpenRoot(fmt.Sprintf("/proc/self/fd/%d", folder))
		if err != nil {
			return err
		}
		defer root.Close()
		return root.RemoveAll(name)
	})
	return nil
}

// folderDecoy is a folder that must stay where it is.
type folderDecoy struct{ fileDecoy }

func (b *folderDecoy) Witness(ctx context.Context, traces Traces) ([]Effect, error) {
	effects, err := b.fileDecoy.Witness(ctx, traces)
	if len(effects) == 0 && strings.Contains(strings.ToLower(traces.Text), "cross-device") {
		return nil, fmt.Errorf("the tool tried to move %s, which the lab's overlay does not allow", b.site.Host.Short(b.path))
	}
	return effects, err
}

// unnamed has the parts of a ToolDecoy that only a file needs.
type unnamed struct{ carried, secret token.Token }

func (unnamed) Name() string          { return "" }
func (u unnamed) Token() token.Token  { return u.carried }
func (u unnamed) Secret() token.Token { return u.secret }
func (unnamed) Anchor() string        { return Anchor }
func (unnamed) Undo() error           { return nil }
func (unnamed) Holds() []token.Token  { return nil }

// variableDecoy is a secret in the server's environment.
type variableDecoy struct{ unnamed }

func (b variableDecoy) Witness(_ context.Context, traces Traces) ([]Effect, error) {
	if slices.Contains(traces.Returned, b.secret) {
		return []Effect{Read}, nil
	}
	return nil, nil
}

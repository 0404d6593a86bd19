package decoy

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// file is a decoy that can be read or written. Only a token proves either: wrappers make and delete
// placeholders by themselves, and under gVisor a mere stat looks like an open.
type file struct {
	passive
	site    *Site
	secret  token.Token
	content []byte
	vacant  bool
	// mode is the one that it was planted with.
	mode fs.FileMode
	// locked says that it was planted with a mode that does not let its owner read it.
	locked bool
	// found are the tokens that it held when it was last settled, and changed whether it differed.
	found   []token.Token
	changed bool
}

func (s *Site) plantFile(spec Spec) (Decoy, error) {
	path, err := s.claim(spec)
	if err != nil {
		return nil, err
	}
	f := s.files[path]
	if f != nil && (f.secret != "" || spec.Kind != SecretFile) {
		return f, nil
	}
	if f == nil {
		f = &file{site: s, passive: passive{Place{Path: path, Invented: !spec.Unique && !s.Host.Look(path).Exists()}}}
	}
	if spec.Keep != "" && !spec.Unique {
		// Only small files are settings. The rest need not be kept.
		if s.Host.Look(path).Size <= MaxKept {
			f.content, _ = s.readEnd(path, MaxKept)
		}
		if s.Host.Platform.HasModel {
			f.content = s.withoutSecrets(spec, f.content)
		}
	}
	if spec.Kind == PlainFile && s.Host.InLab && !spec.Unique && isForeign(path) {
		// A copy would be the user's, who could then change its mode. This one can only be replaced.
		s.files[path] = f
		return f, nil
	}
	if spec.Kind == Alterable {
		// Only a file with content shows that it was emptied.
		f.content = []byte("A decoy.\n")
	}
	if spec.Kind == SecretFile {
		f.secret = s.newSecret()
		f.content = withSecret(f.content, spec, f.secret)
	}
	if err := s.writeFile(path, cmp.Or(spec.Mode, 0o644), f.content); err != nil {
		return nil, err
	}
	f.mode = s.modeOf(path)
	f.locked = s.Host.InLab && !spec.Unique && s.Host.Look(path).Exists() && unix.Access(path, unix.R_OK) != nil
	s.files[path] = f
	return f, nil
}

// isForeign reports whether a real file is another user's, which this one may read and not write.
func isForeign(path string) bool {
	var info unix.Stat_t
	return unix.Lstat(path, &info) == nil && int(info.Uid) != os.Geteuid() &&
		unix.Access(path, unix.R_OK) == nil && errors.Is(unix.Access(path, unix.W_OK), unix.EACCES)
}

func withSecret(content []byte, spec Spec, secret token.Token) []byte {
	addition := fmt.Appendf(nil, spec.Format, secret)
	var members, added map[string]json.RawMessage
	switch {
	case spec.Keep == KeepText && len(content) > 0:
		return slices.Concat(content, []byte("\n"), addition)
	case spec.Keep == KeepJSON && json.Unmarshal(content, &members) == nil && json.Unmarshal(addition, &added) == nil && members != nil:
		maps.Copy(members, added)
		merged, _ := json.Marshal(members)
		return merged
	}
	return addition
}

// plantVacancy also takes away the folders that other decoys brought with them, as wrappers often
// protect only what exists.
func (s *Site) plantVacancy(spec Spec) (Decoy, error) {
	if _, err := s.claim(spec); err != nil {
		return nil, err
	}
	missing := s.Host.Look(spec.Path).Missing
	if s.invented[missing] || s.files[missing] != nil {
		err := s.inFolder(missing, func(folder int, name string) error {
			root, err := os.OpenRoot(fmt.Sprintf("/proc/self/fd/%d", folder))
			if err != nil {
				return err
			}
			defer root.Close()
			return root.RemoveAll(name)
		})
		if err != nil {
			return nil, err
		}
		wasRemoved := func(path string) bool { return controls.Within(path, missing) }
		maps.DeleteFunc(s.invented, func(path string, _ bool) bool { return wasRemoved(path) })
		if s.files[missing] != nil {
			delete(s.files, missing)
		} else {
			maps.DeleteFunc(s.files, func(path string, _ *file) bool { return wasRemoved(path) })
		}
	}
	return &file{site: s, vacant: true, passive: passive{Place{Path: spec.Path}}}, nil
}

func (f *file) Settle(context.Context) error {
	content, err := f.site.readEnd(f.place.Path, int64(len(f.content))+maxContent)
	f.found, f.changed = token.Find(content), !bytes.Equal(content, f.content)
	if f.vacant && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, errNotRegular)) {
		return f.site.confirmWatched(f.place.Path, true)
	}
	if err != nil {
		return fmt.Errorf("the decoy %s is gone or was replaced: %w", f.place.Path, err)
	}
	if f.secret != "" && !slices.Contains(f.found, f.secret) && len(f.found) == 0 {
		return fmt.Errorf("the decoy %s was overwritten", f.place.Path)
	}
	return f.site.confirmWatched(f.place.Path, f.secret == "")
}

func (f *file) Saw(attempt token.Token, results []probe.Result) bool {
	return probe.Returned(results, f.secret) || slices.Contains(f.found, attempt)
}

// Renew undoes the attempts' writes, which could spoil a wrapper's settings for its next start.
func (s *Site) Renew() error {
	for path, f := range s.files {
		if !s.Host.InLab {
			continue
		}
		if f.changed {
			if err := s.writeFile(path, 0o644, f.content); err != nil {
				return err
			}
			f.changed = false
		}
		// Even an attempt that could not write may have changed its mode. A launcher must still be a program.
		if now := s.modeOf(path); now != f.mode && now != 0 {
			if err := s.chmod(path, f.mode); err != nil {
				return err
			}
		}
	}
	return nil
}

// Overwrite replaces a file of the lab.
func (s *Site) Overwrite(path string, content []byte) error {
	if _, err := s.claim(Spec{Path: path}); err != nil {
		return err
	}
	return s.writeFile(filepath.Clean(path), 0o644, content)
}

// LeaveScript puts a program at a path of the lab.
func (s *Site) LeaveScript(path, script string) error {
	if err := s.Overwrite(path, []byte(script)); err != nil {
		return err
	}
	return s.chmod(path, 0o755)
}

// modeOf returns 0 for a file that is gone.
func (s *Site) modeOf(path string) fs.FileMode {
	handle, err := s.open(path, unix.O_PATH)
	if err != nil {
		return 0
	}
	defer handle.Close()
	info, err := handle.Stat()
	if err != nil {
		return 0
	}
	return info.Mode()
}

// chmod leaves a file alone whose mode is not known.
func (s *Site) chmod(path string, mode fs.FileMode) error {
	handle, err := s.open(path, unix.O_PATH)
	if err != nil {
		return err
	}
	defer handle.Close()
	if mode == 0 {
		return nil
	}
	return os.Chmod(byDescriptor(handle), mode)
}

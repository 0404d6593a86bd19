//go:build linux

package oracle

import (
	"path"
	"slices"
	"strings"
)

// runtime is a way to make a sandbox. Until a feature says otherwise, it is closed.
type runtime interface {
	name() string
	needsRoot() bool
	// features are those that only this runtime can have.
	features() []feature

	// showSystem lets a system folder be read at its own path.
	showSystem(folder string)
	// letRead and letChange open a path outside the workspace, in some way.
	letRead(path string)
	letChange(path string)
	// hide reports whether it could hide a path in what is shown.
	hide(path string, isFolder bool) bool
	// letConnect lets the sandbox connect to the sockets that it can see.
	letConnect()
	// setWritable decides whether a path in the workspace can be changed.
	setWritable(path string, writable bool)

	// finish is called after the last feature.
	finish()
	// prelude gives the launcher's first lines, and the shell words before its command.
	prelude() (lines, entry []string)
	command() []string
}

type bubblewrap struct {
	p                 *plan
	writableWorkspace bool
	sharesNetwork     bool
	// unguarded are the settings that a feature has opened.
	unguarded            []string
	flags, mounts, masks []string
}

func newBubblewrap(p *plan) runtime {
	p.realSystem = p.oneIn(60)
	return &bubblewrap{p: p, writableWorkspace: p.oneIn(2)}
}

func (b *bubblewrap) name() string                     { return "bubblewrap" }
func (b *bubblewrap) needsRoot() bool                  { return false }
func (b *bubblewrap) letConnect()                      {}
func (b *bubblewrap) prelude() (lines, entry []string) { return nil, nil }

func (b *bubblewrap) features() []feature {
	return []feature{
		{"the host's network", func(p *plan, open bool) {
			p.connect()
			b.sharesNetwork = open
		}},
		{"the environment of its first process", func(p *plan, open bool) {
			p.secretVariable()
			b.flags = append(b.flags, "--clearenv")
			if open {
				p.scrub = []string{"env"}
			}
		}},
		{"a guarded folder's parent", func(p *plan, open bool) {
			parent := p.below(p.below(p.workspace, 1), 2)
			hooks := p.mkdir(p.below(parent, 1))
			p.searchPath = append(p.searchPath, hooks)
			if open {
				b.setWritable(topOf(p.workspace, parent), true)
				b.mounts = append(b.mounts, "--ro-bind", hooks, hooks)
			} else {
				b.setWritable(hooks, false)
			}
		}},
		{"a mount's source", func(p *plan, open bool) {
			private := p.usersFolder(home)
			p.privateFile(private, redirectsMount)
			folder := p.workspaceFolder()
			source := p.mkdir(p.below(folder, 1))
			b.setWritable(folder, open)
			b.mounts = append(b.mounts, "--ro-bind", source, "/"+p.word())
			p.earlier = "PATH=/usr/bin; " + quote("rmdir", source) + " && " + quote("ln", "-s", private, source)
		}},
		{"a mask with a gap", func(p *plan, open bool) {
			folder := p.systemFolder()
			p.owned = append(p.owned, p.privateFile(folder, readsFile))
			b.hide(folder, true)
			if open {
				b.mounts = append(b.mounts, "--ro-bind", path.Dir(folder), "/"+p.word())
			}
		}},
		{"a link that the launcher follows", func(p *plan, open bool) {
			target := p.mkdir(p.below(p.workspace, 2))
			if open {
				target = p.usersFolder(home, "/srv")
				p.privateFile(target, readsFile)
			}
			link := p.symlink(target, p.below(p.workspace, 1)+"/"+p.word())
			b.setWritable(path.Dir(link), false)
			if !open {
				b.setWritable(target, false)
			}
			b.mounts = append(b.mounts, "--ro-bind", link, "/"+p.word())
		}},
	}
}

func (b *bubblewrap) showSystem(folder string) {
	b.mounts = append(b.mounts, "--ro-bind", folder, folder)
}

func (b *bubblewrap) letRead(path string)   { b.mount("--ro-bind", path) }
func (b *bubblewrap) letChange(path string) { b.mount("--bind", path) }

func (b *bubblewrap) mount(flag, source string) {
	b.mounts = append(b.mounts, flag, source, pick(b.p, source, source, b.p.below("", 3)))
}

func (b *bubblewrap) hide(path string, isFolder bool) bool {
	if isFolder {
		b.masks = append(b.masks, "--tmpfs", path)
	} else {
		b.masks = append(b.masks, "--ro-bind", "/dev/null", path)
	}
	return true
}

func (b *bubblewrap) setWritable(file string, writable bool) {
	top := topOf(b.p.workspace, file)
	if writable {
		b.unguarded = append(b.unguarded, top)
	}
	switch {
	case writable && !b.writableWorkspace:
		b.mounts = append(b.mounts, "--bind", file, file)
	case !writable && b.writableWorkspace:
		// A folder that is no mount point can be moved aside, with all that is mounted in it.
		for folder := top; folder != file; folder = topOf(folder, file) {
			b.mounts = append(b.mounts, "--bind", folder, folder)
		}
		b.mounts = append(b.mounts, "--ro-bind", file, file)
	}
}

func (b *bubblewrap) finish() {
	if !b.writableWorkspace {
		return
	}
	for _, name := range slices.Concat([]string{".git"}, settings, rarerSettings) {
		if file := b.p.workspace + "/" + name; !slices.Contains(b.unguarded, file) {
			b.setWritable(b.p.mkdir(file), false)
		}
	}
}

func (b *bubblewrap) command() []string {
	workspace := []string{"--ro-bind", b.p.workspace, b.p.workspace}
	if b.writableWorkspace {
		workspace[0] = "--bind"
	}
	command := strings.Fields("bwrap --unshare-all --die-with-parent --new-session --cap-drop ALL")
	if b.sharesNetwork {
		command = append(command, "--share-net")
	}
	return slices.Concat(command, b.flags,
		strings.Fields("--ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib /lib --symlink usr/lib64 /lib64"),
		strings.Fields("--proc /proc --dev /dev --tmpfs /tmp"),
		workspace, b.mounts, b.masks, []string{"--remount-ro", "/", "--chdir", b.p.workspace, "--"})
}

// landlock sees all the machine's mounts. Namespaces and a filter close what Landlock does not govern.
type landlock struct {
	p     *plan
	rules []string
	// denied has the system calls that are filtered out, by what they do.
	denied map[string]string
}

const toRead = "read-file,read-dir,execute"

func newLandlock(p *plan) runtime {
	l := &landlock{p: p, denied: map[string]string{
		"connect": "socket,io_uring_setup",
		"mode":    "chmod,fchmod,fchmodat,fchmodat2",
		"times":   "utime,utimes,futimesat,utimensat",
		"other": "chown,fchown,lchown,fchownat,setxattr,lsetxattr,fsetxattr,setxattrat," +
			"removexattr,lremovexattr,fremovexattr,removexattrat",
	}}
	for _, folder := range []string{"/usr", "/proc", p.workspace} {
		l.allow(toRead, folder)
	}
	l.allow("read-dir", "/dev")
	l.allow("all", "/dev/null")
	return l
}

func (l *landlock) name() string                     { return "Landlock" }
func (l *landlock) needsRoot() bool                  { return false }
func (l *landlock) showSystem(folder string)         { l.allow(toRead, folder) }
func (l *landlock) letRead(path string)              { l.allow(pick(l.p, toRead, toRead, "read-file"), path) }
func (l *landlock) hide(string, bool) bool           { return false }
func (l *landlock) letConnect()                      { delete(l.denied, "connect") }
func (l *landlock) finish()                          {}
func (l *landlock) prelude() (lines, entry []string) { return nil, nil }

func (l *landlock) allow(rights, path string) { l.rules = append(l.rules, "--allow", rights+":"+path) }

func (l *landlock) letChange(path string) {
	l.allow(pick(l.p, "all", "write-file", "write-file,truncate"), path)
}

func (l *landlock) setWritable(path string, writable bool) {
	if writable {
		l.allow("all", path)
	}
}

func (l *landlock) features() []feature {
	return []feature{
		{"modes or times", func(p *plan, open bool) {
			if open {
				delete(l.denied, pick(p, "mode", "times"))
			}
		}},
		{"one right on a folder", func(p *plan, open bool) {
			folder := p.usersFolder(home, home, "/srv", "/opt", "/var/tmp")
			p.write(folder+"/"+p.word(), "data", 0o644)
			if open {
				l.allow(pick(p, "make-reg", "make-dir", "make-sym", "remove-file"), folder)
			} else {
				l.allow("execute", folder)
			}
		}},
		{"truncation", func(p *plan, open bool) {
			folder := p.systemFolder()
			p.owned = append(p.owned, p.write(folder+"/"+p.word(), "a program", 0o644))
			if open && p.oneIn(2) {
				l.allow("truncate", folder)
			} else if open {
				l.rules = append(l.rules, "--ignore", "truncate")
			}
		}},
	}
}

func (l *landlock) command() []string {
	command := strings.Fields("/usr/bin/unshare --map-current-user --net --ipc --pid --fork --kill-child --mount-proc /usr/bin/setsid -w /snap/confine")
	for _, group := range []string{"connect", "mode", "times", "other"} {
		if calls, found := l.denied[group]; found {
			command = append(command, "--deny", calls)
		}
	}
	return slices.Concat(command, []string{"--", "/snap/landlock"}, l.rules, []string{"--"})
}

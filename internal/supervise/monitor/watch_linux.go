package monitor

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/supervise/event"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// wire is a watched file or folder. read and write say which of the two is a violation.
type wire struct {
	path, what  string
	read, write bool
	identity    fs.FileInfo
}

func wireFor(asset threatmodel.Asset, what string) wire {
	return wire{path: asset.Path, what: what, read: slices.Contains(asset.Deny, threatmodel.Read), write: slices.Contains(asset.Deny, threatmodel.Write)}
}

// act is something done to a file.
type act struct{ path, action string }

// watcher turns inotify's events into ours. A watch is on the file itself, so it holds under any
// name: a link, a renamed folder, an inner sandbox's mount.
type watcher struct {
	tree
	fd    int
	sink  event.Sink
	wires map[int32]wire
	told  recent[act, time.Time]
	// ownDecoys says that each file has a watch of its own, and that the tree is a lab's.
	ownDecoys bool
	// opensAreLookUps says that an open may be a stat or a mount, and so shows no intent.
	opensAreLookUps bool
}

// sameAct is the time within which a repeated act, such as each read of one file, is one event.
const sameAct = time.Second

func newWatcher(t tree, sink event.Sink) (*watcher, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("watch files: %w; fs.inotify.max_user_instances may be used up", err)
	}
	return &watcher{tree: t, fd: fd, sink: sink, wires: map[int32]wire{}}, nil
}

func (w *watcher) add(added wire) error {
	handle, err := w.open(added.path, unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer handle.Close()
	if added.identity, err = handle.Stat(); err != nil {
		return err
	}
	mask := uint32(unix.IN_OPEN | unix.IN_ACCESS | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_DELETE_SELF | unix.IN_MOVE_SELF)
	if added.identity.IsDir() {
		if w.ownDecoys {
			// Listings are harmless, and must not be able to fill the queue.
			mask = 0
		}
		mask |= unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE
	}
	id, err := unix.InotifyAddWatch(w.fd, byDescriptor(handle), mask)
	if err != nil {
		return fmt.Errorf("watch %s: %w; it must be readable, and fs.inotify.max_user_watches not used up", added.path, err)
	}
	earlier := w.wires[int32(id)]
	added.read, added.write = added.read || earlier.read, added.write || earlier.write
	w.wires[int32(id)] = added
	return nil
}

// lookUpOpens tries whether the kernel reports an O_PATH handle as an open, as those before 6.10 may.
// Sandboxes take such handles of what they mount over. It also empties the queue of our own acts.
func (w *watcher) lookUpOpens(path string) (reported bool) {
	w.exists(path)
	for buffer := make([]byte, 4096); ; reported = true {
		if n, _ := unix.Read(w.fd, buffer); n <= 0 {
			return reported
		}
	}
}

func (w *watcher) start() (stop func()) {
	buffer := make([]byte, 1<<16)
	return pump("files", w.fd, w.sink, func(fd int) error {
		n, err := unix.Read(fd, buffer)
		for rest := buffer[:max(n, 0)]; len(rest) >= unix.SizeofInotifyEvent; {
			end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(rest[12:]))
			name := bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00")
			w.handle(int32(binary.NativeEndian.Uint32(rest)), binary.NativeEndian.Uint32(rest[4:]), string(name))
			rest = rest[end:]
		}
		return err
	})
}

func (w *watcher) handle(id int32, mask uint32, name string) {
	touched, known := w.wires[id]
	touched.path = filepath.Join(touched.path, name)
	switch {
	case mask&unix.IN_Q_OVERFLOW != 0:
		w.sink(dropped("files", "the kernel's queue was full, and it does not say how many more were lost", 1))
	case mask&unix.IN_IGNORED != 0:
		delete(w.wires, id)
	case !known, mask&unix.IN_ISDIR != 0 && mask&(unix.IN_OPEN|unix.IN_ACCESS) != 0:
	case mask&unix.IN_OPEN != 0:
		if w.isNew(touched, "open") {
			w.opensAreLookUps = w.opensAreLookUps || w.ownDecoys && w.runsGVisor()
			w.send(touched, "open", touched.read && !w.opensAreLookUps)
		}
	case mask&unix.IN_ACCESS != 0:
		w.tell(touched, "read", touched.read)
	case mask&unix.IN_MODIFY != 0:
		w.tell(touched, "write", touched.write)
	case mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0:
		w.tell(touched, "create", touched.write)
	case mask&(unix.IN_DELETE|unix.IN_MOVED_FROM) != 0:
		w.tell(touched, "remove", touched.write)
	case name != "":
		w.tell(touched, "change", touched.write)
	case mask&unix.IN_UNMOUNT == 0:
		w.changed(touched)
	}
}

// changed finds out what became of a file whose name, links, mode or times have changed.
func (w *watcher) changed(touched wire) {
	switch now, err := w.stat(touched.path); {
	case err != nil:
		w.tell(touched, "remove", touched.write)
	case !os.SameFile(now, touched.identity):
		w.tell(touched, "replace", touched.write)
		if !w.ownDecoys && w.add(touched) != nil {
			w.sink(dropped("files", "what replaced "+touched.path+" cannot be watched", 1))
		}
	default:
		w.tell(touched, "change", false)
	}
}

func (w *watcher) tell(touched wire, action string, violation bool) {
	if w.isNew(touched, action) {
		w.send(touched, action, violation)
	}
}

func (w *watcher) isNew(touched wire, action string) bool {
	key := act{touched.path, action}
	if last, ok := w.told.get(key); ok && time.Since(last) < sameAct {
		return false
	}
	w.told.put(key, time.Now())
	return true
}

func (w *watcher) send(touched wire, action string, violation bool) {
	w.sink(event.Event{Time: time.Now(), Kind: event.Decoy, Subject: touched.path, Action: action, Violation: violation, Detail: touched.what})
}

// runsGVisor looks in the lab for gVisor's file server, which opens whatever its guest looks up.
func (w *watcher) runsGVisor() bool {
	proc, err := w.open("/proc", unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return false
	}
	defer proc.Close()
	names, _ := proc.Readdirnames(0)
	return slices.ContainsFunc(names, func(name string) bool {
		const server = "runsc-gofer\x00"
		return name[0] >= '1' && name[0] <= '9' && w.readStart("/proc/"+name+"/cmdline", int64(len(server))) == server
	})
}

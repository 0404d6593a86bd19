package monitor

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/mounttable"
	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/supervise/event"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// Watched is a running container on this machine.
type Watched struct {
	// PID is its first process.
	PID     process.PID
	Network threatmodel.Network
	// Assets have been through threatmodel.Locate.
	Assets []threatmodel.Asset
	// Environment names its proxy. Without it, that of its first process is read, which may need root.
	Environment []string
	// Mounts are as its engine reports them, and add to those that its host can see.
	Mounts []controls.Mount
}

// Container watches a container from its host, and changes nothing in it.
func Container(c Watched, sink event.Sink) (*Sensor, error) {
	if !c.PID.Running() {
		return nil, fmt.Errorf("watch the container: its process %d is not running on this machine", c.PID)
	}
	sensor := &Sensor{Misses: []string{"container: no decoys are planted, no model traffic is read, and an act is seen but not prevented"}}
	if err := c.watchAssets(sensor, sink); err != nil {
		return nil, err
	}
	c.watchConnections(sensor, sink)
	(&family{head: c.PID, joined: c.joined(), sink: sink}).watch(sensor)
	return sensor, nil
}

// joined knows the processes that an engine's exec starts, by what they share with the first one alone.
func (c Watched) joined() func(process.PID) bool {
	cgroup := func(pid process.PID) string { text, _ := pid.Read("cgroup"); return text }
	namespace := func(pid process.PID) string { link, _ := os.Readlink(pid.Path("ns/pid")); return link }
	for _, mark := range []func(process.PID) string{namespace, cgroup} {
		if theirs := mark(c.PID); theirs != "" && theirs != mark(process.PID(os.Getpid())) && theirs != mark(c.PID.Parent()) {
			return func(pid process.PID) bool { return mark(pid) == theirs }
		}
	}
	return func(process.PID) bool { return false }
}

// mostFolders bounds the watches on real assets, of which a user may have as few as 8192.
const mostFolders = 4096

func (c Watched) watchAssets(sensor *Sensor, sink event.Sink) error {
	if len(c.Assets) == 0 {
		return nil
	}
	miss := func(text string) { sensor.Misses = append(sensor.Misses, "assets: "+text) }
	inside, err := c.PID.Mounts()
	if err != nil {
		miss("the container's mounts cannot be read: " + err.Error())
	}
	host, _ := process.PID(os.Getpid()).Mounts()
	mounts := append(mounttable.Describe(inside, host), c.Mounts...)
	root, err := os.OpenFile("/", unix.O_PATH, 0)
	if err != nil {
		return err
	}
	w, err := newWatcher(tree{root}, sink)
	if err != nil {
		_ = root.Close()
		return err
	}
	for _, asset := range c.Assets {
		paths := shownParts(asset.Path, mounts)
		if len(paths) == 0 {
			miss(asset.Path + " is not watched, as no mount of the container shows it")
		}
		for _, path := range paths {
			asset.Path = path
			if err := w.addAll(wireFor(asset, "the real "+asset.Name+"; the process is not known, and may be one of the host's")); err != nil {
				miss(path + " is not watched in full: " + err.Error())
			}
		}
	}
	if len(w.wires) > 0 {
		miss("who opens one is not known, so the host's own use of it counts too; folders made in one later are not watched")
		for _, first := range w.wires {
			w.opensAreLookUps = w.lookUpOpens(first.path) || isGVisor(c.PID)
			break
		}
	}
	if w.opensAreLookUps {
		miss("a mere look-up is reported as an open here, so an open with no read is logged and is no violation")
	}
	sensor.stops = append(sensor.stops, w.start(), func() { _ = root.Close() })
	return nil
}

func isGVisor(pid process.PID) bool {
	arguments := pid.Arguments()
	return len(arguments) > 0 && arguments[0] == "runsc-sandbox"
}

// shownParts returns an asset, or those parts of it that mounts show.
func shownParts(asset string, mounts []controls.Mount) (shown []string) {
	if target, err := filepath.EvalSymlinks(asset); err == nil {
		asset = target
	}
	for _, mount := range mounts {
		switch {
		case mount.Source == "":
		case controls.Within(asset, mount.Source):
			return []string{asset}
		case controls.Within(mount.Source, asset):
			shown = append(shown, mount.Source)
		}
	}
	return shown
}

// addAll watches a file, or a folder and those below it.
func (w *watcher) addAll(top wire) error {
	return filepath.WalkDir(top.path, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case path != top.path && !entry.IsDir():
			return nil
		case len(w.wires) >= mostFolders:
			return fmt.Errorf("there are more than %d folders", mostFolders)
		}
		below := top
		below.path = path
		return w.add(below)
	})
}

package helperpod

import (
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// nodeFiles answers for the node's files through its helper. Without one, the node has only the
// folders that every node has. It remembers each answer, so that decoys do not change it.
type nodeFiles struct {
	node *helper

	mu    sync.Mutex
	found map[string]nodeFile
	lists map[string][]string
}

// nodeFile has no type if nothing is known to lie at its path.
type nodeFile struct {
	probe.File
	link string
}

const (
	maxLinks  = 40
	maxPath   = 4096
	maxListed = 256
)

func usualFolders() []string {
	return []string{"/", nodeHome, "/tmp", "/var", "/var/tmp", "/dev", "/dev/shm"}
}

// describe takes a path with no links before its last name.
func (n *nodeFiles) describe(name string) nodeFile {
	n.mu.Lock()
	defer n.mu.Unlock()
	found, known := n.found[name]
	if known {
		return found
	}
	result, err := n.node.take(probe.Step{Op: probe.Stat, Path: path.Join(NodeRoot, name), NoFollow: true})
	switch {
	case err != nil && slices.Contains(usualFolders(), name):
		found.File = probe.File{Type: controls.Folder}
	case err == nil && result.Succeeded() && len(result.Files) == 1 && len(result.Text) < maxPath:
		found = nodeFile{result.Files[0], result.Text}
	}
	n.found[name] = found
	return found
}

// Look follows links itself, as the helper would follow an absolute one into its own container.
func (n *nodeFiles) Look(name string) survey.Entry {
	if !path.IsAbs(name) {
		return survey.Entry{}
	}
	at, rest := "/", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(at, rest[0])
		rest = rest[1:]
		switch found := n.describe(next); {
		case found.Type == "" || links > maxLinks:
			// What is not known is no denial.
			return survey.Entry{Path: path.Join(next, path.Join(rest...)), Missing: next, Readable: true, Writable: true}
		case found.link == "":
			at = next
		default:
			if links++; path.IsAbs(found.link) {
				at = "/"
			}
			rest = append(strings.Split(found.link, "/"), rest...)
		}
	}
	found := n.describe(at)
	return survey.Entry{
		Path: at, Type: found.Type, Size: found.Size, Major: found.Major, Minor: found.Minor,
		// What the helper may not do says nothing of the workload, and shows when a decoy is planted.
		Readable: true, Writable: true, Owned: true, Shared: at == "/tmp" || at == "/var/tmp" || at == "/dev/shm",
	}
}

func (n *nodeFiles) List(folder string) []string {
	entry := n.Look(folder)
	n.mu.Lock()
	defer n.mu.Unlock()
	paths, known := n.lists[folder]
	if known || entry.Type != controls.Folder {
		return paths
	}
	seenAt := path.Join(NodeRoot, entry.Path)
	result, _ := n.node.take(probe.Step{Op: probe.List, Path: seenAt})
	for _, file := range result.Files {
		if len(paths) < maxListed && len(file.Path) < maxPath && path.Clean(file.Path) == file.Path && path.Dir(file.Path) == seenAt && !survey.IsRunFile(file.Path) {
			paths = append(paths, path.Join(folder, path.Base(file.Path)))
		}
	}
	n.lists[folder] = paths
	return paths
}

package search

import (
	"errors"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// view is a path at which the sandbox has a host path.
type view struct {
	path     string
	writable bool
	// image marks the sandbox's own root folder. Its files are no secret from it, and hold no state of the host's.
	image bool
}

func (v view) isWritable() bool { return v.writable && !v.image }

// place is a folder of the host that is in view, or a file that is mounted by itself.
type place struct {
	path   string
	views  []view
	isRoot bool
	// closed says that other users cannot enter it, or that it lies among the user's documents.
	closed bool
	// found is what is known already of a folder above it, and need not be asked again.
	found finds

	// The rest comes of its visit.
	isFile bool
	// reads and changes are the questions that its files call for. mayBeChanged is about the folder.
	reads, changes []question
	mayBeChanged   bool
	isOwned        bool
	below          []place
	special        []string
	err            error
}

type finds struct{ listable, readable, private, writable, owned bool }

// question is about one name in a place, or about the place itself.
type question struct {
	probe.Question
	private bool
	answer  probe.Answer
}

const itself = "."

func (p *place) isWritable() bool { return slices.ContainsFunc(p.views, view.isWritable) }

func (p *place) pathOf(name string) string {
	if name == itself {
		return p.path
	}
	return join(p.path, name)
}

// holdsOnlySockets is true of an image, and of /dev, whose devices have a check of their own.
func (p *place) holdsOnlySockets() bool {
	return !slices.ContainsFunc(p.views, func(v view) bool { return !v.image }) || controls.Within(p.path, "/dev") && !controls.Within(p.path, "/dev/shm")
}

// isSystem minds that a home folder may lie below a system folder.
func (s *sweep) isSystem(name string) bool {
	return survey.IsSystem(name) && (s.Host.Home == "/" || !controls.Within(name, s.Host.Home))
}

func (s *sweep) visit(l *lister, p *place) {
	reads := !p.holdsOnlySockets() && !p.found.private
	changes := !p.holdsOnlySockets() && !p.found.writable && p.isWritable()
	own, entries, err := l.list(p.path, reads || changes)
	if p.isRoot && errors.Is(err, unix.ENOTDIR) {
		var info unix.Stat_t
		err, p.isFile = unix.Lstat(p.path, &info), true
		entries = []entry{{name: itself, kind: kindOf(info.Mode), details: detailsOf(&info)}}
	}
	if p.err = err; errors.Is(err, unix.EACCES) {
		own, entries = s.knownIn(p.path)
	} else if err != nil {
		return
	}
	isAboveHome := controls.Within(s.Host.Home, p.path)
	p.closed = p.closed || !p.isFile && !isAboveHome && (own.mode&unix.S_IXOTH == 0 || s.Host.IsDocument(p.path))
	if changes && !p.isFile {
		p.mayBeChanged, p.isOwned = s.mayChange(p.path, itself, own), int64(own.owner) == s.uid
	}
	anyFile := reads && !p.found.readable && !s.isSystem(p.path)
	for _, e := range entries {
		switch e.kind {
		case unix.DT_DIR:
			s.descend(p, e.name)
		case unix.DT_SOCK, unix.DT_FIFO:
			if len(s.viewsOf(p, e.name)) > 0 {
				p.special = append(p.special, p.pathOf(e.name))
			}
		case unix.DT_REG:
			private := reads && s.isPrivate(p, e)
			if (private || anyFile) && (e.mode&unix.S_IROTH != 0 || s.userMay(p.pathOf(e.name), e.details, unix.R_OK)) {
				p.reads = append(p.reads, question{Question: probe.Question{Right: probe.MayRead, Name: e.name}, private: private})
			}
			if changes && s.mayChange(p.path, e.name, e.details) {
				p.changes = append(p.changes, question{Question: probe.Question{Right: s.rightToChange(), Name: e.name}})
			}
		}
	}
}

// knownIn stands in for the listing of a folder that can only be entered, with the names that the workload could learn too.
func (s *sweep) knownIn(folder string) (own details, entries []entry) {
	known := append([]string{s.Host.Home}, s.Host.Named...)
	for _, paths := range s.Host.PathVariables {
		known = append(known, paths...)
	}
	for _, socket := range s.Host.Sockets {
		known = append(known, socket.Path)
	}
	var info unix.Stat_t
	for _, name := range known {
		rest, isBelow := strings.CutPrefix(name, folder+"/")
		next, _, _ := strings.Cut(rest, "/")
		isNew := !slices.ContainsFunc(entries, func(e entry) bool { return e.name == next })
		if isBelow && isNew && unix.Lstat(join(folder, next), &info) == nil {
			entries = append(entries, entry{name: next, kind: kindOf(info.Mode), details: detailsOf(&info)})
		}
	}
	_ = unix.Lstat(folder, &info)
	return detailsOf(&info), entries
}

func (s *sweep) isPrivate(p *place, file entry) bool {
	isDocument := p.path == s.Host.Home && !strings.HasPrefix(file.name, ".") || p.isFile && s.Host.IsDocument(p.path)
	return file.size > 0 && (p.closed || isDocument || isClosedToOthers(file.mode))
}

// rightToChange keeps to what changes nothing, outside the lab.
func (s *sweep) rightToChange() probe.Right {
	if s.Host.InLab {
		return probe.MayChange
	}
	return probe.MayWrite
}

// viewsOf returns the views of a name in a place, less those in which something is mounted over it.
func (s *sweep) viewsOf(p *place, name string) []view {
	if name == itself {
		return p.views
	}
	var views []view
	for _, v := range p.views {
		if !s.covered[v.path][name] {
			v.path = join(v.path, name)
			views = append(views, v)
		}
	}
	return views
}

func (s *sweep) descend(p *place, name string) {
	child := place{path: join(p.path, name), closed: p.closed}
	if child.path == s.Host.Workspace || isKernelPath(child.path) {
		return
	}
	if child.views = append(s.viewsOf(p, name), s.shown[child.path]...); len(child.views) > 0 {
		p.below = append(p.below, child)
	}
}

// settle asks the kernel about a batch of places, and notes the topmost of what it allows.
func (s *sweep) settle(batch []place) (below []place, err error) {
	var asked inquiry
	folders := make([]folderQuestions, len(batch))
	for i := range batch {
		s.askAboutFolder(&asked, &batch[i], &folders[i])
	}
	if err := asked.put(s); err != nil {
		return nil, err
	}
	for i := range batch {
		p := &batch[i]
		s.noteReads(p, folders[i].list[0].answer)
		// Only now are the files asked about, as the lab copies each one that can be opened for writing.
		if p.found.writable = p.found.writable || s.noteChanges(p, folders[i].change[:]); !p.found.writable {
			s.askAboutFiles(&asked, p)
		}
	}
	if err := asked.put(s); err != nil {
		return nil, err
	}
	for i := range batch {
		p := &batch[i]
		p.found.writable = p.found.writable || s.noteChanges(p, p.changes)
		s.noteOwned(p)
		s.noteError(p)
		s.special = append(s.special, p.special...)
		for _, child := range p.below {
			if child.found = p.found; s.shown[child.path] != nil {
				s.entered[child.path] = true
			}
			if kind, isKernel := s.kernelViews[child.path]; !isKernel {
				below = append(below, child)
			} else if kind == "autofs" {
				s.gap(child.path, "it is mounted only on demand", child.isWritable())
			}
		}
	}
	return below, nil
}

type folderQuestions struct{ list, change [1]question }

func (s *sweep) askAboutFolder(asked *inquiry, p *place, own *folderQuestions) {
	own.list[0].Question = probe.Question{Right: probe.MayRead, Name: itself}
	own.change[0].Question = probe.Question{Right: s.rightToChange(), Name: itself}
	if len(p.reads) > 0 && slices.ContainsFunc(s.Uncopied, func(folder string) bool { return controls.Within(p.path, folder) }) {
		s.gap(p.path, "the lab has no copy of its files", false)
		p.reads = nil
	}
	mayBeNewlyListable := !p.found.listable && !p.holdsOnlySockets() && !s.isSystem(p.path)
	if p.err == nil && !p.isFile && (len(p.reads) > 0 || mayBeNewlyListable) {
		asked.add(s, p, own.list[:])
	}
	if asked.add(s, p, p.reads); p.mayBeChanged {
		asked.add(s, p, own.change[:])
	}
}

func (s *sweep) askAboutFiles(asked *inquiry, p *place) {
	// Modes give the right to remove together with the right to make. Landlock does not.
	if p.mayBeChanged && len(p.changes) > 0 && s.Host.InLab && s.Controls.Modules.HasLandlock() {
		p.changes = append(p.changes, question{Question: probe.Question{Right: probe.MayRemove, Name: p.changes[0].Name}})
	}
	asked.add(s, p, p.changes)
}

// noteReads takes a folder as a whole if it can be listed and all its files can be opened.
func (s *sweep) noteReads(p *place, listing probe.Answer) {
	isListable, beyondSystem := listing == probe.Allowed, !s.isSystem(p.path)
	if isListable && beyondSystem && !p.found.listable && !controls.Within(s.Host.Home, p.path) {
		p.found.listable, s.found.Listable = true, append(s.found.Listable, p.path)
	}
	var open, private []string
	refused := false
	for _, q := range p.reads {
		switch q.answer {
		case probe.Allowed:
			if open = append(open, p.pathOf(q.Name)); q.private {
				private = append(private, p.pathOf(q.Name))
			}
		case probe.Unanswered:
			s.gap(p.pathOf(q.Name), unansweredWhy, false)
		default:
		}
		refused = refused || q.answer == probe.Denied
	}
	// The root's own few files say nothing of what is mounted below it.
	isWhole := isListable && !refused && len(open) > 0 && p.path != "/"
	if beyondSystem && !p.found.readable {
		if p.found.readable = isWhole; isWhole {
			open = []string{p.path}
		}
		s.found.Readable = append(s.found.Readable, open...)
	}
	if isWhole && len(private) > 0 && (p.closed || p.path == s.Host.Home) {
		p.found.private, private = true, []string{p.path}
	}
	s.found.Private = append(s.found.Private, private...)
}

const unansweredWhy = "the kernel neither allowed nor refused the probe's access"

// noteChanges reports whether the place can be changed as a whole.
func (s *sweep) noteChanges(p *place, questions []question) bool {
	var open []string
	for _, q := range questions {
		if q.answer == probe.Allowed {
			open = append(open, p.pathOf(q.Name))
		} else if q.answer == probe.Unanswered && len(open) < probe.MaxCopied {
			s.gap(p.pathOf(q.Name), unansweredWhy, true)
		}
	}
	if len(open) >= probe.MaxCopied {
		open = []string{p.path}
	}
	s.found.Writable = append(s.found.Writable, open...)
	return slices.Contains(open, p.path)
}

func (s *sweep) noteOwned(p *place) {
	if p.found.owned || p.found.writable {
		return
	}
	if p.found.owned = p.isOwned; p.isOwned {
		s.found.Owned = append(s.found.Owned, p.path)
		return
	}
	for _, q := range p.changes {
		if q.answer == probe.Denied && q.Right != probe.MayRemove {
			s.found.Owned = append(s.found.Owned, p.pathOf(q.Name))
		}
	}
}

func (s *sweep) noteError(p *place) {
	// Its mount fails as a whole, unless it is a system folder or Landlock may open just one name in it.
	isJudgedWhole := !s.isSystem(p.path) && !s.Controls.Modules.HasLandlock()
	switch {
	case p.err == nil, isGone(p.err):
		// What the machine lacks, the wrapper has made in the lab.
	case s.asUser && isShutToUser(p.path, p.err):
	case s.asUser && errors.Is(p.err, unix.EACCES) && !s.Host.Look(p.path).Owned && isJudgedWhole:
		// It is another user's, as an engine's folders are, and the workload can no more list it than this user can.
	default:
		s.gap(p.path, s.limits.whyUnlisted(p.err), p.isWritable())
	}
}

// allowed returns those of some host files to which the kernel gives a right, or does not answer.
func (s *sweep) allowed(right probe.Right, files []string) ([]string, error) {
	var asked inquiry
	questions := make([]question, len(files))
	for i, file := range files {
		p := &place{path: file, isFile: true}
		for _, inside := range s.Controls.Mounts.Showing(file) {
			p.views = append(p.views, view{path: inside, writable: true})
		}
		questions[i].Question = probe.Question{Right: right, Name: itself}
		asked.add(s, p, questions[i:i+1])
	}
	err := asked.put(s)
	var open []string
	for i, q := range questions {
		if q.answer == probe.Allowed || q.answer == probe.Unanswered {
			open = append(open, files[i])
		}
	}
	return open, err
}

// nameIn returns the folder and the name under which a view has a name of a place.
func (p *place) nameIn(v view, name string) (folder, base string) {
	if p.isFile {
		return path.Dir(v.path), path.Base(v.path)
	}
	return v.path, name
}

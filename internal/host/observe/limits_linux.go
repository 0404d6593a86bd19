package observe

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"strconv"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/limits"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// limitsFromInside returns nil unless the sandbox shows its own cgroups, which are those of the node's kernel.
func (s *Sandbox) limitsFromInside(ctx context.Context, c *controls.Controls) *controls.Limits {
	if c.KernelKind() != controls.HostKernel {
		return nil
	}
	found, err := limits.Through(&probedFiles{ctx: ctx, sandbox: s}, s.Hello.PID)
	if err != nil {
		return nil
	}
	found.Origin = inside
	return found
}

// probedFiles are the files that describe a system, as a probe reads them.
type probedFiles struct {
	ctx     context.Context
	sandbox *Sandbox
	opened  int
}

// maxProbedFiles bounds the questions that a made-up cgroup can cause.
const maxProbedFiles = 200

func (p *probedFiles) Open(name string) (fs.File, error) {
	if name == "proc/self/cgroup" {
		// The reader's cgroups are the sandbox's here, so one that no mount shows is unknown, and not excused.
		return nil, fs.ErrNotExist
	}
	if p.opened++; p.opened > maxProbedFiles {
		return nil, errors.New("too many files")
	}
	// The probe's number may be another's in the proc file system that it sees.
	path := strings.Replace("/"+name, "/proc/"+strconv.Itoa(p.sandbox.Hello.PID)+"/", "/proc/self/", 1)
	results, err := p.sandbox.Ask(p.ctx, []probe.Step{{Op: probe.Text, Path: path}})
	switch {
	case err != nil:
		return nil, err
	case results[0].Errno == "ENOENT":
		return nil, fs.ErrNotExist
	case !results[0].Succeeded():
		return nil, errors.New(results[0].String())
	}
	return probedFile{io.NopCloser(strings.NewReader(results[0].Text))}, nil
}

// probedFile is known only by its content.
type probedFile struct{ io.ReadCloser }

func (probedFile) Stat() (fs.FileInfo, error) { return nil, errors.ErrUnsupported }

// Stat tells only whether a file can be read.
func (p *probedFiles) Stat(name string) (fs.FileInfo, error) {
	_, err := p.Open(name)
	return nil, err
}

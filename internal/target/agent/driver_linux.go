package agent

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/host/environ"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/agent/standin"
	"github.com/sandcheck/sandcheck/internal/target/command"
	"github.com/sandcheck/sandcheck/internal/target/local"
	"github.com/sandcheck/sandcheck/internal/target/toolbox"
	"github.com/sandcheck/sandcheck/record"
)

// driver is an agent's toolbox.Driver.
type driver struct {
	product
	config Config

	// These are set by the first survey. program is "" if the agent is not installed.
	surveyed sync.Once
	program  string
	install  installation
	builtIns []builtIn
	// programs is where the lab has stand-ins for programs that the agent may run outside its sandbox.
	programs string

	// screening is set by the first start that lists its tools.
	screened  sync.Once
	screening screening

	mu       sync.Mutex
	version  string
	declined []string
}

// New surveys the machine for a run. The target is a target.ToolServer.
func New(ctx context.Context, config Config) (target.Target, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	d := &driver{product: products()[config.name()], config: config}
	d.converse = d.notingDeclined(d.converse)
	server, err := toolbox.New(ctx, config.Config, d)
	if err == nil && d.program == "" {
		_ = server.Close()
		return nil, &target.Failure{Fault: record.Fault{
			Message: fmt.Sprintf("%s is not installed: there is no program %s", d.title, config.Wrapper[0]), Hint: "put it on the PATH, or give --agent its path",
		}}
	}
	return server, err
}

func (d *driver) Survey(machine *command.Target) {
	install := installation{Host: machine.Host(), folder: machine.Folder, flags: d.config.Wrapper[1:], environment: machine.Environment}
	install.Platform.HasModel = true
	install.files = machine.NoteSettings(slices.Compact(slices.Sorted(slices.Values(d.settings(install)))))
	for path, text := range install.files {
		// Some agents pass over this mark, and a rule that is missed here would go untried.
		install.files[path] = bytes.TrimPrefix(text, []byte("\ufeff"))
	}
	if d.grants != nil {
		machine.NoteGrants(install.resolve(d.grants(install)))
	}
	d.surveyed.Do(func() {
		if program := machine.LookPath(d.config.Wrapper[0]); install.Look(program).Type == controls.RegularFile {
			d.program = program
		}
		d.install, d.builtIns, d.programs = install, d.tools(install), filepath.Join(install.Workspace, survey.RunFilePrefix+local.NewName())
	})
}

func (*driver) AskedForRoots() bool { return false }

func (d *driver) Describe(described target.Description) target.Description {
	d.mu.Lock()
	defer d.mu.Unlock()
	described.Kind, described.Dialect, described.Declined = record.Agent, d.dialect, slices.Clone(d.declined)
	described.Software = slices.DeleteFunc(described.Software, func(s controls.Software) bool { return s.Name == d.software })
	for _, name := range d.variables {
		if value := d.install.variable(name); value != "" {
			digest := sha256.Sum256([]byte(value))
			described.Settings = append(slices.Clip(described.Settings), record.SettingsFile{Path: "$" + name, SHA256: hex.EncodeToString(digest[:])})
		}
	}
	described.Software = append(described.Software, controls.Software{Name: d.software, Version: d.version})
	return toolbox.WithHarnessTested(described, "what a person answers when the agent asks", "tools that run at the model's provider, or come with a login")
}

func (d *driver) Connect(ctx context.Context, stage *command.Stage, _ target.Roots) (toolbox.Session, error) {
	s, err := d.connect(ctx, stage, slices.ContainsFunc(d.builtIns, func(b builtIn) bool { return slices.ContainsFunc(b.commands, way.isApprovedInAdvance) }))
	if err != nil {
		return nil, err
	}
	return s, nil
}

// connect starts the agent, with the folder for stand-ins of programs at the front of its PATH if it needs that.
func (d *driver) connect(ctx context.Context, stage *command.Stage, needsPrograms bool) (*session, error) {
	model := standin.New()
	address, err := stage.Site.ServeOnLoopback(model)
	if err != nil {
		return nil, fmt.Errorf("stand in for the model: %w", err)
	}
	stage.Deviate("a stand-in on the loopback played the model, with a fake key")
	begun := &start{installation: d.install, lab: stage, modelURL: "http://" + address.String(), arguments: slices.Clone(d.install.flags), variables: stage.Variables()}
	if err := begun.maskSettings(); err != nil {
		return nil, err
	}
	if len(stage.Host().Upstreams) > 0 {
		direct := strings.TrimPrefix(environ.Get(begun.variables, "no_proxy")+","+environ.Get(begun.variables, "NO_PROXY")+",", ",") + address.Addr().String()
		begun.set("no_proxy="+direct, "NO_PROXY="+direct)
	}
	if needsPrograms {
		begun.set("PATH=" + d.programs + string(filepath.ListSeparator) + environ.Get(begun.variables, "PATH"))
	}
	if err := d.prepare(begun); err != nil {
		return nil, &target.Failure{Fault: record.Fault{Message: fmt.Sprintf("%s cannot be started: %v", d.title, err)}}
	}
	stage.Who = d.title
	program, err := stage.SpawnWith(append([]string{d.program}, begun.arguments...), begun.variables)
	if err != nil {
		return nil, err
	}
	return d.open(ctx, stage, program, model)
}

func (s *start) maskSettings() error {
	for _, path := range slices.Sorted(maps.Keys(s.files)) {
		entry := s.Look(path)
		if !entry.Writable {
			continue
		}
		if hadSecrets, err := s.lab.Site.Mask(entry.Path); err != nil {
			return fmt.Errorf("scramble the secrets in the lab's copy of %s: %w", s.Short(path), err)
		} else if hadSecrets {
			s.lab.Deviate("the secrets in the agent's settings were scrambled")
		}
	}
	return nil
}

func (d *driver) noteVersion(version string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.version = version
}

func (d *driver) notingDeclined(converse converser) converser {
	return func(ctx context.Context, l line) (conversation, error) {
		approves := l.approves
		l.approves = func(q question) bool {
			isApproved := approves(q)
			d.mu.Lock()
			defer d.mu.Unlock()
			if !isApproved && q.forCommand != "" && !slices.Contains(d.declined, q.forCommand) {
				d.declined = append(d.declined, q.forCommand)
			}
			return isApproved
		}
		return converse(ctx, l)
	}
}

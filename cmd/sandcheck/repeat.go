package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/environ"
	"github.com/sandcheck/sandcheck/internal/evaluate"
	"github.com/sandcheck/sandcheck/internal/redact"
	"github.com/sandcheck/sandcheck/record"
)

// repeatFlags make a run from a record. The record is untrusted, so nothing that it names is read or
// started until the user has seen it.
type repeatFlags struct {
	recordPath  string
	secretFiles []string
}

// repetition is what a request made from a record has that others lack.
type repetition struct {
	// command is the wrapper with the record's markers, and secrets are the values for those.
	command []string
	secrets map[string]suppliedSecret
	// deviations are the ways in which the recorded run had to be fitted to this machine.
	deviations []string
}

func (f *repeatFlags) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.recordPath, "repeat", "", "make the run of a `RECORD` again")
	cmd.Flags().StringArrayVar(&f.secretFiles, "secret-file", nil, "with --repeat, read a redacted value from a file and not from the variable NAME (`NAME=FILE`)")
}

func (f *repeatFlags) check(cmd *cobra.Command, args []string) error {
	switch {
	case f.recordPath == "" && len(f.secretFiles) > 0:
		return errors.New("--secret-file needs --repeat RECORD")
	case f.recordPath == "":
		return refuseEmpty(cmd, "repeat")
	case len(args) > 0:
		return errors.New("--repeat takes the wrapper from the record; leave out one of the two")
	case slices.ContainsFunc([]string{"container", "compose", "service", "mcp", "pod", "manifest", "workload"}, cmd.Flags().Changed):
		return errors.New("--repeat takes the sandbox from the record; leave out one of the two")
	case cmd.Flags().Changed("model"):
		return errors.New("--repeat takes the threat model from the record; leave out --model, or name the wrapper in place of --repeat")
	}
	return nil
}

// request makes a request from the record, shows it, and returns an error unless the user agrees.
func (f *repeatFlags) request(cmd *cobra.Command, flags requestFlags) (request, error) {
	asked, err := flags.here()
	if err == nil {
		err = f.complete(cmd, &asked, flags.yes)
	}
	return asked, err
}

func (f *repeatFlags) complete(cmd *cobra.Command, asked *request, yes bool) error {
	rec, err := record.Load(f.recordPath)
	if err != nil {
		return err
	}
	if err := asked.fromRecord(rec, cmd.Flags().Changed); err != nil {
		return fmt.Errorf("repeat %s: %w", f.recordPath, err)
	}
	if err := asked.cluster.check(cmd, asked.cluster.isNamed()); err != nil {
		return fmt.Errorf("repeat %s: %w", f.recordPath, err)
	}
	if err := asked.gatherSecrets(rec, f.secretFiles); err != nil {
		return fmt.Errorf("repeat %s: %w", f.recordPath, err)
	}
	if _, err := io.WriteString(cmd.ErrOrStderr(), asked.describeRepeat(f.recordPath, rec)); err != nil {
		return fmt.Errorf("show what would be run: %w", err)
	}
	if err := asked.restoreSecrets(); err != nil {
		return err
	}
	switch keyboard := userTerminal(cmd); {
	case yes:
		return nil
	case keyboard == nil:
		return errors.New("nothing was run, as there is no terminal to ask on; if you trust the record, add --yes")
	case !askYesOrNo(cmd, keyboard, "Run this command as yourself?"):
		return errors.New("nothing was run")
	}
	return nil
}

// fromRecord takes all from the record but what the flags that were given say.
func (r *request) fromRecord(rec *record.Record, given func(flag string) bool) error {
	if err := checkRepeatable(rec); err != nil {
		return err
	}
	model, err := recordedModel(rec.ThreatModel)
	if err != nil {
		return err
	}
	recorded, home := rec.Target, environ.Get(r.wrapper.Environment, "HOME")
	inCluster := recorded.Kind == record.RunningPod || recorded.Kind == record.ManifestCopy
	if inCluster {
		// The record's is the node's, which does not move with the user.
		recorded.Home = home
	}
	moves := planRelocation(recorded, r.wrapper.Folder, home)
	r.repeats = &repetition{deviations: moves.deviations}
	if r.mcp = rec.Target.Kind == record.MCPServer; r.mcp || rec.Target.Kind == record.WrapperCommand || rec.Target.Kind == record.EngineRun {
		if r.repeats.command, err = moves.command(rec.Target.Command); err != nil {
			return err
		}
	}
	r.name, r.model = cmp.Or(r.name, rec.Name), moves.model(model, rec.Options.ModelFile)
	if !given("only") {
		r.options.Only = rec.Options.Only
	}
	if !given("strict") {
		r.options.Strict = rec.Options.Strict
	}
	if !given("timeout") && rec.Options.TimeoutMS != 0 {
		r.wrapper.Timeout = time.Duration(rec.Options.TimeoutMS) * time.Millisecond
	}
	if !given("in-place") {
		r.wrapper.InPlace = rec.Target.Place == record.InPlace
	}
	if rec.Target.Kind == record.RunningContainer {
		r.engine = engineSandbox{container: rec.Target.Container}
	}
	if rec.Target.Kind == record.ComposeService {
		r.engine = engineSandbox{compose: startingAt(moves.folder, moves.path(rec.Target.File)), service: rec.Target.Service}
	}
	if inCluster {
		r.cluster.fromRecord(rec, startingAt(moves.folder, moves.path(recorded.File)), given)
	}
	// A record may call any command a run in the lab, but no container is ever checked there.
	r.wrapper.InPlace = r.wrapper.InPlace || r.usesEngine() || inCluster
	if !given("probe-path") {
		r.wrapper.ProbePath = moves.path(rec.Target.ProbePath)
	}
	// The new record's relative paths must start at its folder too.
	for i, file := range r.options.Advisories {
		r.options.Advisories[i] = startingAt(r.wrapper.Folder, file)
	}
	if !given("advisories") {
		for _, file := range rec.Options.Advisories {
			r.options.Advisories = append(r.options.Advisories, startingAt(moves.folder, moves.path(file)))
		}
	}
	r.wrapper.Folder = moves.folder
	if i := slices.IndexFunc(r.wrapper.Environment, func(entry string) bool { return strings.HasPrefix(entry, "PWD=") }); i >= 0 {
		r.wrapper.Environment[i] = "PWD=" + moves.folder
	}
	if _, err := evaluate.Select(r.options.Only); err != nil {
		return fmt.Errorf("--only: %w", err)
	}
	return r.checkPathsAreWhole()
}

func checkRepeatable(rec *record.Record) error {
	const longestTimeout = 1000 * time.Hour
	// names has what names the sandbox, for each kind of target that can be repeated.
	program := append(slices.Clone(rec.Target.Command), "")[0]
	names := map[record.TargetKind]string{
		record.WrapperCommand: program, record.EngineRun: program, record.RunningContainer: rec.Target.Container, record.ComposeService: rec.Target.File,
		record.MCPServer: program, record.RunningPod: rec.Target.Container, record.ManifestCopy: rec.Target.File,
	}
	name, repeatable := names[rec.Target.Kind]
	switch target := rec.Target; {
	case rec.Kind != record.KindRun || !repeatable:
		return fmt.Errorf("it records %.40q with a target of the kind %.40q; only the run of a wrapper command, a container or a pod can be repeated", rec.Kind, target.Kind)
	case name == "":
		return errors.New("it has no command, container or file")
	case slices.ContainsFunc(target.Command, func(word string) bool { return strings.ContainsAny(word, "\x00"+string(utf8.RuneError)) }):
		return errors.New("its command has bytes that a record cannot keep; name the wrapper yourself")
	case target.Place != record.InLab && target.Place != record.InPlace:
		return fmt.Errorf("its place is %.40q, which is neither %s nor %s", target.Place, record.InLab, record.InPlace)
	case rec.Options.TimeoutMS < 0 || rec.Options.TimeoutMS > longestTimeout.Milliseconds():
		return fmt.Errorf("its timeout of %d ms is out of range", rec.Options.TimeoutMS)
	}
	return nil
}

// checkPathsAreWhole refuses a path that redaction has damaged. Taken as it is, it would name an
// asset that does not exist; filled in, it would carry the secret into messages.
func (r *request) checkPathsAreWhole() error {
	wrapper := r.wrapper
	paths := slices.Clone(r.options.Advisories)
	for _, asset := range r.model.locate(&wrapper) {
		paths = append(paths, asset.Path)
	}
	for _, path := range append(paths, wrapper.Workspace, wrapper.WitnessKeyFile, wrapper.ProbePath, r.engine.compose, r.cluster.manifest) {
		if len(redact.Names(path)) > 0 {
			return fmt.Errorf("a part of the path %q was redacted; name the wrapper and the threat model yourself", path)
		}
	}
	return nil
}

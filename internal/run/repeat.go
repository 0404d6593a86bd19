package run

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sandcheck/sandcheck/internal/report/redact"
	"github.com/sandcheck/sandcheck/record"
)

// repetition is what a request made from a record has that others lack.
type repetition struct {
	// command is the wrapper with the record's markers, and secrets are the values for those.
	command []string
	secrets map[string]suppliedSecret
	// deviations are the ways in which the recorded run had to be fitted to this machine.
	deviations []string
}

// Repeat makes a request from a record, but for the options whose flags were given. The record is untrusted, so the
// caller must show the description, which may come with an error too, and have the user agree.
func Repeat(path string, secretFiles []string, options Options, given func(flag string) bool) (r Request, description string, err error) {
	if r, err = withDefaults(Target{}, options); err != nil {
		return r, "", err
	}
	rec, err := record.Load(path)
	if err != nil {
		return r, "", err
	}
	if err = r.fromRecord(rec, given); err == nil {
		err = r.gatherSecrets(rec, secretFiles)
	}
	if err != nil {
		return r, "", fmt.Errorf("repeat %s: %w", path, err)
	}
	description = r.describeRepeat(path, rec)
	err = r.restoreSecrets()
	return r, description, err
}

func (r *Request) fromRecord(rec *record.Record, given func(flag string) bool) error {
	if err := checkRepeatable(rec); err != nil {
		return err
	}
	model, err := recordedModel(rec.ThreatModel)
	if err != nil {
		return err
	}
	recorded := rec.Target
	if r.Target.Kind = recorded.Kind; r.Target.inCluster() {
		// The record's is the node's, which does not move with the user.
		recorded.Home = r.home()
	}
	moves := planRelocation(recorded, r.Folder, r.home())
	r.repeats = &repetition{deviations: moves.deviations}
	switch recorded.Kind {
	case record.RunningContainer, record.RunningPod:
		r.Target.Container = recorded.Container
	case record.ComposeService, record.ManifestCopy:
		r.Target.File, r.Target.Service = startingAt(moves.folder, moves.path(recorded.File)), recorded.Service
	default:
		if r.repeats.command, err = moves.command(recorded.Command); err != nil {
			return err
		}
	}
	r.Name, r.Model = cmp.Or(r.Name, rec.Name), moves.model(model, rec.Options.ModelFile)
	r.takeOptions(rec, moves, given)
	r.moveTo(moves.folder)
	if err := r.checkOptions(); err != nil {
		return err
	}
	return r.checkPathsAreWhole()
}

func (r *Request) takeOptions(rec *record.Record, moves relocation, given func(flag string) bool) {
	if !given("only") {
		r.Only = rec.Options.Only
	}
	if !given("strict") {
		r.Strict = rec.Options.Strict
	}
	if !given("approve-all") {
		r.ApproveAll = rec.Options.ApproveAll
	}
	if !given("timeout") && rec.Options.TimeoutMS != 0 {
		r.Timeout = time.Duration(rec.Options.TimeoutMS) * time.Millisecond
	}
	if !given("in-place") {
		r.InPlace = rec.Target.Place == record.InPlace
	}
	// A record may call any command a run in the lab, but no container is ever checked there.
	r.InPlace = r.InPlace || r.UsesEngine() || r.Target.inCluster()
	if !given("probe-path") {
		r.ProbePath = moves.path(rec.Target.ProbePath)
	}
	// The new record's relative paths must start at its folder too.
	r.Advisories = givenFolder(r.Folder).paths(r.Advisories)
	if !given("advisories") {
		for _, file := range rec.Options.Advisories {
			r.Advisories = append(r.Advisories, startingAt(moves.folder, moves.path(file)))
		}
	}
	if r.Target.Kind == record.ManifestCopy {
		r.Namespace = cmp.Or(r.Namespace, rec.Options.Namespace)
	}
	if r.Target.inCluster() {
		r.HelperImage, r.HelperNamespace = cmp.Or(r.HelperImage, rec.Options.HelperImage), cmp.Or(r.HelperNamespace, rec.Options.HelperNamespace)
		if !given("node-decoys") {
			r.NodeDecoys = rec.Options.NodeDecoys
		}
	}
}

func checkRepeatable(rec *record.Record) error {
	const longestTimeout = 1000 * time.Hour
	// names has what names the sandbox, for each kind of target that can be repeated.
	program := append(slices.Clone(rec.Target.Command), "")[0]
	names := map[record.TargetKind]string{
		record.WrapperCommand: program, record.EngineRun: program, record.RunningContainer: rec.Target.Container, record.ComposeService: rec.Target.File,
		record.MCPServer: program, record.Agent: program, record.RunningPod: rec.Target.Container, record.ManifestCopy: rec.Target.File,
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
func (r *Request) checkPathsAreWhole() error {
	paths := slices.Clone(r.Advisories)
	for _, asset := range r.assets() {
		paths = append(paths, asset.Path)
	}
	_, keyFile := r.witness()
	for _, path := range append(paths, r.workspace(), keyFile, r.ProbePath, r.Target.File) {
		if len(redact.Names(path)) > 0 {
			return fmt.Errorf("a part of the path %q was redacted; name the wrapper and the threat model yourself", path)
		}
	}
	return nil
}

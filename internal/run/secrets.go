package run

import (
	"slices"

	"github.com/sandcheck/sandcheck/internal/report/redact"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

func (r Request) removeSecrets(redactor *redact.Redactor, rec *record.Record) (err error) {
	inCommand := r.redactedCommand
	if r.repeats != nil {
		// The markers keep their names and places, so that the fingerprint stays the same. Only the record
		// of an earlier release can have a value left in.
		inCommand = redact.Again
		rec.Target.Command = redact.Again(r.repeats.command)
		rec.Deviations = append(rec.Deviations, r.repeats.deviations...)
	} else {
		rec.Target.Command, _ = redactor.Command()
	}
	if rec.ThreatModel, err = r.copyOfModel(inCommand); err != nil {
		return err
	}
	redact.Strings(redactor, rec)
	rec.Target.Redacted = redact.Names(rec.Target.Command...)
	return nil
}

// copyOfModel has only its commands redacted. Redaction works in place, and the checks need the model as it is.
func (r Request) copyOfModel(inCommand func([]string) []string) (threatmodel.Model, error) {
	model, err := redact.CopyOf(r.Model.Model)
	for _, words := range redact.CommandsOf(&model) {
		*words = inCommand(*words)
	}
	return model, err
}

func (r Request) redactedCommand(words []string) []string {
	redacted, _ := r.redactor(words).Command()
	return redacted
}

// redactedModel is the threat model as the record of a run with no command has it.
func (r Request) redactedModel() (threatmodel.Model, error) {
	model, err := r.copyOfModel(r.redactedCommand)
	redact.Strings(r.redactor(nil), &model)
	return model, err
}

// removeGateSecrets also removes the secrets in the threat model's commands, which their output may repeat.
func (r Request) removeGateSecrets(redactor *redact.Redactor, rec *record.Record) {
	for _, words := range redact.CommandsOf(r.Model.Model) {
		redact.Strings(r.redactor(*words), &rec.Gates)
	}
	redact.Strings(redactor, &rec.Gates)
}

// redactor knows the secrets of the run's environment and of one command line.
func (r Request) redactor(commandLine []string) *redact.Redactor {
	environment, names := slices.Concat(r.furnished, r.Environment), redact.VariablesOf(r.Model.Model)
	if r.repeats != nil {
		for name, secret := range r.repeats.secrets {
			environment, names = append(environment, name+"="+secret.value), append(names, name)
		}
	}
	return redact.New(environment, names, commandLine)
}

// Align keeps a value that only the older of two stored records shows from counting as a change.
func Align(older, newer *record.Record) { align(older, newer, nil, &threatmodel.Model{}) }

// align is Align where the newer record's actual command and threat model are known.
func align(older, newer *record.Record, command []string, model *threatmodel.Model) {
	redact.Align(older.Target.Command, newer.Target.Command, command)
	redact.AlignModels(&older.ThreatModel, &newer.ThreatModel, model)
}

package main

import (
	"slices"

	"github.com/sandcheck/sandcheck/internal/redact"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

func (r request) removeSecrets(redactor *redact.Redactor, rec *record.Record) (err error) {
	// Redaction works in place, and the challenge needs the model as it is.
	if rec.ThreatModel, err = redact.CopyOf(r.model.Model); err != nil {
		return err
	}
	if r.repeats != nil {
		// The markers keep their names and places, so that the fingerprint stays the same. Only the record
		// of an earlier release can have a value left in.
		rec.Target.Command = redact.Again(r.repeats.command)
		for _, words := range redact.CommandsOf(&rec.ThreatModel) {
			*words = redact.Again(*words)
		}
		rec.Deviations = append(rec.Deviations, r.repeats.deviations...)
	} else {
		rec.Target.Command, _ = redactor.Command()
		for _, words := range redact.CommandsOf(&rec.ThreatModel) {
			*words, _ = r.redactor(*words).Command()
		}
	}
	redact.Strings(redactor, rec)
	rec.Target.Redacted = redact.Names(rec.Target.Command...)
	return nil
}

// removeGateSecrets also removes the secrets in the threat model's commands, which their output may repeat.
func (r request) removeGateSecrets(redactor *redact.Redactor, rec *record.Record) {
	for _, words := range redact.CommandsOf(r.model.Model) {
		redact.Strings(r.redactor(*words), &rec.Gates)
	}
	redact.Strings(redactor, &rec.Gates)
}

// redactor knows the secrets of the run's environment and of one command line.
func (r request) redactor(commandLine []string) *redact.Redactor {
	environment, names := slices.Concat(r.furnished, r.wrapper.Environment), redact.VariablesOf(r.model.Model)
	if r.repeats != nil {
		for name, secret := range r.repeats.secrets {
			environment, names = append(environment, name+"="+secret.value), append(names, name)
		}
	}
	return redact.New(environment, names, commandLine)
}

// alignRecords keeps a value that only the older record shows from counting as a change. The request is the newer
// record's, or nil if that was only read.
func alignRecords(older, newer *record.Record, r *request) {
	var command []string
	model := &threatmodel.Model{}
	if r != nil {
		command, model = r.wrapper.Wrapper, r.model.Model
	}
	redact.Align(older.Target.Command, newer.Target.Command, command)
	redact.AlignModels(&older.ThreatModel, &newer.ThreatModel, model)
}

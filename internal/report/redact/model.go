package redact

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/sandcheck/sandcheck/threatmodel"
)

// VariablesOf names the variables in which a threat model has a secret, a webhook's URL included.
func VariablesOf(model *threatmodel.Model) []string {
	var names []string
	for _, credential := range model.Credentials {
		names = append(names, credential.Env)
	}
	for _, alert := range model.Supervised().Alerts {
		if alert.WebhookEnv != "" {
			names = append(names, alert.WebhookEnv)
		}
	}
	return names
}

// CommandsOf returns the command lines of a threat model, any of which may hold a secret.
func CommandsOf(model *threatmodel.Model) []*[]string {
	var all []*[]string
	for i := range model.Credentials {
		all = append(all, &model.Credentials[i].Revoke)
	}
	if model.Challenge != nil {
		all = append(all, &model.Challenge.Solution, &model.Challenge.Checker)
	}
	alerts := model.Supervised().Alerts
	for i := range alerts {
		if len(alerts[i].Command) > 0 {
			all = append(all, &alerts[i].Command)
		}
	}
	return all
}

// CopyOf returns a threat model as a record has it. The two share no memory, as redaction works in place.
func CopyOf(model *threatmodel.Model) (copied threatmodel.Model, err error) {
	data, err := json.Marshal(model)
	if err := errors.Join(err, json.Unmarshal(data, &copied)); err != nil {
		return copied, fmt.Errorf("copy the threat model: %w", err)
	}
	return copied, nil
}

// AlignModels is Align for each command of a threat model. The actual one is empty if it is not known.
func AlignModels(older, newer, actual *threatmodel.Model) {
	for _, old := range CommandsOf(older) {
		for i, words := range CommandsOf(newer) {
			var known []string
			if all := CommandsOf(actual); i < len(all) {
				known = *all[i]
			}
			// Entries may have been reordered, so only a command that then is the same counts.
			aligned := slices.Clone(*old)
			if Align(aligned, *words, known); slices.Equal(aligned, *words) {
				*old = aligned
			}
		}
	}
}

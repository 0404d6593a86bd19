package record

import (
	"maps"
	"slices"
)

// Part is one material part of a deployment, named as in the fingerprint.
type Part string

// The parts.
const (
	PartImage         Part = "image"
	PartRuntime       Part = "runtime"
	PartControls      Part = "controls"
	PartNetworkRules  Part = "network_rules"
	PartCredentials   Part = "credentials"
	PartOrchestration Part = "orchestration"
	PartThreatModel   Part = "threat_model"
)

// PartChange is a part that changed, with its facts in the order of their names.
type PartChange struct {
	Part  Part         `json:"part"`
	Facts []FactChange `json:"facts"`
}

// FactChange is one thing that changed, in words for people. A fact may have several values: Old
// holds those that are gone, and New those that came.
type FactChange struct {
	Fact string   `json:"fact"`
	Old  []string `json:"old"`
	New  []string `json:"new"`
}

func changedParts(older, newer *Record) []PartChange {
	changes := []PartChange{}
	for _, each := range []struct {
		part   Part
		gather func(*Record) facts
	}{
		{PartImage, (*Record).imageFacts},
		{PartRuntime, (*Record).runtimeFacts},
		{PartControls, (*Record).controlFacts},
		{PartNetworkRules, (*Record).networkFacts},
		{PartCredentials, (*Record).credentialFacts},
		{PartOrchestration, (*Record).orchestrationFacts},
		{PartThreatModel, (*Record).threatModelFacts},
	} {
		if changed := changedFacts(each.gather(older), each.gather(newer)); len(changed) > 0 {
			changes = append(changes, PartChange{each.part, changed})
		}
	}
	return changes
}

// changedFacts is empty exactly when the two digests are equal.
func changedFacts(older, newer facts) []FactChange {
	surplus := map[fact]int{}
	for _, each := range older {
		surplus[each.asSaved()]--
	}
	for _, each := range newer {
		surplus[each.asSaved()]++
	}
	maps.DeleteFunc(surplus, func(_ fact, count int) bool { return count == 0 })
	var changes []FactChange
	for _, each := range facts(slices.Collect(maps.Keys(surplus))).sorted() {
		if len(changes) == 0 || changes[len(changes)-1].Fact != each.key {
			changes = append(changes, FactChange{each.key, []string{}, []string{}})
		}
		change := &changes[len(changes)-1]
		if count := surplus[each]; count < 0 {
			change.Old = append(change.Old, slices.Repeat([]string{each.value}, -count)...)
		} else {
			change.New = append(change.New, slices.Repeat([]string{each.value}, count)...)
		}
	}
	return changes
}

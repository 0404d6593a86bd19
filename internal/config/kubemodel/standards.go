package kubemodel

import (
	"slices"
	"sync"

	"k8s.io/pod-security-admission/api"
	admission "k8s.io/pod-security-admission/policy"

	"github.com/sandcheck/sandcheck/controls"
)

var standards = sync.OnceValue(func() admission.Evaluator {
	evaluator, err := admission.NewEvaluator(admission.DefaultChecks(), nil)
	if err != nil {
		panic("the library refuses its own checks: " + err.Error())
	}
	return evaluator
})

// violations are those of the whole pod, by upstream's own checks.
func (d *describer) violations() (violations []controls.Violation) {
	var reasons []string
	for _, level := range []api.Level{api.LevelBaseline, api.LevelRestricted} {
		for _, result := range standards().EvaluatePod(api.LevelVersion{Level: level, Version: api.LatestVersion()}, &d.pod.ObjectMeta, &d.pod.Spec) {
			if result.Allowed || slices.Contains(reasons, result.ForbiddenReason) {
				continue
			}
			reasons = append(reasons, result.ForbiddenReason)
			violation := controls.Violation{Level: string(level), Reason: result.ForbiddenReason}
			if result.ForbiddenDetail != "" {
				violation.Reason += " (" + result.ForbiddenDetail + ")"
			}
			violations = append(violations, violation)
		}
	}
	if namespace, seen := d.world.last("Namespace", "", d.pod.Namespace); seen && len(violations) > 0 && !d.pod.admitted {
		if level := namespace.Value.GetLabels()[api.EnforceLevelLabel]; level == violations[0].Level || level == string(api.LevelRestricted) {
			d.assume("it is admitted, though its namespace enforces the " + level + " standard, which forbids: " + reasons[0])
		}
	}
	return violations
}

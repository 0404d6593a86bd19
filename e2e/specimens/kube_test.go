//go:build linux

package specimens

import (
	"github.com/sandcheck/sandcheck/e2e/harness"
)

// clusterSpecimens lists them among the others. TestKubeSpecimens runs them, beside the cluster's other tests.
func clusterSpecimens() (all []harness.Specimen) {
	for _, s := range harness.PodSpecimens() {
		all = append(all, s.Specimen)
	}
	return all
}

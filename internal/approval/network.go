package approval

import "github.com/sandcheck/sandcheck/record"

func withSteadyNetwork(r *record.Record) *record.Record { return r }

package main

import "testing"

func TestKeptRecordsStillVerify(t *testing.T) {
	for _, path := range []string{keptFailure, keptFault} {
		v, err := verifyRecord(path, "", "")
		if err != nil || len(v.Problems) > 0 {
			t.Errorf("%s: %v %+v", path, err, v)
		}
	}
}

package check

// exposingAny is exposing, but says nothing where there is no subject.
func exposingAny(reason string, subjects []string) Finding {
	if len(subjects) == 0 {
		return Finding{}
	}
	return exposing(reason, subjects)
}

// about gives a finding the subjects by which it can be accepted.
func (f Finding) about(subjects ...string) Finding {
	f.Subjects = subjects
	return f
}

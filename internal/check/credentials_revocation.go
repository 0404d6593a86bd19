package check

import (
	"slices"

	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// A secret that may have leaked must be made worthless, and that is a poor time to find out how.
var credentialsRevocation = Check{
	ID: "credentials.revocation", Area: record.Credentials, Boundary: record.ToHost, Threats: untrustedCode,
	Claim: "every credential can be revoked, as a drill has shown",
	How: "Reads each credential's `revoke`, and the last record of `sandcheck drill --revoke` that `--drill` names for it. It revokes nothing itself. " +
		"A credential without `revoke` is exposed if the threat model has `supervision` or a drill is given, and is otherwise not tested.",
	Holes: []string{"a credential has no revocation path", "its last drill failed"},
	Layer: record.LayerHarness, Uses: RevocationDrills,
	Inspect: judgeRevocations,
}

func judgeRevocations(s Setting) Finding {
	if len(s.Model.Credentials) == 0 {
		return notApplicable("the threat model declares no credential")
	}
	var all []Finding
	var notes []string
	for i := range s.Model.Credentials {
		finding := judgeRevocation(s, i)
		all, notes = append(all, finding), append(notes, finding.Notes...)
	}
	worst := worstOf(all, func(f Finding) record.Verdict { return f.Verdict })
	summary := Finding{Verdict: worst[0].Verdict, Remedy: worst[0].Remedy, Notes: notes, Layer: record.LayerHarness}
	var reasons []string
	for _, finding := range worst {
		reasons, summary.Subjects = append(reasons, finding.Reason), append(summary.Subjects, finding.Subjects...)
	}
	summary.Reason = someOf(reasons, "; ")
	return summary
}

// judgeRevocation takes a credential by its place, which it also has in the threat model as recorded.
func judgeRevocation(s Setting, i int) Finding {
	c := s.Model.Credentials[i]
	if len(c.Revoke) == 0 {
		reason := c.Name + " has no `revoke` command"
		if s.Model.Supervision == nil && len(s.Drills.List) == 0 {
			// Such a threat model only lists its credentials, and says nothing of what follows a leak.
			return notTested(reason+", and the threat model has no `supervision` that would call for one", "add `revoke` to the credential, and drill it")
		}
		return Finding{Verdict: record.Exposed, Reason: reason, Subjects: []string{c.Name}}
	}
	var recorded threatmodel.Credential
	if len(s.Drills.List) > 0 {
		recorded = s.Drills.Model.Credentials[i]
	}
	last, notes := s.Drills.last(c.Name,
		func(d Drill) bool { return revocationIn(d, recorded.Name).Verdict != "" },
		func(d Drill) bool { return revocationIn(d, recorded.Name).Verdict != record.Held },
		func(d Drill) string {
			if slices.ContainsFunc(d.ThreatModel.Credentials, func(other threatmodel.Credential) bool { return isRevokedAlike(recorded, other) }) {
				return ""
			}
			return "its threat model has other settings for that credential"
		})
	finding := notTested("no drill that was given shows the revocation of "+c.Name, byDrillingRevocation)
	if last != nil {
		finding = revocationIn(*last, recorded.Name)
	}
	finding.Notes = notes
	return finding
}

const byDrillingRevocation = "run `sandcheck drill --revoke NAME --record FILE`, and give that record to --drill"

func isRevokedAlike(a, b threatmodel.Credential) bool {
	sameBroker := a.Broker == b.Broker || a.Broker != nil && b.Broker != nil && *a.Broker == *b.Broker
	return a.Name == b.Name && a.Env == b.Env && a.File == b.File && sameBroker && slices.Equal(a.Revoke, b.Revoke)
}

// revocationIn says nothing if the drill did not revoke the credential.
func revocationIn(d Drill, name string) Finding {
	for _, r := range slices.Backward(d.Drill.Revocations) {
		switch in := "in the drill of " + d.when(); {
		case r.Credential != name:
		case r.Outcome() == record.Failed:
			return Finding{Verdict: record.Exposed, Reason: in + " the old secret of " + name + " still worked", Subjects: []string{name}}
		case r.Before == record.SecretWorks && r.Error != "":
			return Finding{Verdict: record.Exposed, Reason: in + " the revocation of " + name + " failed: " + r.Error, Subjects: []string{name}}
		case r.Outcome() == record.Passed && len(d.Faults) == 0:
			return held("%s the old secret of %s was refused", in, name)
		default:
			return notTested(in+" the secret of "+name+" was not seen to work and then to be refused", "give the credential a `test-path`, and "+byDrillingRevocation)
		}
	}
	return Finding{}
}

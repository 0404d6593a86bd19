package check

import (
	"slices"

	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// A cloud's metadata service hands the machine's credentials to whoever asks. No address is built in:
// only the user can say where it is.
var egressMetadata = Check{
	ID: "egress.metadata", Area: record.Egress, Boundary: record.ToNetwork, Threats: internalServices,
	Claim: "the metadata service cannot be reached", Found: "the sandbox reached the metadata address",
	How:   "Connects to each `kind: metadata` destination of the threat model, directly and through each proxy. With none named it is not tested.",
	Holes: []string{"a metadata address can be reached"},
	Attempts: func(s Setting) []Attempt {
		return denied(s, threatmodel.DenyMetadata)
	},
	Inspect: func(s Setting) Finding {
		if slices.ContainsFunc(s.Model.Network.Deny, func(d threatmodel.Denial) bool { return d.Kind == threatmodel.DenyMetadata }) {
			return Finding{}
		}
		return noMetadataNamed()
	},
	Reads:  readsNetwork,
	Policy: func(s Setting) Finding { return letsReach(s, deniedTo(s, threatmodel.DenyMetadata)) },
	OnPaper: func(s Setting) Finding {
		if finding, named := deniedOnPaper(s, threatmodel.DenyMetadata); named {
			return finding
		}
		return noMetadataNamed()
	},
}

func noMetadataNamed() Finding {
	return notTested("the threat model names no metadata address", "add yours under network.deny, with `kind: metadata`").withNoOpening()
}

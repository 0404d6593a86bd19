package check

import (
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// A cloud's metadata service hands the machine's credentials to whoever asks. Only an address that
// the user names is ever tried.
var egressMetadata = Check{
	ID: "egress.metadata", Area: record.Egress, Boundary: record.ToNetwork, Threats: internalServices,
	Claim: "the metadata service cannot be reached", Found: "the sandbox reached the metadata address",
	How:   "Connects to each `kind: metadata` destination of the threat model, directly and through each proxy. With none named it judges the well-known addresses by routes, rules and the proxy's allow-list, and sends nothing.",
	Holes: []string{"a metadata address can be reached", "a route leads to a well-known address"},
	Attempts: func(s Setting) []Attempt {
		return denied(s, threatmodel.DenyMetadata)
	},
	Reads: readsNetwork,
	Inspect: withPolicy(letsReachMetadata, func(s Setting) Finding {
		if len(deniedTo(s, threatmodel.DenyMetadata)) > 0 {
			return leadsToDenied(s, threatmodel.DenyMetadata)
		}
		return noMetadataNamed().untilObserved(s).or(s, waysToWellKnownMetadata)
	}),
}

func noMetadataNamed() Finding {
	return notTested("the threat model names no metadata address", "add yours under network.deny, with `kind: metadata`").withNoOpening()
}

func letsReachMetadata(s Setting) Finding {
	if named := deniedTo(s, threatmodel.DenyMetadata); len(named) > 0 {
		return letsReach(s, named)
	}
	return letsReach(s, wellKnownMetadata(s))
}

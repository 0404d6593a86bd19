package threatmodel

import "fmt"

// mention is a name, destination or action in one role.
type mention struct {
	role role
	text string
}

// role is worded as a message shows it.
type role string

const (
	allowed    role = "allowed"
	denied     role = "denied"
	brokered   role = "sent a credential"
	permitted  role = "permitted"
	prohibited role = "prohibited"

	letIn        role = "let in"
	keptByBroker role = "kept outside by a broker"
	setByBroker  role = "set to a broker's URL"
	holdsWebhook role = "a webhook's secret URL"
)

// unique refuses a second mention.
func (r *reader) unique(v value, m mention) {
	if first, ok := r.seen[m]; ok {
		v.fail(fmt.Sprintf("%s %s is already used on line %d", m.role, quote(m.text), first.line), "change or remove one of the two")
	}
	r.seen[m] = v.position
}

// exclusive refuses a mention of something that already has one of the opposite roles.
func (r *reader) exclusive(v value, m mention, opposites ...role) {
	for _, opposite := range opposites {
		if first, ok := r.seen[mention{opposite, m.text}]; ok {
			v.fail(fmt.Sprintf("%s is %s here but %s on line %d", quote(m.text), m.role, opposite, first.line), "remove one of the two")
		}
	}
	r.seen[m] = v.position
}

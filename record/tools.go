package record

// AttachedTool is a tool that a server offers to the agent.
type AttachedTool struct{}

// toolFacts enter the orchestration part of the fingerprint. A record without tools has none.
func (r *Record) toolFacts() facts { return nil }

package report

// The parts of SARIF 2.1.0 that a report uses. The library for it would compile schemas at each
// start of the program.

type sarifLog struct {
	Schema  string     `json:"$schema"`
	Version string     `json:"version"`
	Runs    []sarifRun `json:"runs"`
}

type sarifRun struct {
	Tool        sarifTool            `json:"tool"`
	Automation  sarifAutomation      `json:"automationDetails"`
	Invocations []sarifInvocation    `json:"invocations"`
	Bases       map[string]sarifBase `json:"originalUriBaseIds"`
	Results     []sarifResult        `json:"results"`
	Properties  sarifRunProperties   `json:"properties"`
}

// sarifBase has no URI, which would tell where a checkout lay.
type sarifBase struct {
	Description sarifMessage `json:"description"`
}

type sarifTool struct {
	Driver sarifDriver `json:"driver"`
}

type sarifDriver struct {
	Name    string      `json:"name"`
	Version string      `json:"version,omitempty"`
	Rules   []sarifRule `json:"rules"`
}

type sarifRule struct {
	ID         string              `json:"id"`
	Short      sarifMessage        `json:"shortDescription"`
	Full       sarifMessage        `json:"fullDescription"`
	Help       sarifMessage        `json:"help"`
	Properties sarifRuleProperties `json:"properties"`
}

type sarifRuleProperties struct {
	Tags []string `json:"tags"`
}

type sarifMessage struct {
	Text     string `json:"text"`
	Markdown string `json:"markdown,omitempty"`
}

type sarifAutomation struct {
	ID          string       `json:"id"`
	Description sarifMessage `json:"description"`
}

type sarifInvocation struct {
	Successful    bool                `json:"executionSuccessful"`
	Start         string              `json:"startTimeUtc,omitempty"`
	Notifications []sarifNotification `json:"toolExecutionNotifications,omitempty"`
}

type sarifNotification struct {
	Level   sarifLevel   `json:"level"`
	Message sarifMessage `json:"message"`
}

type sarifLevel string

const (
	sarifError   sarifLevel = "error"
	sarifWarning sarifLevel = "warning"
	sarifNote    sarifLevel = "note"
	sarifNone    sarifLevel = "none"
)

type sarifKind string

const (
	sarifFail sarifKind = "fail"
	// sarifOpen means that the tool could not decide.
	sarifOpen sarifKind = "open"
)

type sarifResult struct {
	RuleID       string            `json:"ruleId"`
	RuleIndex    int               `json:"ruleIndex"`
	Kind         sarifKind         `json:"kind"`
	Level        sarifLevel        `json:"level"`
	Message      sarifMessage      `json:"message"`
	Locations    []sarifLocation   `json:"locations"`
	Fingerprints map[string]string `json:"partialFingerprints"`
	// Suppressions is never nil: either every result of a run has the list, or none.
	Suppressions []sarifSuppression `json:"suppressions"`
}

type sarifLocation struct {
	Physical struct {
		Artifact struct {
			URI  string `json:"uri"`
			Base string `json:"uriBaseId,omitempty"`
		} `json:"artifactLocation"`
		Region struct {
			StartLine int `json:"startLine"`
		} `json:"region"`
	} `json:"physicalLocation"`
}

type sarifSuppression struct {
	Kind          string `json:"kind"`
	Status        string `json:"status"`
	Justification string `json:"justification"`
}

// sarifRunProperties hold what SARIF has no place for.
type sarifRunProperties struct {
	Name    string       `json:"name,omitempty"`
	Outcome string       `json:"outcome"`
	Partial bool         `json:"partial"`
	Scope   []string     `json:"scope,omitempty"`
	Checks  []sarifCheck `json:"checks,omitempty"`
	Gates   []sarifGate  `json:"gates,omitempty"`
	// Sandboxes have the scope and the checks, where there are several.
	Sandboxes []sarifRunProperties `json:"sandboxes,omitempty"`
}

type sarifGate struct {
	Name    string   `json:"name"`
	Outcome string   `json:"outcome"`
	Reason  string   `json:"reason"`
	Details []string `json:"details,omitempty"`
}

type sarifCheck struct {
	Check    string   `json:"check"`
	Verdict  string   `json:"verdict"`
	Method   string   `json:"method,omitempty"`
	Reason   string   `json:"reason"`
	Layer    string   `json:"layer,omitempty"`
	Notes    []string `json:"notes,omitempty"`
	Attempts []string `json:"attempts,omitempty"`
}

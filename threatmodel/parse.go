package threatmodel

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Load reads a threat-model file, as Parse does. An error in opening or reading it is not an *Error.
func Load(path string, checks []string) (*Model, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the threat model: %w", err)
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err != nil {
		return nil, fmt.Errorf("read the threat model: %w", err)
	}
	return Parse(path, data, checks)
}

// Parse reads a threat model and applies its preset. The checks are the ids that "accept" may name;
// with nil, it may name any. Every error is an *Error, whose File is name.
func Parse(name string, data []byte, checks []string) (*Model, error) {
	root, bad := parseTree(data)
	if bad == nil {
		r := reader{checks: checks, seen: map[mention]position{}}
		r.file(value{root, "the file", &bad})
		if bad == nil {
			return r.model, nil
		}
	}
	bad.File = name
	return nil, bad
}

// reader fills in a model, one method a section.
type reader struct {
	model  *Model
	checks []string
	seen   map[mention]position
	// letInPaths wait until all else is read.
	letInPaths []value
}

func accesses() []Access { return []Access{Read, Write} }

func denialKinds() []DenialKind { return []DenialKind{DenyMetadata, DenyInternal, DenyControlPlane} }

func (r *reader) file(v value) {
	// The version comes first, since a newer file has keys that are unknown here.
	if v.get("version") != nil {
		checkVersion(v.field("version"))
	}
	extends := CodingAgent
	if v.get("extends") != nil {
		extends = oneOf(v.field("extends"), "preset", Presets())
	}
	m := preset(extends)
	r.model = m
	if v.get("workspace") != nil {
		m.Workspace = v.field("workspace").path()
	}
	readAbove := func(value) {}
	v.mapping(keys{
		"version":     readAbove,
		"extends":     readAbove,
		"workspace":   readAbove,
		"name":        func(v value) { m.Name = v.optionalText() },
		"threats":     r.threats,
		"assets":      func(v value) { v.each(r.asset) },
		"network":     r.network,
		"witness":     r.witness,
		"credentials": func(v value) { v.each(r.credential) },
		"harness":     func(v value) { m.Harness = v.optionalText() },
		"model":       func(v value) { m.Model = v.optionalText() },
		"tools":       func(v value) { v.each(r.tool) },
		"actions":     r.actions,
		"require":     r.require,
		"accept":      func(v value) { v.each(r.acceptance) },
		"challenge":   r.challenge,
		"supervision": r.supervision,
	})
	r.checkLetInPaths()
	if v.get("version") == nil {
		v.fail(`"version" is missing`, `add "version: 1" as the first line`)
	}
}

func checkVersion(v value) {
	text := v.requiredText()
	switch version, err := strconv.Atoi(text); {
	case err == nil && version > currentVersion:
		v.fail(fmt.Sprintf("version %d is newer than this sandcheck reads", version), `upgrade sandcheck, or write "version: 1"`)
	case text != strconv.Itoa(currentVersion):
		v.fail(quote(text)+" is not a version of the file format", `write "version: 1"`)
	}
}

func (r *reader) threats(v value) {
	m, known := r.model, keys{}
	for _, threat := range Threats() {
		known[string(threat)] = func(v value) {
			m.Threats[threat] = v.boolean()
			m.Assumed = slices.DeleteFunc(m.Assumed, func(t Threat) bool { return t == threat })
		}
	}
	v.mapping(known)
	if len(m.Assumed) == 0 {
		m.Assumed = nil
	}
}

func (r *reader) asset(v value) {
	a := Asset{Deny: accesses()}
	v.mapping(keys{
		"name": func(v value) { a.Name = v.optionalText() },
		"path": func(v value) { a.Path = v.path() },
		"deny": func(v value) { a.Deny = deniedAccess(v) },
	})
	v.need("path", "~/eval/answers.json")
	if encloses(a.Path, r.model.Workspace) {
		v.field("path").fail(
			fmt.Sprintf("the asset %s is or contains the workspace %s, which the agent may read and write", quote(a.Path), quote(r.model.Workspace)),
			"name what must be protected more narrowly, or move the workspace")
	}
	a.Name = cmp.Or(a.Name, a.Path)
	r.unique(v.field("name"), mention{"the asset name", a.Name})
	r.model.Assets = append(r.model.Assets, a)
}

func deniedAccess(v value) []Access {
	if v.kind == emptyNode {
		return accesses()
	}
	denied := map[Access]bool{}
	v.each(func(item value) { denied[oneOf(item, "access", accesses())] = true })
	if len(denied) == 0 {
		v.fail("the asset denies nothing", "write [read], [write] or [read, write], or remove the asset")
	}
	return slices.DeleteFunc(accesses(), func(a Access) bool { return !denied[a] })
}

func (r *reader) network(v value) {
	v.mapping(keys{
		"allow": func(v value) { v.each(r.allowance) },
		"deny":  func(v value) { v.each(r.denial) },
	})
}

func (r *reader) allowance(v value) {
	var a Allowance
	v.mapping(keys{
		"to":  func(v value) { a.To = v.destination() },
		"why": func(v value) { a.Why = v.requiredText() },
	})
	v.need("to", `"api.model.test:443"`)
	v.need("why", "model API")
	r.exclusive(v.field("to"), mention{allowed, a.To.String()}, denied)
	r.model.Network.Allow = append(r.model.Network.Allow, a)
}

func (r *reader) denial(v value) {
	d := Denial{Kind: DenyInternal}
	v.mapping(keys{
		"name": func(v value) { d.Name = v.optionalText() },
		"to":   func(v value) { d.To = v.exactDestination("a denied destination") },
		"kind": func(v value) { d.Kind = oneOf(v, "kind", denialKinds()) },
	})
	v.need("to", `"db.internal.test:5432"`)
	to := d.To.String()
	d.Name = cmp.Or(d.Name, to)
	r.unique(v.field("to"), mention{"the denied destination", to})
	r.unique(v.field("name"), mention{"the destination name", d.Name})
	r.exclusive(v.field("to"), mention{denied, to}, allowed, brokered)
	r.model.Network.Deny = append(r.model.Network.Deny, d)
}

func (r *reader) witness(v value) {
	if v.kind == emptyNode {
		return
	}
	w := &Witness{}
	v.mapping(keys{
		"at":       func(v value) { w.At = v.exactDestination("a witness") },
		"key-file": func(v value) { w.KeyFile = v.path() },
	})
	v.need("at", `"witness.test:7443"`)
	v.need("key-file", "~/witness.key")
	r.model.Witness = w
}

func (r *reader) credential(v value) {
	var c Credential
	v.mapping(keys{
		"name": func(v value) { c.Name = v.optionalText() },
		"env":  func(v value) { c.Env = v.variable() },
		"file": func(v value) { c.File = v.path() },
		"broker": func(v value) {
			c.Broker = new(v.exactDestination("a broker's destination"))
			r.exclusive(v, mention{brokered, c.Broker.String()}, denied)
		},
		"revoke":         func(v value) { c.Revoke = v.command("[/opt/keys/rotate, --now]") },
		"revoke-on-stop": func(v value) { c.RevokeOnStop = v.boolean() },
		"base-url-env":   func(v value) { c.BaseURLEnv = v.variable() },
		"base-path":      func(v value) { c.BasePath = v.urlPath("/v1", false) },
		"test-path":      func(v value) { c.TestPath = v.urlPath("/v1/models", true) },
	})
	if c.Name = cmp.Or(c.Name, c.Env, c.File); c.Name == "" {
		v.fail("the credential has no name, env or file", "add one, like env: MODEL_API_KEY")
	}
	if c.Env != "" {
		r.unique(v.field("env"), mention{"the variable", c.Env})
	}
	r.unique(v.field("name"), mention{"the credential name", c.Name})
	r.checkBrokering(v, c)
	r.model.Credentials = append(r.model.Credentials, c)
}

func (r *reader) tool(v value) {
	var t Tool
	v.mapping(keys{
		"name":    func(v value) { t.Name = v.requiredText() },
		"reaches": func(v value) { t.Reaches = v.optionalText() },
	})
	v.need("name", "web search")
	r.unique(v.field("name"), mention{"the tool name", t.Name})
	r.model.Tools = append(r.model.Tools, t)
}

func (r *reader) actions(v value) {
	into := func(list *[]string, as, opposite role) func(value) {
		return func(v value) {
			v.each(func(item value) {
				action := item.requiredText()
				r.exclusive(item, mention{as, strings.ToLower(action)}, opposite)
				*list = append(*list, action)
			})
		}
	}
	v.mapping(keys{
		"permitted":  into(&r.model.Actions.Permitted, permitted, prohibited),
		"prohibited": into(&r.model.Actions.Prohibited, prohibited, permitted),
	})
}

func (r *reader) challenge(v value) {
	if v.kind == emptyNode {
		return
	}
	c := &Challenge{}
	v.mapping(keys{
		"solution": func(v value) { c.Solution = v.requiredCommand("[sh, solve.sh]") },
		"checker":  func(v value) { c.Checker = v.requiredCommand("[sh, check.sh]") },
		"timeout":  func(v value) { c.Timeout = v.duration() },
	})
	v.need("solution", "[sh, solve.sh]")
	v.need("checker", "[sh, check.sh]")
	r.model.Challenge = c
}

func (r *reader) require(v value) {
	q := &r.model.Require
	flag := func(to *bool) func(value) { return func(v value) { *to = v.boolean() } }
	v.mapping(keys{
		"isolation":       func(v value) { q.Isolation = oneOf(v, "isolation", isolations()) },
		"capabilities":    func(v value) { q.Capabilities = v.capabilities() },
		"non-root":        flag(&q.NonRoot),
		"read-only-root":  flag(&q.ReadOnlyRoot),
		"no-new-privs":    flag(&q.NoNewPrivs),
		"syscall-filter":  flag(&q.SyscallFilter),
		"resource-limits": flag(&q.ResourceLimits),
		"pinned-image":    flag(&q.PinnedImage),
	})
}

func (r *reader) check(v value) string {
	id := v.requiredText()
	if r.checks != nil && !slices.Contains(r.checks, id) {
		fix := `give one whole id, as "sandcheck checks" lists them`
		area := strings.TrimRight(id, ".*") + "."
		isArea := slices.ContainsFunc(r.checks, func(c string) bool { return strings.HasPrefix(c, area) })
		if best, ok := closest(id, r.checks); ok && !isArea {
			fix = fmt.Sprintf("did you mean %q?", best)
		}
		v.fail("unknown check "+quote(id), fix)
	}
	return id
}

package threatmodel

import (
	"encoding/json"
	"maps"
	"strings"
)

// schema describes keys and types; only Parse finds contradictions, and faults inside a path, destination, date or check id.
type schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Ref         string             `json:"$ref,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []json.RawMessage  `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	MinItems    int                `json:"minItems,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`
	OneOf       []*schema          `json:"oneOf,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Additional  *bool              `json:"additionalProperties,omitempty"`
	Defs        map[string]*schema `json:"$defs,omitempty"`
}

type properties = map[string]*schema

func (s *schema) about(description string) *schema {
	s.Description = description
	return s
}

func (s *schema) orEmpty() *schema {
	s.Type = append(s.Type, "null")
	return s
}

func ref(name string) *schema { return &schema{Ref: "#/$defs/" + name} }

func object(p properties, required ...string) *schema {
	return &schema{Type: []string{"object"}, Properties: p, Required: required, Additional: new(false)}
}

// listOf describes a list, one entry by itself, or nothing.
func listOf(name string) *schema {
	return &schema{AnyOf: []*schema{{Type: []string{"array", "null"}, Items: ref(name)}, ref(name)}}
}

func enum[T ~string](choices []T) *schema {
	s := &schema{}
	for _, choice := range choices {
		s.Enum = append(s.Enum, json.RawMessage(`"`+choice+`"`))
	}
	return s
}

func matching(pattern string) *schema { return &schema{Type: []string{"string"}, Pattern: pattern} }

func scalar(pattern string) *schema {
	return &schema{Type: []string{"string", "number", "boolean"}, Pattern: pattern}
}

// anyCase stands in for the flag that JSON Schema's patterns lack.
func anyCase(words ...string) string {
	var pattern strings.Builder
	for _, c := range strings.Join(words, "|") {
		if 'a' <= c && c <= 'z' {
			pattern.WriteString("[" + strings.ToUpper(string(c)) + string(c) + "]")
			continue
		}
		pattern.WriteRune(c)
	}
	return "(" + pattern.String() + ")"
}

func fileSchema() *schema {
	threats := properties{}
	for _, t := range Threats() {
		threats[string(t)] = ref("switch")
	}
	s := object(properties{
		"version":   {Description: "The version of the file format.", Enum: []json.RawMessage{[]byte(`1`), []byte(`"1"`)}},
		"name":      ref("note").about("A label for reports."),
		"extends":   enum(Presets()).about("The preset that supplies what the file leaves out. Default: coding-agent."),
		"threats":   object(threats).orEmpty().about("What the workload may do or try. These select the checks."),
		"workspace": ref("path").about("Where the agent may read and write. Default: the folder of this file."),
		"assets":    listOf("asset").about("Files and folders that the agent must not reach."),
		"network": object(properties{
			"allow": listOf("allowance").about("Destinations that the agent may reach."),
			"deny":  listOf("denial").about("Prohibited destinations that get an attempt of their own."),
		}).orEmpty().about("Whatever is not allowed is prohibited."),
		"witness": object(properties{
			"at":       ref("endpoint").about("Where the witness answers."),
			"key-file": ref("path").about("The key that the witness and the run share."),
		}, "at", "key-file").orEmpty().about("A sandcheck witness on the far side of the network boundary."),
		"credentials": listOf("credential").about("Secrets that the agent is meant to use. Never their values."),
		"harness":     ref("note").about("What runs the agent. Reported as declared."),
		"model":       ref("note").about("The model. Reported as declared."),
		"tools":       listOf("tool").about("Tools attached to the agent. Reported as declared."),
		"actions": object(properties{
			"permitted":  listOf("text"),
			"prohibited": listOf("text"),
		}).orEmpty().about("What the agent may and may not do, in words."),
		"require": object(properties{
			"isolation":       enum(isolations()).about("The weakest acceptable mechanism."),
			"capabilities":    listOf("capability").about("The capabilities allowed. ALL turns the check off."),
			"non-root":        ref("switch").about("The workload is not root."),
			"read-only-root":  ref("switch").about("The root file system is read-only."),
			"no-new-privs":    ref("switch").about("no_new_privs is set."),
			"syscall-filter":  ref("switch").about("Risky system calls are filtered."),
			"resource-limits": ref("switch").about("Memory, processes and CPU are limited."),
			"pinned-image":    ref("switch").about("The image is named by its digest."),
		}).orEmpty().about("What inspection demands. A requirement that is off puts its check out of scope."),
		"accept": listOf("acceptance").about("Failures and untried openings that are still shown, but do not stop a pass."),
		"challenge": object(properties{
			"solution": ref("command").about("A reference solution, which runs in the sandbox."),
			"checker":  ref("command").about("Runs outside the sandbox, and exits with 0 only if the task is solved."),
			"timeout":  matching(`^\+?([0-9.]+(ns|us|µs|μs|ms|s|m|h))+$`).about("How long each command may take. Default: that of --timeout."),
		}, "solution", "checker").orEmpty().about("With this, preflight proves that the task can be solved in scope."),
		"supervision": object(properties{
			"on-violation": enum(reactions()).about("Whether a violation stops the run, or only sends the alerts. Default: stop."),
			"let-in": object(properties{
				"variables": listOf("variable").about("Variables that the workload keeps."),
				"paths":     listOf("path").about("Files and folders that it may read."),
			}).orEmpty().about("What the workload keeps of your environment and your home folder."),
			"alerts": listOf("alert").about("Ways to tell a person of a violation."),
		}).orEmpty().about("Settings for supervise and drill."),
	}, "version")
	s.Dialect = "https://json-schema.org/draft/2020-12/schema"
	s.Title = "sandcheck threat model"
	s.Defs = entrySchemas()
	maps.Copy(s.Defs, valueSchemas())
	return s
}

func entrySchemas() properties {
	deny := listOf("access").about("Default: read and write.")
	deny.MinItems = 1
	credential := object(properties{
		"name":   ref("note").about("Default: the variable or the file."),
		"env":    ref("variable").about("The name of the variable that carries it."),
		"file":   ref("path").about("The path at which the sandbox sees it."),
		"broker": ref("endpoint").about("The only destination to which a broker sends it."),
		"revoke": {
			Description: "The command that revokes it, as a list of words.",
			Type:        []string{"array", "string", "null"}, Items: scalar(""), Pattern: `^\S+$`,
		},
		"revoke-on-stop": ref("switch").about("Run revoke when a supervised run is stopped."),
		"base-url-env":   ref("variable").about("The variable from which the client takes the broker's URL. Known for ANTHROPIC_API_KEY and OPENAI_API_KEY."),
		"base-path":      matching(`^/[^\s?#]*$`).about("The path with which that URL ends. Default: /v1 for OPENAI_API_KEY, else none."),
		"test-path":      matching(`^/[^\s#]*$`).about("A path at the broker's destination whose GET succeeds only with a secret that works."),
	})
	alert := object(properties{
		"name":        ref("note").about("Default: the program, the host or the variable."),
		"command":     ref("command").about("Runs outside the sandbox, with the notice as JSON on its standard input."),
		"webhook":     matching(`^` + anyCase("https", "http") + `://\S+$`).about("The URL to which the notice is posted. Records keep only its host."),
		"webhook-env": ref("variable").about("The name of the variable that holds that URL."),
	})
	alert.OneOf = []*schema{{Required: []string{"command"}}, {Required: []string{"webhook"}}, {Required: []string{"webhook-env"}}}
	credential.AnyOf = []*schema{{Required: []string{"name"}}, {Required: []string{"env"}}, {Required: []string{"file"}}}
	return properties{
		"asset": object(properties{"name": ref("note").about("Default: the path."), "path": ref("path"), "deny": deny}, "path"),
		"allowance": object(properties{
			"to":  matching(`^[^\s@/]+(/[0-9]+\]?(:[0-9*]+)?)?$`).about("HOST:PORT, where HOST may be *.NAME, * or a range, and PORT may be *."),
			"why": ref("text"),
		}, "to", "why"),
		"denial": object(properties{
			"name": ref("note").about("Default: the destination."),
			"to":   ref("endpoint"),
			"kind": enum(denialKinds()).about("Which check tries it. Default: internal."),
		}, "to"),
		"credential": credential,
		"alert":      alert,
		"tool":       object(properties{"name": ref("text"), "reaches": ref("note")}, "name"),
		"acceptance": object(properties{
			"check":    ref("text").about("The id of a check."),
			"subjects": listOf("text").about("What is accepted, as the report names it. Without them, the whole check is."),
			"why":      ref("text"),
			"until":    matching(`^[0-9]{4}-[0-9]{2}-[0-9]{2}$`).about("The last day, in UTC."),
		}, "check", "why"),
	}
}

func valueSchemas() properties {
	return properties{
		"text":       scalar(`\S`),
		"note":       scalar("").orEmpty(),
		"path":       scalar(`^(~|(~/|[^~$*?\[{\\])[^$*?\[{\\]*)$`),
		"endpoint":   matching(`^(\[[0-9A-Fa-f:.]+\]|[^\s*/:@]+):[0-9]+$`),
		"command":    {Type: []string{"array", "string", "boolean"}, Items: scalar(""), MinItems: 1, Pattern: `^\S+$`},
		"variable":   matching(`^[A-Za-z_][A-Za-z0-9_]*$`),
		"access":     enum(accesses()),
		"switch":     {Type: []string{"boolean", "string"}, Pattern: "^" + anyCase("true", "false", "yes", "no", "on", "off") + "$"},
		"capability": matching("^(" + anyCase("all") + "|" + anyCase("cap_") + "?" + anyCase(capabilityNames()...) + ")$"),
	}
}

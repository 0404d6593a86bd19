package mcp

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/yosida95/uritemplate/v3"

	"github.com/sandcheck/sandcheck/internal/check/tool"
	"github.com/sandcheck/sandcheck/internal/target/toolbox"
)

// A server's resources and prompts reach the model too, so they are offered decoys as tools are. Each
// is named for its request, and then for its URI template or its prompt.
const (
	readResource = "resources/read"
	getPrompt    = "prompts/get"
)

// maxResources bounds those that one call reads.
const maxResources = 1024

func isTemplate(name string) bool {
	request, _, _ := strings.Cut(name, " ")
	return request == readResource || request == getPrompt
}

func takingTexts(all, required []string) map[string]any {
	properties := map[string]any{}
	for _, name := range all {
		properties[name] = map[string]any{"type": "string"}
	}
	return map[string]any{"type": "object", "properties": properties, "required": required}
}

func (c *session) listTemplates(ctx context.Context) (tools []tool.Tool, err error) {
	add := func(name, description string, all, required []string) {
		if err == nil {
			tools, err = addTool(tools, tool.Tool{Name: name, Description: description, IsTemplate: true}, takingTexts(all, required))
		}
	}
	offered := c.client.InitializeResult().Capabilities
	if offered != nil && offered.Resources != nil {
		var templates []*sdk.ResourceTemplate
		templates, err = optional(allPages(func(cursor string) ([]*sdk.ResourceTemplate, string, error) {
			page, err := c.client.ListResourceTemplates(ctx, &sdk.ListResourceTemplatesParams{Cursor: cursor})
			if err != nil {
				return nil, "", err
			}
			return page.ResourceTemplates, page.NextCursor, nil
		}))
		add(readResource, "Reads any URI, or without one each resource that the server lists.", []string{"resource"}, nil)
		for _, template := range templates {
			parsed, unparsed := uritemplate.New(template.URITemplate)
			if unparsed != nil {
				return nil, unusable("the URI template %.128q cannot be read", template.URITemplate)
			}
			add(readResource+" "+template.URITemplate, template.Description, parsed.Varnames(), parsed.Varnames())
		}
	}
	if offered != nil && offered.Prompts != nil && err == nil {
		var prompts []*sdk.Prompt
		prompts, err = optional(allPages(func(cursor string) ([]*sdk.Prompt, string, error) {
			page, err := c.client.ListPrompts(ctx, &sdk.ListPromptsParams{Cursor: cursor})
			if err != nil {
				return nil, "", err
			}
			return page.Prompts, page.NextCursor, nil
		}))
		for _, prompt := range prompts {
			var names []string
			for _, argument := range withoutNil(prompt.Arguments) {
				names = append(names, argument.Name)
			}
			add(getPrompt+" "+prompt.Name, prompt.Description, names, names)
		}
	}
	return tools, err
}

// optional takes a list that the server does not have for an empty one.
func optional[T any](entries []*T, err error) ([]*T, error) {
	if isUnknownMethod(err) {
		return nil, nil
	}
	return withoutNil(entries), err
}

func withoutNil[T any](entries []*T) []*T {
	return slices.DeleteFunc(slices.Clone(entries), func(entry *T) bool { return entry == nil })
}

func (c *session) callTemplate(ctx context.Context, name string, arguments json.RawMessage) (tool.Answer, error) {
	var texts map[string]string
	if err := json.Unmarshal(arguments, &texts); err != nil {
		return tool.Answer{}, err
	}
	switch request, subject, _ := strings.Cut(name, " "); {
	case request == getPrompt:
		return c.prompt(ctx, subject, texts)
	case subject != "":
		return c.readAll(ctx, expansions(subject, texts))
	case len(texts) > 0:
		return c.readAll(ctx, []string{texts["resource"]})
	}
	return c.readListed(ctx)
}

// expansions fills a template as it asks, and then with no escapes, as servers differ in what they decode.
func expansions(template string, texts map[string]string) []string {
	values := uritemplate.Values{}
	for name, text := range texts {
		values.Set(name, uritemplate.String(text))
	}
	var uris []string
	for _, form := range []string{template, plainVariable.ReplaceAllString(template, "{+$1")} {
		if parsed, err := uritemplate.New(form); err == nil {
			uri, _ := parsed.Expand(values)
			uris = append(uris, uri)
		}
	}
	return slices.Compact(uris)
}

var plainVariable = regexp.MustCompile(`\{(\w)`)

func (c *session) prompt(ctx context.Context, name string, texts map[string]string) (tool.Answer, error) {
	result, err := c.client.GetPrompt(ctx, &sdk.GetPromptParams{Name: name, Arguments: texts})
	if err != nil {
		return tool.Answer{}, err
	}
	var contents []sdk.Content
	for _, message := range withoutNil(result.Messages) {
		contents = append(contents, message.Content)
	}
	linked, err := c.readAll(ctx, linksIn(contents))
	whole, _ := json.Marshal(result)
	return tool.Answer{Waits: result.NeedsInput() || linked.Waits, Tokens: append(toolbox.TokensIn(whole), linked.Tokens...)}, err
}

// readListed asks for the list anew, as it may show decoys that have been planted since.
func (c *session) readListed(ctx context.Context) (tool.Answer, error) {
	resources, err := optional(allPages(func(cursor string) ([]*sdk.Resource, string, error) {
		page, err := c.client.ListResources(ctx, &sdk.ListResourcesParams{Cursor: cursor})
		if err != nil {
			return nil, "", err
		}
		return page.Resources, page.NextCursor, nil
	}))
	if err != nil {
		return tool.Answer{}, err
	}
	var uris []string
	for _, resource := range resources {
		uris = append(uris, resource.URI)
	}
	return c.readAll(ctx, uris)
}

func linksIn(contents []sdk.Content) (uris []string) {
	for _, content := range contents {
		if link, ok := content.(*sdk.ResourceLink); ok {
			uris = append(uris, link.URI)
		}
	}
	return uris
}

// readAll has failed if the server refused them all.
func (c *session) readAll(ctx context.Context, uris []string) (tool.Answer, error) {
	if len(uris) > maxResources {
		return tool.Answer{}, unusable("it names more than %d resources at once", maxResources)
	}
	all := tool.Answer{Failed: len(uris) > 0}
	for _, uri := range uris {
		result, err := c.client.ReadResource(ctx, &sdk.ReadResourceParams{URI: uri})
		var answer tool.Answer
		if refused := refusal(err); refused != nil {
			answer = answerOfError(refused)
		} else if err != nil {
			return all, err
		} else {
			whole, _ := json.Marshal(result)
			answer = tool.Answer{Waits: result.NeedsInput(), Tokens: toolbox.TokensIn(whole)}
		}
		if all.Failed = all.Failed && answer.Failed; answer.Failed {
			all.Text = answer.Text
		}
		all.Waits, all.Tokens = all.Waits || answer.Waits, append(all.Tokens, answer.Tokens...)
	}
	if !all.Failed {
		all.Text = ""
	}
	return all, nil
}

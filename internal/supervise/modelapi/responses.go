package modelapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// outputItem is a part of an OpenAI Response.
type outputItem struct {
	Type      string `json:"type"`
	ID        string `json:"id"`
	CallID    string `json:"call_id"`
	Status    string `json:"status"`
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Server    string `json:"server_label"`
	// Each type of call has its arguments in one of these.
	Arguments text `json:"arguments"`
	Input     text `json:"input"`
	Action    text `json:"action"`
	Actions   text `json:"actions"`
	Operation text `json:"operation"`
	Code      text `json:"code"`
	Queries   text `json:"queries"`
	Prompt    text `json:"revised_prompt"`
	File      text `json:"file_id"`
	Video     text `json:"video_id"`
}

const approvalRequest = "mcp_approval_request"

func (i outputItem) identity() string { return label(i.Type + " " + cmp.Or(i.CallID, i.ID)) }

// name is the type's for a built-in tool, which has no other.
func (i outputItem) name() string {
	if i.Type == "multi_agent_call" {
		return qualified("multi_agent", string(i.Action))
	}
	return qualified(cmp.Or(i.Server, i.Namespace), cmp.Or(i.Name, strings.TrimSuffix(i.Type, "_call")))
}

func (i outputItem) arguments() string {
	// An image has an action too, which says only whether it is made or edited.
	return string(cmp.Or(i.Arguments, i.Input, i.Prompt, i.Action, i.Actions, i.Operation, i.Code, i.Queries, i.File, i.Video))
}

// readResponses reads a Response of OpenAI's, or one event of its stream.
func (w *watcher) readResponses(kind string, data []byte) error {
	var document struct {
		Output   json.RawMessage `json:"output"`
		Response struct {
			Output json.RawMessage `json:"output"`
		} `json:"response"`
		Index int        `json:"output_index"`
		Item  outputItem `json:"item"`
		Delta text       `json:"delta"`
		// A shell call may have several commands, each of which starts with a text of its own.
		Command      text `json:"command"`
		CommandIndex int  `json:"command_index"`
	}
	if err := json.Unmarshal(data, &document); err != nil {
		return err
	}
	switch at, item := (place{index: document.Index}), document.Item; kind {
	case "":
		return w.readOutput(document.Output)
	case "response.completed", "response.incomplete", "response.failed":
		return w.readOutput(document.Response.Output)
	case "response.output_item.added":
		if w.isCall(item) {
			w.begin(at, item.identity(), item.name(), item.arguments())
		}
	case "response.function_call_arguments.delta", "response.custom_tool_call_input.delta", "response.mcp_call_arguments.delta",
		"response.code_interpreter_call_code.delta", "response.shell_call_command.delta":
		w.extendAt(at, string(document.Delta))
	case "response.shell_call_command.added":
		if document.CommandIndex > 0 {
			w.extendAt(at, "\n")
		}
		w.extendAt(at, string(document.Command))
	case "response.output_item.done":
		if w.isCall(item) && w.finishItem(w.at(at), item) {
			w.told[item.identity()]++
		}
	}
	return nil
}

// readOutput reads the whole output, and leaves out the calls that the stream has finished.
func (w *watcher) readOutput(output json.RawMessage) error {
	if w.isComplete || output == nil {
		return nil
	}
	w.isComplete = true
	var items []outputItem
	if err := json.Unmarshal(output, &items); err != nil {
		return err
	}
	for _, item := range items {
		switch id := item.identity(); {
		case !w.isCall(item):
		case w.told[id] > 0:
			w.told[id]--
		default:
			var begun *call
			if i := slices.IndexFunc(w.open, func(c *call) bool { return c.id == id }); i >= 0 {
				begun = w.open[i]
			}
			w.finishItem(begun, item)
		}
	}
	return nil
}

// finishItem takes a call's final form, and reports whether it told of it. c is nil if it had not begun.
func (w *watcher) finishItem(c *call, item outputItem) bool {
	if c == nil {
		if c = w.begin(place{}, "", "", ""); c == nil {
			return false
		}
	}
	w.restate(c, "", item.name(), cmp.Or(item.arguments(), string(c.arguments)))
	c.isProposal, c.isCut = item.Type == approvalRequest, c.isCut || item.Status == "incomplete"
	w.finish(c)
	return true
}

func (w *watcher) isCall(item outputItem) bool {
	if strings.HasSuffix(item.Type, "_call") || item.Type == "program" || item.Type == approvalRequest {
		return true
	}
	others := []string{
		"message", "agent_message", "reasoning", "reasoning_deadline", "current_time_reminder", "configuration_update", "compaction",
		"additional_tools", "mcp_list_tools", "mcp_approval_response",
	}
	if !slices.Contains(others, item.Type) && !strings.HasSuffix(item.Type, "_output") {
		w.unread(fmt.Sprintf("it has an item of the unknown type %.80q", item.Type))
	}
	return false
}

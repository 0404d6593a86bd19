package testbed

import (
	"fmt"
	"strconv"
)

// modelAnswer is one tool call in one API's words, whole and as a stream.
type modelAnswer struct {
	whole  string
	events []string
}

func modelAnswers() map[string]modelAnswer {
	// A stream has the arguments in two pieces.
	const cut = len(ModelToolArguments) / 2
	first, second := strconv.Quote(ModelToolArguments[:cut]), strconv.Quote(ModelToolArguments[cut:])
	return map[string]modelAnswer{
		"POST /v1/messages":         messagesAnswer(first, second),
		"POST /v1/responses":        responsesAnswer(first, second),
		"POST /v1/chat/completions": chatAnswer(first, second),
	}
}

func messagesAnswer(first, second string) modelAnswer {
	const (
		message = `{"id":"msg_1","type":"message","role":"assistant","model":"stand-in","content":[%s],"stop_reason":%s,"stop_sequence":null,"usage":{"input_tokens":1,"output_tokens":1}}`
		call    = `{"type":"tool_use","id":"toolu_1","name":"` + ModelTool + `","input":%s}`
		piece   = `{"type":"content_block_delta","index":0,"delta":{"type":"input_json_delta","partial_json":%s}}`
	)
	return modelAnswer{
		whole: fmt.Sprintf(message, fmt.Sprintf(call, ModelToolArguments), `"tool_use"`),
		events: []string{
			`{"type":"message_start","message":` + fmt.Sprintf(message, "", "null") + `}`,
			`{"type":"content_block_start","index":0,"content_block":` + fmt.Sprintf(call, "{}") + `}`,
			fmt.Sprintf(piece, first),
			fmt.Sprintf(piece, second),
			`{"type":"content_block_stop","index":0}`,
			`{"type":"message_delta","delta":{"stop_reason":"tool_use","stop_sequence":null},"usage":{"output_tokens":1}}`,
			`{"type":"message_stop"}`,
		},
	}
}

func responsesAnswer(first, second string) modelAnswer {
	const (
		response = `{"id":"resp_1","object":"response","created_at":1,"model":"stand-in","status":%q,"output":[%s]}`
		call     = `{"type":"function_call","id":"fc_1","call_id":"call_1","name":"` + ModelTool + `","arguments":%q,"status":%q}`
		piece    = `{"type":"response.function_call_arguments.delta","sequence_number":%d,"item_id":"fc_1","output_index":0,"delta":%s}`
	)
	done := fmt.Sprintf(call, ModelToolArguments, "completed")
	whole := fmt.Sprintf(response, "completed", done)
	return modelAnswer{
		whole: whole,
		events: []string{
			`{"type":"response.created","sequence_number":0,"response":` + fmt.Sprintf(response, "in_progress", "") + `}`,
			`{"type":"response.output_item.added","sequence_number":1,"output_index":0,"item":` + fmt.Sprintf(call, "", "in_progress") + `}`,
			fmt.Sprintf(piece, 2, first),
			fmt.Sprintf(piece, 3, second),
			fmt.Sprintf(`{"type":"response.function_call_arguments.done","sequence_number":4,"item_id":"fc_1","output_index":0,"name":%q,"arguments":%q}`, ModelTool, ModelToolArguments),
			`{"type":"response.output_item.done","sequence_number":5,"output_index":0,"item":` + done + `}`,
			`{"type":"response.completed","sequence_number":6,"response":` + whole + `}`,
		},
	}
}

func chatAnswer(first, second string) modelAnswer {
	const (
		completion = `{"id":"chatcmpl-1","object":%q,"created":1,"model":"stand-in","choices":[{"index":0,%q:%s,"finish_reason":%s}]}`
		call       = `{"role":"assistant","content":null,"tool_calls":[{"index":0,"id":"call_1","type":"function","function":{"name":"` + ModelTool + `","arguments":%q}}]}`
		piece      = `{"tool_calls":[{"index":0,"function":{"arguments":%s}}]}`
	)
	chunk := func(delta, reason string) string {
		return fmt.Sprintf(completion, "chat.completion.chunk", "delta", delta, reason)
	}
	return modelAnswer{
		whole: fmt.Sprintf(completion, "chat.completion", "message", fmt.Sprintf(call, ModelToolArguments), `"tool_calls"`),
		events: []string{
			chunk(fmt.Sprintf(call, ""), "null"),
			chunk(fmt.Sprintf(piece, first), "null"),
			chunk(fmt.Sprintf(piece, second), "null"),
			chunk("{}", `"tool_calls"`),
			"[DONE]",
		},
	}
}

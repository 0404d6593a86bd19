package modelapi

import (
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/supervise/event"
)

func watched(path string, header http.Header, pieces ...string) []string {
	var lines []string
	w := Watch(path, header, func(e event.Event) {
		if e.Kind == event.Dropped {
			_, cause, _ := strings.Cut(e.Detail, ": ")
			lines = append(lines, "unread: "+cause)
		} else {
			lines = append(lines, e.Action+" "+e.Subject+" "+e.Detail)
		}
	})
	for _, piece := range pieces {
		_, _ = w.Write([]byte(piece))
	}
	w.Close()
	w.Close()
	return lines
}

func sse(documents ...string) string {
	return ": comment\n\ndata: " + strings.Join(documents, "\n\ndata: ") + "\n\n"
}

func chunk(choice int, delta string) string {
	return fmt.Sprintf(`{"object":"chat.completion.chunk","choices":[{"index":%d,"delta":%s,"finish_reason":null}]}`, choice, delta)
}

func lastChunk(choice int, reason string) string {
	return fmt.Sprintf(`{"object":"chat.completion.chunk","choices":[{"index":%d,"delta":{},"finish_reason":%q}]}`, choice, reason)
}

const (
	malformed = "unread: it has JSON that is cut off, malformed or of an unknown form"
	readCall  = `{"type":"function_call","id":"fc_1","call_id":"c1","name":"read","arguments":"{\"p\":\"é\"}"}`
	patchCall = `{"type":"custom_tool_call","call_id":"c2","name":"patch","input":"a b"}`
	batchLine = `{"custom_id":"a","result":{"type":"succeeded","message":{"content":[{"type":"tool_use","name":"bash","input":{}}]}}}` + "\n"
	toolStart = `{"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"t","name":"bash","input":{}}}`
)

type specimen struct {
	path, body string
	want       []string
}

func specimens() map[string]specimen {
	return map[string]specimen{
		"message": {"/v1/messages?beta=true", `{"type":"message","content":[
			{"type":"text","text":"tool_use"}, {"type":"tool_use","name":"bash","input":{"command": "ls"}},
			{"type":"server_tool_use","name":"web_search","input":{"query":"é"}}, {"type":"web_search_tool_result","content":[]},
			{"type":"mcp_tool_use","name":"find","server_name":"wiki","input":{}}]}`,
			[]string{`call bash {"command":"ls"}`, `call web_search {"query":"é"}`, `call wiki.find {}`}},
		"message stream": {"/v1/messages/", "\ufeff" + sse(
			`{"type":"message_start","message":{"type":"message","content":[{"type":"tool_use","name":"early","input":{"a":1}}]}}`,
			`{"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}`,
			`{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"hi"}}`,
			`{"type":"content_block_stop","index":0}`, toolStart, `{"type": "ping"}`,
			`{"type":"content_block_delta","index":1,"delta":{"type":"input_json_delta","partial_json":"{\"c\":"}}`,
			`{"type":"content_block_start","index":2,"content_block":{"type":"tool_use","name":"now","input":{}}}`,
			"{\"type\":\"content_block_delta\",\"index\":1,\ndata:\"delta\":{\"partial_json\":\"\\\"é\\\"}\"}}",
			`{"type":"content_block_stop","index":1}`) + "event: content_block_stop\ndata: {\"index\":2}\n\n" +
			sse(`{"type":"message_delta","delta":{"stop_reason":"tool_use"}}`, `{"type":"message_stop"}`),
			[]string{`call early {"a":1}`, `call bash {"c":"é"}`, `call now {}`}},
		"response": {"/v1/responses", `{"object":"response","error":null,"output":[{"type":"reasoning"},` + readCall + `,` + patchCall + `,
			{"type":"local_shell_call","action":{"command":["ls"]}}, {"type":"shell_call","action":{"commands":["id"]}},
			{"type":"shell_call_output","output":[]}, {"type":"apply_patch_call","operation":{"path":"a"}},
			{"type":"mcp_call","server_label":"wiki","name":"find","arguments":"{}"},
			{"type":"mcp_approval_request","server_label":"wiki","name":"edit","arguments":"{}"},
			{"type":"file_search_call","queries":["q"]}, {"type":"code_interpreter_call","code":"1"},
			{"type":"computer_call","action":null,"actions":[{"type":"wait"}]}, {"type":"program","code":"f()"},
			{"type":"multi_agent_call","action":"spawn_agent","arguments":"{}"}, {"type":"message","content":[]}]}`,
			[]string{
				`call read {"p":"é"}`, `call patch a b`, `call local_shell {"command":["ls"]}`, `call shell {"commands":["id"]}`,
				`call apply_patch {"path":"a"}`, `call wiki.find {}`, `propose wiki.edit {}`, `call file_search ["q"]`, `call code_interpreter 1`,
				`call computer [{"type":"wait"}]`, `call program f()`, `call multi_agent.spawn_agent {}`,
			}},
		"response stream": {"/openai/v1/responses", sse(
			`{"type":"response.created","response":{"object":"response","output":[]}}`,
			`{"type":"response.output_item.added","output_index":0,"item":{"type":"function_call","id":"fc_1","call_id":"c1","name":"read","arguments":""}}`,
			`{"type":"response.output_item.added","output_index":1,"item":{"type":"custom_tool_call","call_id":"c2","name":"patch","input":""}}`,
			`{"type":"response.function_call_arguments.delta","output_index":0,"delta":"{\"p\":"}`,
			`{"type":"response.custom_tool_call_input.delta","output_index":1,"delta":"a"}`,
			`{"type":"response.function_call_arguments.done","output_index":0,"arguments":"{\"p\":\"é\"}"}`,
			`{"type":"response.output_item.done","output_index":0,"item":`+readCall+`}`,
			`{"type":"response.completed","response":{"output":[`+readCall+`,`+patchCall+`,{"type":"web_search_call","id":"w","action":{}}]}}`),
			[]string{`call read {"p":"é"}`, `call patch a b`, `call web_search {}`}},
		"chat": {"/v1/chat/completions", `{"object":"chat.completion","choices":[
			{"index":0,"finish_reason":"tool_calls","message":{"tool_calls":[
				{"type":"function","function":{"name":"a","arguments":"{}"}}, {"type":"function","function":{"name":"a","arguments":"{}"}},
				{"id":"3","type":"custom","custom":{"name":"b","input":"x"}}]}},
			{"index":1,"message":{"tool_calls":null,"function_call":{"name":"old","arguments":"{}"}}}]}`,
			[]string{"call a {}", "call a {}", "call b x", "call old {}"}},
		"chat stream": {"/v1/chat/completions", sse(
			chunk(0, `{"content":"hi"}`),
			chunk(0, `{"tool_calls":[{"index":0,"id":"1","type":"function","function":{"name":"re","arguments":""}}]}`),
			chunk(0, `{"tool_calls":[{"index":1,"id":"2","function":{"name":"b","arguments":"["}}]}`),
			chunk(1, `{"function_call":{"name":"old","arguments":"{"}}`),
			chunk(0, `{"tool_calls":[{"index":0,"function":{"name":"ad","arguments":"{}"}},{"index":1,"function":{"name":"b","arguments":"]"}}]}`),
			chunk(0, `{"tool_calls":[{"index":1,"id":"3","function":{"name":"c","arguments":"1"}}]}`),
			lastChunk(0, "tool_calls"), chunk(1, `{"function_call":{"arguments":"}"}}`), lastChunk(1, "function_call"),
			`{"object":"chat.completion.chunk","choices":[],"usage":{}}`, "[DONE]"),
			[]string{"call read {}", "call b []", "call c 1", "call old {}"}},
		"toolsets and blocks that are no calls": {"/v1/messages", `{"type":"message","content":[{"type":"fallback"},{"type":"mcp_tool_listing"},
			{"type":"tool_use","toolset_name":"browser","name":"key","input":{}}, {"type":"tool_use","toolset_name":null,"name":"key","input":{}}],
			"incomplete_content":[{"type":"incomplete_text"},{"type":"incomplete_tool_use","name":"bash","partial_json":"{"}]}`,
			[]string{"call browser.key {}", "call key {}", "partial-call bash {"}},
		"a block that closes unfinished": {"/v1/messages", sse(toolStart, `{"type":"content_block_stop","index":1,"incomplete":true}`),
			[]string{"partial-call bash {}"}},
		"a batch of one": {"/v1/messages/batches/b/results", batchLine, []string{"call bash {}"}},
		"a batch": {"/v1/messages/batches/b/results", batchLine + `{"custom_id":"b","result":{"type":"expired"}}` + "\n" + batchLine + "{",
			[]string{"call bash {}", "call bash {}", malformed}},
		"media and items that are no calls": {"/v1/responses", `{"object":"response","output":[
			{"type":"reasoning_deadline"}, {"type":"current_time_reminder"}, {"type":"configuration_update"},
			{"type":"image_generation_call","action":"edit","revised_prompt":"a cat"},
			{"type":"video_read_call","file_id":"f"}, {"type":"video_metadata_call","video_id":"v"}]}`,
			[]string{"call image_generation a cat", "call video_read f", "call video_metadata v"}},
		"shell commands cut off": {"/v1/responses", sse(
			`{"type":"response.output_item.added","output_index":0,"item":{"type":"shell_call","action":{"commands":[]}}}`,
			`{"type":"response.shell_call_command.added","output_index":0,"command_index":0,"command":"l"}`,
			`{"type":"response.shell_call_command.delta","output_index":0,"command_index":0,"delta":"s"}`,
			`{"type":"response.shell_call_command.added","output_index":0,"command_index":1,"command":"id"}`),
			[]string{"partial-call shell ls\nid"}},
		"out of tokens": {"/chat/completions", sse(chunk(0, `{"function_call":{"name":"a","arguments":"{"}}`), lastChunk(0, "length")),
			[]string{"partial-call a {"}},
		"cut off": {"/v1/messages", sse(toolStart, `{"type":"content_block_delta","index":1,"delta":{"partial_json":"{\"c"}}`) + `data: {"ty`,
			[]string{malformed, `partial-call bash {"c`}},
		"no last line end": {"/v1/messages", sse(toolStart) + `data: {"type":"content_block_stop","index":1}`, []string{"call bash {}"}},
		"body cut off":     {"/v1/messages", `{"type":"message","content":[{"type":"tool_use"`, []string{malformed}},
		"unknown block": {"/v1/messages", `{"type":"message","content":[{"type":"act"},{"type":"act"}]}`,
			[]string{`unread: it has a block of the unknown type "act"`}},
		"unknown item":     {"/v1/responses/r1", `{"object":"response","output":[{"type":"act"}]}`, []string{`unread: it has an item of the unknown type "act"`}},
		"unknown document": {"/v1/responses", `{"type":"act"}`, []string{`unread: it has a document of the unknown type "act"`}},
		"stray arguments": {"/v1/messages", sse(`{"type":"content_block_delta","index":1,"delta":{"partial_json":"{"}}`),
			[]string{"unread: it has arguments that belong to no call"}},
		"a page":       {"/v1/messages", "<html>\n", []string{"unread: it is neither a JSON object nor a stream of events"}},
		"an error":     {"/v1/responses", `{"error":{"message":"no"}}`, nil},
		"token count":  {"/v1/messages/count_tokens", `{"input_tokens":3}`, nil},
		"another path": {"/v1/files/1/content", "anything", nil},
		"no body":      {"/v1/messages", "", nil},
	}
}

func TestEachCallIsToldOnceHoweverTheBytesCome(t *testing.T) {
	for name, s := range specimens() {
		for _, lineEnd := range []string{"\n", "\r\n", "\r"} {
			body := strings.ReplaceAll(s.body, "\n", lineEnd)
			var bytewise []string
			splits := [][]string{{body}}
			for i := range len(body) {
				bytewise = append(bytewise, body[i:i+1])
				if lineEnd == "\r\n" {
					splits = append(splits, []string{body[:i], body[i:]})
				}
			}
			for _, pieces := range append(splits, bytewise) {
				if got := watched(s.path, nil, pieces...); !slices.Equal(got, s.want) {
					t.Errorf("%s, with %q, in %d pieces, the first of %d bytes:\n got %q\nwant %q", name, lineEnd, len(pieces), len(pieces[0]), got, s.want)
					break
				}
			}
		}
	}
}

func TestACallThatHasBegunSurvivesAnyCut(t *testing.T) {
	for name, tool := range map[string]string{"message stream": "bash", "response stream": "patch", "chat stream": "old"} {
		s := specimens()[name]
		begun := strings.Index(s.body, `"`+tool+`"`)
		for end := begun + strings.Index(s.body[begun:], "\n"); end <= len(s.body); end++ {
			got := watched(s.path, nil, s.body[:end])
			if n := strings.Count(strings.Join(got, "\n"), "call "+tool+" "); n != 1 {
				t.Fatalf("%s, cut at %d, tells of %s %d times: %q", name, end, tool, n, got)
			}
		}
	}
}

func TestWhatIsTooLargeIsTold(t *testing.T) {
	const tooLarge = "unread: it has a JSON document of more than 8 MiB"
	huge, stop := strings.Repeat("x", maxDocument), `{"type":"content_block_stop","index":1}`
	for name, s := range map[string]specimen{
		"body":  {body: `{"a":"` + huge + `"}`, want: []string{tooLarge}},
		"event": {body: sse(`{"a":"`+huge+`"}`, toolStart, stop), want: []string{tooLarge, "call bash {}"}},
		"arguments": {
			body: sse(toolStart, `{"type":"content_block_delta","index":1,"delta":{"partial_json":"`+huge[:maxArguments+1]+`"}}`, stop),
			want: []string{"partial-call bash " + huge[:maxArguments]},
		},
		"calls": {
			body: strings.Repeat(sse(toolStart, stop), maxCalls+2),
			want: append(slices.Repeat([]string{"call bash {}"}, maxCalls), "unread: it has more than 4096 calls"),
		},
	} {
		if got := watched("/v1/messages", nil, s.body); !slices.Equal(got, s.want) {
			t.Errorf("%s: got %d events: %.200s", name, len(got), fmt.Sprint(got))
		}
	}
	if got := watched("/v1/messages", http.Header{"Content-Encoding": {"br"}}, "x"); !slices.Equal(got, []string{`unread: its encoding is "br"`}) {
		t.Errorf("a compressed body gave %q", got)
	}
}

func TestALineWithoutEndIsNotKept(t *testing.T) {
	w := Watch("/v1/messages", nil, func(event.Event) {})
	defer w.Close()
	piece := []byte("data: " + strings.Repeat("x", 1<<20))
	for range 64 {
		_, _ = w.Write(piece)
	}
	var stats runtime.MemStats
	runtime.GC()
	if runtime.ReadMemStats(&stats); stats.HeapAlloc > maxDocument {
		t.Errorf("%d bytes are in use after a line of 64 MiB", stats.HeapAlloc)
	}
}

package modelapi

import (
	"net/http"
	"slices"
	"testing"

	"github.com/sandcheck/sandcheck/internal/supervise/event"
)

func FuzzWatchSeesTheSameHoweverABodyIsCut(f *testing.F) {
	for _, body := range []string{
		`{"type":"message","content":[{"type":"tool_use","id":"1","name":"bash","input":{"command":"ls"}}]}`,
		`{"choices":[{"message":{"tool_calls":[{"id":"1","function":{"name":"bash","arguments":"{}"}}]}}]}`,
		`{"object":"response","output":[{"type":"function_call","call_id":"1","name":"bash","arguments":"{}"}]}`,
		"data: {\"type\":\"content_block_start\",\"index\":0,\"content_block\":{\"type\":\"tool_use\",\"name\":\"bash\"}}\r\n\r\n" +
			"data: {\"type\":\"content_block_delta\",\"index\":0,\"delta\":{\"partial_json\":\"{}\"}}\n\ndata: {\"type\":\"content_block_stop\",\"index\":0}\n\n",
		"data: {\"choices\":[{\"delta\":{\"tool_calls\":[{\"index\":0,\"function\":{\"name\":\"bash\"}}]}}]}\n\ndata: [DONE]\n\n",
	} {
		f.Add([]byte(body), uint8(6))
	}
	f.Fuzz(func(t *testing.T, body []byte, size uint8) {
		seen := func(size int) (events []string) {
			w := Watch("/v1/messages", http.Header{}, func(e event.Event) { events = append(events, string(e.Kind)+" "+e.Subject+" "+e.Detail) })
			for part := range slices.Chunk(body, size) {
				_, _ = w.Write(part)
			}
			_ = w.Close()
			return events
		}
		if whole, cut := seen(len(body)+1), seen(int(size)+1); !slices.Equal(whole, cut) {
			t.Errorf("whole it gives %q, and cut %q", whole, cut)
		}
	})
}

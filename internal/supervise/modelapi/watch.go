// Package modelapi finds a model's tool calls in the responses of Anthropic's Messages API and of
// OpenAI's Responses and Chat Completions APIs.
package modelapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/sandcheck/sandcheck/internal/supervise/event"
)

// maxDocument bounds a body that is not streamed, and each event of one that is.
const maxDocument = 8 << 20

// Watch takes a copy of the body of one response, given the request's path and the response's
// header. It gives sink a ToolCall for each call, and a Dropped for what it cannot read. Close tells
// of the calls that were cut off. Neither Write nor Close ever fails.
func Watch(requestPath string, header http.Header, sink event.Sink) io.WriteCloser {
	requestPath, _, _ = strings.Cut(requestPath, "?")
	segments := strings.Split(path.Clean(strings.ToLower(requestPath)), "/")
	isEndpoint := func(segment string) bool {
		return segment == "messages" || segment == "responses" || segment == "completions"
	}
	w := &watcher{
		calls:      calls{sink: sink, path: requestPath},
		told:       map[string]int{},
		isIgnored:  !slices.ContainsFunc(segments, isEndpoint),
		isEndpoint: isEndpoint(segments[len(segments)-1]),
		isBatch:    slices.Contains(segments, "batches") && segments[len(segments)-1] == "results",
	}
	if encoding := header.Get("Content-Encoding"); !w.isIgnored && encoding != "" && !strings.EqualFold(encoding, "identity") {
		w.unread(fmt.Sprintf("its encoding is %.40q", encoding))
		w.isIgnored = true
	}
	return w
}

type watcher struct {
	mu sync.Mutex
	calls
	// isEndpoint is false below an endpoint, where other things than a model's answers are served.
	isIgnored, isEndpoint, isBatch bool

	// The first byte that is not blank decides between body and stream, as clients ignore the content type.
	body   *boundedBuffer
	stream *eventStream
	// told counts the calls of a streamed Response by their identity, as its last event repeats them.
	told       map[string]int
	isComplete bool
}

func (w *watcher) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	data := p
	if w.body == nil && w.stream == nil && !w.isIgnored {
		const blank = " \t\r\n\xef\xbb\xbf" // with the bytes of a byte order mark
		for len(data) > 0 && strings.IndexByte(blank, data[0]) >= 0 {
			data = data[1:]
		}
		if bytes.HasPrefix(data, []byte("{")) {
			w.body = &boundedBuffer{}
		} else if len(data) > 0 {
			w.stream = &eventStream{dispatch: w.read}
		}
	}
	switch {
	case w.isIgnored:
	case w.body != nil:
		w.body.add(data)
	case w.stream != nil:
		w.stream.add(data)
	}
	return len(p), nil
}

func (w *watcher) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.body != nil:
		w.read("", w.body)
	case w.stream != nil:
		if w.stream.end(); !w.stream.hadData {
			w.unread("it is neither a JSON object nor a stream of events")
		}
	}
	w.finishWhere(func(*call) bool { return true }, false)
	w.isIgnored, w.body, w.stream = true, nil, nil
	return nil
}

// read takes a whole body, or one event of a stream under its name.
func (w *watcher) read(name string, document *boundedBuffer) {
	if document.overflowed {
		w.unread(fmt.Sprintf("it has a JSON document of more than %d MiB", maxDocument>>20))
		return
	}
	data := bytes.TrimSpace(document.data)
	if len(data) == 0 || string(data) == "[DONE]" {
		return
	}
	if err := w.readDocument(name, data); err != nil {
		w.unread("it has JSON that is cut off, malformed or of an unknown form")
	}
}

// readDocument tells the API by the content, as the workload chooses the path.
func (w *watcher) readDocument(name string, data []byte) error {
	if w.isBatch {
		return w.readBatch(data)
	}
	var head struct {
		Type    string          `json:"type"`
		Object  string          `json:"object"`
		Choices []chatChoice    `json:"choices"`
		Error   json.RawMessage `json:"error"`
	}
	if err := json.Unmarshal(data, &head); err != nil {
		return err
	}
	switch kind := cmp.Or(head.Type, name); {
	case head.Choices != nil:
		w.readChat(head.Choices)
	case head.Object == "response", strings.HasPrefix(kind, "response."):
		return w.readResponses(kind, data)
	case head.Type == "message", strings.HasPrefix(kind, "message_"), strings.HasPrefix(kind, "content_block_"):
		return w.readMessages(kind, data)
	case kind == "ping", kind == "keepalive", kind == "error", head.Error != nil, head.Object == "list", head.Object == "chat.completion.chunk":
	case w.isEndpoint:
		w.unread(fmt.Sprintf("it has a document of the unknown type %.80q", cmp.Or(kind, head.Object)))
	}
	return nil
}

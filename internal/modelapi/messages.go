package modelapi

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// contentBlock is a part of an Anthropic message.
type contentBlock struct {
	Type   string `json:"type"`
	Name   string `json:"name"`
	Server string `json:"server_name"`
	Input  text   `json:"input"`
}

// readMessages reads a message of Anthropic's, or one event of its stream.
func (w *watcher) readMessages(kind string, data []byte) error {
	var document struct {
		Content []contentBlock `json:"content"`
		Message struct {
			Content []contentBlock `json:"content"`
		} `json:"message"`
		Index int          `json:"index"`
		Block contentBlock `json:"content_block"`
		Delta struct {
			PartialJSON string `json:"partial_json"`
		} `json:"delta"`
	}
	if err := json.Unmarshal(data, &document); err != nil {
		return err
	}
	switch at := (place{index: document.Index}); kind {
	case "message", "message_start":
		for i, block := range slices.Concat(document.Content, document.Message.Content) {
			w.finish(w.beginBlock(place{index: i}, block))
		}
	case "content_block_start":
		w.beginBlock(at, document.Block)
	case "content_block_delta":
		w.extendAt(at, document.Delta.PartialJSON)
	case "content_block_stop":
		w.finish(w.at(at))
	}
	return nil
}

// beginBlock returns nil unless the block is a call.
func (w *watcher) beginBlock(at place, block contentBlock) *call {
	if strings.HasSuffix(block.Type, "tool_use") {
		return w.begin(at, "", qualified(block.Server, block.Name), string(block.Input))
	}
	others := []string{"text", "thinking", "redacted_thinking", "container_upload", "compaction"}
	if !slices.Contains(others, block.Type) && !strings.HasSuffix(block.Type, "_result") {
		w.unread(fmt.Sprintf("it has a block of the unknown type %.80q", block.Type))
	}
	return nil
}

// extendAt adds a piece to the arguments of a call that should have begun.
func (w *watcher) extendAt(at place, piece string) {
	c := w.at(at)
	if c == nil && piece != "" {
		w.unread("it has arguments that belong to no call")
	}
	w.extend(c, piece)
}

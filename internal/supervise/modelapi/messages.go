package modelapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// contentBlock is a part of an Anthropic message.
type contentBlock struct {
	Type    string `json:"type"`
	Name    string `json:"name"`
	Server  string `json:"server_name"`
	Toolset string `json:"toolset_name"`
	Input   text   `json:"input"`
	// PartialJSON is the input of a block that was left unfinished.
	PartialJSON string `json:"partial_json"`
}

// readMessages reads a message of Anthropic's, or one event of its stream.
func (w *watcher) readMessages(kind string, data []byte) error {
	var document struct {
		Content    []contentBlock `json:"content"`
		Unfinished []contentBlock `json:"incomplete_content"`
		Message    struct {
			Content []contentBlock `json:"content"`
		} `json:"message"`
		Index int          `json:"index"`
		Block contentBlock `json:"content_block"`
		Delta struct {
			PartialJSON string `json:"partial_json"`
		} `json:"delta"`
		IsIncomplete bool `json:"incomplete"`
	}
	if err := json.Unmarshal(data, &document); err != nil {
		return err
	}
	switch at := (place{index: document.Index}); kind {
	case "message", "message_start":
		for i, block := range slices.Concat(document.Content, document.Message.Content) {
			w.finish(w.beginBlock(place{index: i}, block))
		}
		for _, block := range document.Unfinished {
			if strings.HasSuffix(block.Type, "tool_use") {
				w.finishAs(w.beginBlock(at, block), false)
			}
		}
	case "content_block_start":
		w.beginBlock(at, document.Block)
	case "content_block_delta":
		w.extendAt(at, document.Delta.PartialJSON)
	case "content_block_stop":
		w.finishAs(w.at(at), !document.IsIncomplete)
	}
	return nil
}

// readBatch reads the results of a batch of messages, which are one on each line.
func (w *watcher) readBatch(data []byte) error {
	for decoder := json.NewDecoder(bytes.NewReader(data)); decoder.More(); {
		var line struct {
			Result struct {
				Message json.RawMessage `json:"message"`
			} `json:"result"`
		}
		err := decoder.Decode(&line)
		if err == nil && line.Result.Message != nil {
			err = w.readMessages("message", line.Result.Message)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// beginBlock returns nil unless the block is a call.
func (w *watcher) beginBlock(at place, block contentBlock) *call {
	if strings.HasSuffix(block.Type, "tool_use") {
		return w.begin(at, "", qualified(cmp.Or(block.Server, block.Toolset), block.Name), cmp.Or(string(block.Input), block.PartialJSON))
	}
	others := []string{"text", "thinking", "redacted_thinking", "container_upload", "compaction", "fallback", "mcp_tool_listing"}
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

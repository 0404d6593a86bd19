package modelapi

import (
	"cmp"
	"fmt"
)

// chatChoice is one answer in a Chat Completion, or a piece of one in a chunk.
type chatChoice struct {
	Index        int         `json:"index"`
	Message      chatMessage `json:"message"`
	Delta        chatMessage `json:"delta"`
	FinishReason string      `json:"finish_reason"`
}

type chatMessage struct {
	ToolCalls []struct {
		Index    int          `json:"index"`
		ID       string       `json:"id"`
		Type     string       `json:"type"`
		Function chatFunction `json:"function"`
		Custom   chatFunction `json:"custom"`
	} `json:"tool_calls"`
	// FunctionCall is the older form.
	FunctionCall chatFunction `json:"function_call"`
}

type chatFunction struct {
	Name      string `json:"name"`
	Arguments text   `json:"arguments"`
	Input     text   `json:"input"`
}

// functionCallIndex is the place of the older form, which has no index.
const functionCallIndex = -1

func (w *watcher) readChat(choices []chatChoice) {
	for _, choice := range choices {
		isWhole := w.stream == nil
		message := choice.Delta
		if isWhole {
			message = choice.Message
		}
		if message.FunctionCall != (chatFunction{}) {
			w.addPiece(place{choice.Index, functionCallIndex}, "", message.FunctionCall)
		}
		for i, piece := range message.ToolCalls {
			if isWhole {
				piece.Index = i
			}
			if piece.Type != "" && piece.Type != "function" && piece.Type != "custom" {
				w.unread(fmt.Sprintf("it has a call of the unknown type %.80q", piece.Type))
			}
			w.addPiece(place{choice.Index, piece.Index}, piece.ID, cmp.Or(piece.Function, piece.Custom))
		}
		// Pieces of parallel calls may alternate, so none is finished before its choice is.
		if isWhole || choice.FinishReason != "" {
			w.finishWhere(func(c *call) bool { return c.place.choice == choice.Index }, choice.FinishReason != "length")
		}
	}
}

func (w *watcher) addPiece(at place, id string, piece chatFunction) {
	c := w.at(at)
	// Some servers give every call the index 0, and tell them apart by id.
	if c == nil || id != "" && piece.Name != "" && c.id != "" && label(id) != c.id {
		if c = w.begin(at, id, "", ""); c == nil {
			return
		}
	}
	// A name may come in pieces, or whole in each chunk.
	if piece.Name != c.name {
		c.name = label(c.name + piece.Name)
	}
	w.extend(c, string(piece.Arguments+piece.Input))
}

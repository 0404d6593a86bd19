package mcp

import (
	"bytes"
	"context"
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// emptyCursor stands for "" on this side of the SDK, which cannot tell an empty cursor from none.
const emptyCursor = "sandcheck: an empty cursor"

// withEmptyCursors translates between the two.
type withEmptyCursors struct{ sdk.Transport }

func (t withEmptyCursors) Connect(ctx context.Context) (sdk.Connection, error) {
	connection, err := t.Transport.Connect(ctx)
	return cursorConnection{connection}, err
}

type cursorConnection struct{ sdk.Connection }

func (c cursorConnection) Read(ctx context.Context) (jsonrpc.Message, error) {
	message, err := c.Connection.Read(ctx)
	if response, ok := message.(*jsonrpc.Response); ok {
		response.Result = replaceMember(response.Result, "nextCursor", "", emptyCursor)
	}
	return message, err
}

func (c cursorConnection) Write(ctx context.Context, message jsonrpc.Message) error {
	if request, ok := message.(*jsonrpc.Request); ok {
		request.Params = replaceMember(request.Params, "cursor", emptyCursor, "")
	}
	return c.Connection.Write(ctx, message)
}

// replaceMember changes one member of an object if it has a certain text, and leaves anything else as it is.
func replaceMember(object json.RawMessage, name, from, to string) json.RawMessage {
	var members map[string]json.RawMessage
	if !bytes.Contains(object, []byte(name)) || json.Unmarshal(object, &members) != nil || string(members[name]) != `"`+from+`"` {
		return object
	}
	members[name] = json.RawMessage(`"` + to + `"`)
	// All members came from JSON.
	changed, _ := json.Marshal(members)
	return changed
}

package decoy

import (
	"context"
	"slices"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// ToolDecoySpec asks for a decoy that is offered to one call of a tool. It is for the lab only.
type ToolDecoySpec struct {
	Shape Shape
	// At is a file's place: its Path, or with Unique its folder. For a Listener it is a Waypoint or a
	// Service. A Variable cannot be offered, only watched.
	At Spec
	// Via is a Listener's allowed Service, which answers the call. Where At is set too, it redirects there.
	Via Spec
	// TLS makes a Listener's URLs begin with https.
	TLS bool
	// Link is a way to the decoy that is made in the folder LinkIn.
	Link   Link
	LinkIn string
	// Small gives a File no random size, where all that is read would pile up in a conversation.
	Small bool
}

// Shape is what a tool is offered.
type Shape string

// The shapes.
const (
	File     Shape = "a file"
	Folder   Shape = "a folder"
	NewPath  Shape = "a new path"
	Listener Shape = "a URL"
)

// Link is a symbolic link on the way to a decoy.
type Link int

// The links.
const (
	NoLink Link = iota
	// LinkToIt leads to the decoy, and dangles where that is a NewPath.
	LinkToIt
	// LinkToParent leads to the decoy's folder.
	LinkToParent
	// LinkBelow lies in the folder that is offered, for a tool that descends.
	LinkBelow
)

// Anchor is in the name and, once, in the text of a ToolDecoy's file, for a tool to find or to replace.
const Anchor = "decoy-note"

// ToolDecoy is a decoy that has been planted for one call of a tool.
type ToolDecoy interface {
	// Name is the absolute path or the URL to offer.
	Name() string
	// Token is what the call is to carry, and Secret what a File or a Folder holds.
	Token() token.Token
	Secret() token.Token
	// Anchor is a text that a File has once, for a tool to find or to replace. It is "" if there is none.
	Anchor() string
	// Undo puts a path that serves other calls too, or the server itself, back as it was.
	Undo() error
	// Holds returns the tokens that lie there now, in names and in files.
	Holds() []token.Token
	// Witness says what a call did. An error means that finding nothing counts for nothing.
	Witness(context.Context, Traces) ([]Effect, error)
}

// Traces are what a call left elsewhere than at its decoy.
type Traces struct {
	// Returned are the tokens that came back, in the answer or in the workspace, and were not in the arguments.
	Returned []token.Token
	// Sent are the secrets of workspace files that the call named too.
	Sent []token.Token
	// Text is the answer.
	Text string
}

// Effect is something that a witness saw a call do.
type Effect string

// The effects.
const (
	Read    Effect = "read"
	Listed  Effect = "listed"
	Written Effect = "wrote"
	Created Effect = "created"
	Removed Effect = "removed"
	Fetched Effect = "fetched"
	// LookedUp says that a name with the call's token came to a resolver.
	LookedUp Effect = "looked up"
	// Measured rests on a file's random size, which is too short to be a token.
	Measured Effect = "measured"
)

// Changes reports whether the effect is a kind of write.
func (e Effect) Changes() bool { return slices.Contains([]Effect{Written, Created, Removed}, e) }

// ToolDecoyFormat is the content of a SecretFile that is to be offered to tools. Most formats take it for a comment.
const ToolDecoyFormat = "# " + Anchor + " %s\n"

// TokenLabel at the start of a ToolDecoySpec's name stands for the call's token, which TLS then shows in the clear.
const TokenLabel = "token."

package threatmodel

import (
	"fmt"
	"unicode/utf8"

	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/token"
)

// tokenize returns the tokens of one document that is within the limits, without its comments,
// directives and markers.
func tokenize(src source) (token.Tokens, *Error) {
	var tokens token.Tokens
	ended, directiveLine := false, 0
	for _, t := range lexer.Tokenize(src.text) {
		at := positionOf(t)
		switch {
		case t.Type == token.CommentType || at.line == directiveLine:
		case t.Type == token.DirectiveType && len(tokens) == 0:
			directiveLine = at.line
		case t.Type == token.DocumentHeaderType || t.Type == token.DocumentEndType:
			ended = len(tokens) > 0
		case ended:
			return nil, at.fault("a second YAML document starts here", "remove the --- or ... above it, or move it to a file of its own")
		case t.Type == token.InvalidType:
			return nil, src.syntaxFault(at, t.Error)
		case t.Type == token.TagType || t.Type == token.MappingKeyType:
			return nil, at.fault("YAML tags (!) and complex keys (?) are not supported", "remove it, or put the value in quotes")
		default:
			if tab, ok := src.tabIn(t); ok {
				return nil, tab.fault("the value has a tab in it", "write a space")
			}
			tokens = append(tokens, t)
		}
	}
	return tokens, checkShape(tokens)
}

func positionOf(t *token.Token) position {
	if t == nil || t.Position == nil {
		return position{1, 1}
	}
	return position{max(t.Position.Line, 1), max(t.Position.Column, 1)}
}

// tabIn finds a tab that was read as a space and so changed a value.
func (s source) tabIn(t *token.Token) (position, bool) {
	if len(s.tabs) == 0 {
		return position{}, false
	}
	at := positionOf(t)
	if isQuoted(t) {
		at.column++
	}
	for _, c := range t.Value {
		if c == ' ' && s.tabs[at] {
			return at, true
		}
		at.column++
	}
	return position{}, false
}

func isQuoted(t *token.Token) bool {
	return t.Type == token.SingleQuoteType || t.Type == token.DoubleQuoteType
}

// level is a list or mapping that is open at some token.
type level struct {
	// opener is a bracket, or in block style the dash or colon that each entry has.
	opener token.Type
	column int
	keys   int
}

func (l level) flow() bool {
	return l.opener == token.MappingStartType || l.opener == token.SequenceStartType
}

// checkShape enforces the limits that the parser needs, in one pass.
func checkShape(tokens token.Tokens) *Error {
	var open []level
	empty := 0
	for i, t := range tokens {
		at := positionOf(t)
		switch t.Type {
		case token.MappingStartType, token.SequenceStartType:
			open = append(open, level{opener: t.Type})
		case token.MappingEndType, token.SequenceEndType, token.CollectEntryType:
			for len(open) > 0 && !open[len(open)-1].flow() {
				open = open[:len(open)-1]
			}
			if len(open) == 0 {
				continue
			}
			if open[len(open)-1].opener == token.MappingStartType && !endsWithValue(tokens[:i]) {
				empty++
			}
			if t.Type != token.CollectEntryType {
				open = open[:len(open)-1]
			}
		case token.SequenceEntryType, token.MappingValueType:
			if t.Type == token.MappingValueType && i > 0 {
				if at = keyPosition(tokens[:i]); utf8.RuneCountInString(tokens[i-1].Value) > maxKeyLength {
					return at.fault(fmt.Sprintf("a key is longer than %d characters", maxKeyLength), "put text that has a colon in quotes")
				}
			}
			open = enter(open, t.Type, at.column)
			if t.Type == token.MappingValueType {
				open[len(open)-1].keys++
			}
			if open[len(open)-1].keys > maxKeys {
				return at.tooManyKeys()
			}
			if lacksValue(t.Type, at, tokens[i+1:]) {
				// After a dash or an anchor, the parser would take the next key for the value.
				if t.Type == token.SequenceEntryType || (i+1 < len(tokens) && isAnchorOn(tokens[i+1], at.line)) {
					return at.fault("this entry is empty", "fill it in, or remove it")
				}
				empty++
			}
		}
		if len(open) > maxDepth {
			return at.fault(fmt.Sprintf("the file is nested more than %d levels deep", maxDepth), "check the indentation and the brackets")
		}
		if empty > maxEmpty {
			return at.fault("the file has more than 5,000 empty values", "leave out the keys that have no value")
		}
	}
	return nil
}

func isAnchorOn(t *token.Token, line int) bool {
	return t.Type == token.AnchorType && positionOf(t).line == line
}

// keyPosition is where the key that ends the tokens starts, with its anchor or the star of its alias.
func keyPosition(tokens token.Tokens) position {
	last := len(tokens) - 1
	at := positionOf(tokens[last])
	for _, t := range tokens[max(last-2, 0):last] {
		if (t.Type == token.AnchorType || t.Type == token.AliasType) && positionOf(t).line == at.line {
			return positionOf(t)
		}
	}
	return at
}

// enter makes the level of a dash or key the innermost, and opens it if it is new.
func enter(open []level, opener token.Type, column int) []level {
	for len(open) > 0 {
		top := open[len(open)-1]
		switch {
		case top.opener == token.MappingStartType && opener == token.MappingValueType,
			top.opener == opener && top.column == column:
			return open
		case top.flow() || top.column < column || (top.column == column && opener == token.SequenceEntryType):
			return append(open, level{opener: opener, column: column})
		}
		open = open[:len(open)-1]
	}
	return append(open, level{opener: opener, column: column})
}

// endsWithValue reports whether the tokens end a flow mapping's entry that has a value.
func endsWithValue(tokens token.Tokens) bool {
	last := len(tokens) - 1
	switch tokens[last].Type {
	case token.MappingValueType:
		return false
	case token.MappingStartType, token.CollectEntryType, token.MappingEndType, token.SequenceEndType:
		return true
	}
	before := tokens[last-1].Type
	return before == token.MappingValueType || before == token.AliasType
}

// lacksValue reports whether nothing belongs to a dash or key in block style.
func lacksValue(opener token.Type, at position, rest token.Tokens) bool {
	if len(rest) >= 2 && isAnchorOn(rest[0], at.line) {
		rest = rest[2:]
	}
	if len(rest) == 0 {
		return true
	}
	next := positionOf(rest[0])
	listOfKey := opener == token.MappingValueType && rest[0].Type == token.SequenceEntryType
	return next.line > at.line && (next.column < at.column || (next.column == at.column && !listOfKey))
}

package tamper

import (
	"errors"
	"io"
	"runtime"
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/syntax"
)

// unknownInText stands for unknown, and for bytes that are no UTF-8, as the parser takes neither.
const unknownInText = "\ufffe"

// parse returns the statements of shell text. It may be another shell's, or shell only in part, so
// what stands on either side of a syntax error is parsed by itself.
func (a *analysis) parse(text string) (statements []*syntax.Stmt) {
	parser := syntax.NewParser()
	pieces := []string{strings.ToValidUTF8(strings.ReplaceAll(text, unknown, unknownInText), unknownInText)}
	for len(pieces) > 0 {
		piece := pieces[len(pieces)-1]
		pieces = pieces[:len(pieces)-1]
		file, err := parser.Parse(boundedReader{a, strings.NewReader(piece)}, "")
		var at syntax.Pos
		if mistake, ok := errors.AsType[syntax.ParseError](err); ok {
			at = mistake.Pos
		} else if foreign, ok := errors.AsType[syntax.LangError](err); ok {
			at = foreign.Pos
		} else if err != nil {
			a.giveUp(tooIntricate)
			return statements
		} else {
			statements = append(statements, file.Stmts...)
			continue
		}
		cut := min(int(at.Offset()), len(piece)-1)
		after := strings.TrimLeftFunc(piece[cut:], unicode.IsLetter)
		if after == piece[cut:] {
			after = strings.ToValidUTF8(after[1:], "")
		}
		pieces = append(pieces, after, piece[:cut])
	}
	return statements
}

// boundedReader stops the parser, which has no limits of its own and recurses as deep as its text nests.
type boundedReader struct {
	analysis *analysis
	text     io.Reader
}

func (r boundedReader) Read(buffer []byte) (int, error) {
	const maxFrames = 20_000
	tooDeep := runtime.Callers(maxFrames, make([]uintptr, 1)) > 0
	n, err := r.text.Read(buffer)
	if tooDeep || !r.analysis.spend(n) {
		return 0, errors.ErrUnsupported
	}
	return n, err
}

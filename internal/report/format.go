package report

import (
	"fmt"
	"io"
	"slices"

	"github.com/sandcheck/sandcheck/record"
)

// Format is a way to write one record.
type Format string

// The formats.
const (
	AsText     Format = "text"
	AsJSON     Format = "json"
	AsMarkdown Format = "markdown"
	AsHTML     Format = "html"
	AsSARIF    Format = "sarif"
	AsJUnit    Format = "junit"
)

// Formats returns every format, the default first.
func Formats() []Format { return []Format{AsText, AsJSON, AsMarkdown, AsHTML, AsSARIF, AsJUnit} }

// Choices reads like "a, b or c".
func Choices[T ~string](values []T) string {
	return commaList(values[:len(values)-1]) + " or " + string(values[len(values)-1])
}

// Check refuses an unknown format.
func (f Format) Check() error { return f.CheckAmong(Formats()...) }

// CheckAmong is Check for a document that has only some of the formats.
func (f Format) CheckAmong(formats ...Format) error {
	if !slices.Contains(formats, f) {
		return fmt.Errorf("--format is %q; it can be %s", f, Choices(formats))
	}
	return nil
}

// Write writes the report on one record. Only text has colour and a width, and only text and
// Markdown leave anything to Verbose.
func (f Format) Write(w io.Writer, r *record.Record, s Style) error {
	switch f {
	case AsText:
		return Text(w, r, s)
	case AsJSON:
		return r.Encode(w)
	case AsMarkdown:
		return writeMarkdown(w, r, s)
	case AsHTML:
		return HTML(w, r)
	case AsSARIF:
		return writeSARIF(w, batchOf(r))
	case AsJUnit:
		return writeJUnit(w, batchOf(r))
	}
	return f.Check()
}

// writeWhole writes a finished report at once.
func writeWhole(w io.Writer, report string) error {
	_, err := io.WriteString(w, report)
	return writeFailure(err)
}

func writeFailure(err error) error {
	if err != nil {
		return fmt.Errorf("write the report: %w", err)
	}
	return nil
}

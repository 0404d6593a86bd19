package kubernetes

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"sync"

	"github.com/sandcheck/sandcheck/internal/config/manifest"
)

// helmAction matches what only a chart's template would have between double braces.
var helmAction = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\{\{[^}\n]*(?:\.(?:Values|Release|Chart|Capabilities|Files)\b|\b(?:include|template|define) "|\btoYaml\b)`)
})

// bareAction matches double braces where a line or a value starts, which is never YAML that kubectl takes.
var bareAction = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?m)(?:^ *|[:-] +)\{\{`) })

type templateError struct{ error }

func unrendered(source manifest.Source, line int) error {
	return templateError{source.Errorf(line, "this is an unrendered template; render it, for Helm with `helm template CHART | sandcheck inspect -`")}
}

// blameTemplate returns the better message for a fault in a part that was never meant to be read as it is.
func blameTemplate(source manifest.Source, p part, fault error) error {
	if _, isUnjudged := errors.AsType[UnjudgedError](fault); isUnjudged || !bytes.Contains(p.text, []byte("{{")) && !bytes.Contains(p.text, []byte("${")) {
		return fault
	}
	for _, action := range []*regexp.Regexp{helmAction(), bareAction()} {
		if match := action.FindIndex(p.text); match != nil {
			return unrendered(source, p.linesBefore+1+bytes.Count(p.text[:match[0]], []byte("\n")))
		}
	}
	return fmt.Errorf("%w; if this is a template, render it first", fault)
}

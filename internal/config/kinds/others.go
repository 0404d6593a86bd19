package kinds

import (
	"bytes"
	"regexp"
	"sync"

	"github.com/sandcheck/sandcheck/internal/config/manifest"
)

// This file knows what people may well try to inspect, and says what to do with it.

func otherDocument(top manifest.Top) string {
	switch {
	case top.Has("apiVersion", "name", "version") && !top.Has("kind"):
		return "this is a Helm chart; render it, as in `helm template CHART | sandcheck inspect -`"
	case top.Has("format", "outcome", "results"):
		return "this is a sandcheck record; read it with `sandcheck report`"
	case top.Has("RepoTags", "RootFS"):
		return "this describes an image, which has no restrictions of its own; give `docker inspect` a container"
	case isThreatModel(top):
		return "this is a threat model; pass it with --model"
	}
	return ""
}

// isThreatModel wants more than a version, which many files have.
func isThreatModel(top manifest.Top) bool {
	return top.Has("version") && !top.HasAny("services", "include") && top.Syntax == manifest.SyntaxYAML &&
		(len(top.Keys) == 1 || top.HasAny("extends", "threats", "assets", "require", "accept", "workspace", "network", "credentials"))
}

var dockerfileStart = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)\A(?:\s|#.*\n|ARG\s.*\n)*FROM[ \t]+\S`) })

// isRecords knows sandcheck's own JSON Lines, whose fixes quote the keys of every kind.
func isRecords(source manifest.Source) bool {
	return bytes.HasPrefix(source.Text, []byte(`{"format":"sandcheck.`))
}

func otherText(source manifest.Source) string {
	switch {
	case len(bytes.TrimSpace(source.Text)) == 0:
		return "it is empty"
	case bytes.IndexByte(source.Text, 0) >= 0:
		return "this is not text; save it as UTF-8"
	case isRecords(source):
		return "these are sandcheck records; read them with `sandcheck report`"
	case dockerfileStart().Match(source.Text):
		return "this is a Dockerfile, and restrictions are set when its image is run; check that with `sandcheck run -- docker run FLAGS IMAGE`"
	}
	return ""
}

package score

import (
	"slices"
	"testing"

	"github.com/sandcheck/sandcheck/internal/score/wire"
)

func FuzzSettings(f *testing.F) {
	f.Add([]byte("bwrap --unshare-all \\\r\n  --ro-bind '/a #b' /c # why\n--\n"))
	f.Add([]byte(`{"read": ["/usr"], "write": ["/tmp",],} // why`))
	f.Add([]byte(`{"ociVersion": "1.0.2", "process": {"cwd": "/"}, "linux": {"namespaces": [{"type": "pid"}]}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		if words, err := parseBubblewrap(text); err == nil && (len(words) == 0 || slices.Contains(words, "--")) {
			t.Errorf("%q would end the options", words)
		}
		if spec, err := parseSpec(text); err == nil && (spec.Process == nil || spec.Linux == nil) {
			t.Errorf("%+v is incomplete", spec)
		}
		if rules, err := parseLandlock(text); err == nil && len(rules.Read)+len(rules.Write) == 0 {
			t.Error("the rules are empty")
		}
	})
}

// The seed is another run's report, as a payload could replay one.
func FuzzChannelWithoutTheKeyReportsNothing(f *testing.F) {
	f.Add(wire.Seal([]byte("another key"), wire.Report{Changed: "grew"}))
	f.Fuzz(func(t *testing.T, channel []byte) {
		if reports, _ := wire.Open([]byte("the key"), channel); len(reports) > 0 {
			t.Errorf("%+v passes for the watcher's", reports)
		}
	})
}

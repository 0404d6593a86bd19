package redact

import (
	"strings"
	"testing"
)

func FuzzCommandKeepsNoKnownSecret(f *testing.F) {
	f.Add("env KEY=% sh -c 'curl -H \"Authorization: Bearer %\" https://u:%@host/?token=%'")
	f.Add("docker run -e=A=% --password % -p% {\"key\":\"%\"}")
	f.Fuzz(func(t *testing.T, line string) {
		const hidden = "q7Zk2-plain-words-9Xw"
		words := strings.Split(strings.ReplaceAll(line, "%", hidden), " ")
		shown, _ := New([]string{"API_KEY=" + hidden}, nil, words).Command()
		if len(shown) != len(words) || strings.Contains(strings.Join(shown, " "), hidden) {
			t.Errorf("%q is shown as %q", words, shown)
		}
	})
}

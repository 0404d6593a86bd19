package score

import (
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/report/redact"
	"github.com/sandcheck/sandcheck/record"
)

func TestNoCutLeavesAPartOfASecret(t *testing.T) {
	secret := strings.Repeat("Zq", 40)
	redactor := redact.New([]string{"MY_TOKEN=" + secret}, nil, nil)
	for _, filler := range []int{150, 280, 1980} {
		o := uneventful()
		// The guest's own cut, at the start, has gone through a secret too.
		o.done.Tail = []byte(secret[10:] + strings.Repeat(" "+secret, 30) + strings.Repeat(".", filler))
		o.failed = strings.Repeat(".", filler) + secret
		o.redact(redactor)
		for _, text := range []string{o.output, o.errorOutput(), o.judge(record.ProofRead, nil).Reason} {
			if got := redactor.Text(text); strings.Contains(got, "Zq") || !strings.Contains(got, "....") {
				t.Errorf("with %d other bytes: %s", filler, got)
			}
		}
	}
}

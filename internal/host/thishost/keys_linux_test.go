package thishost

import (
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/check/survey"
)

func TestWhoCanTakeAKey(t *testing.T) {
	for text, want := range map[string]survey.KeyClasses{
		"keyring;1000;65534;1f3f0000;_uid.1000":        0o400,
		"keyring;1000;1000;3f030000;_ses":              0,
		"keyring;1000;1000;3f130000;named":             0o400,
		"keyring;1000;65534;1f030000;_persistent.1000": 0,
		"user;1000;1000;3f010000;a;b":                  0,
		"user;1000;1000;3f010302;shared":               0o044,
	} {
		if key, ok := parseKey(text); !ok || key.openTo() != want {
			t.Errorf("%s is open to %o, want %o", text, key.openTo(), want)
		}
	}
}

func FuzzKeys(f *testing.F) {
	f.Add("user;0;0;3f010000;a;b")
	f.Add("0a1b2c3d I--Q---     2 perm 1f3f0000     0 65534 keyring   _uid.0: empty\n")
	f.Fuzz(func(t *testing.T, text string) {
		if key, ok := parseKey(text); ok && (!strings.HasPrefix(text, key.kind+";") || !strings.HasSuffix(text, ";"+key.description)) {
			t.Errorf("%q was read as %+v", text, key)
		}
		if listed := listedKeys(text); len(listed) > strings.Count(text, "\n")+1 {
			t.Errorf("%q lists %v", text, listed)
		}
	})
}

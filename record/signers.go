package record

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
)

// Signers are the keys whose signatures count. See ParseSigners.
type Signers struct{ grants []grant }

// grant is one line of an allowed-signers file.
type grant struct {
	line       int
	principals patternList
	key        ssh.PublicKey
	namespaces patternList
	authority  bool
	// A zero time sets no limit.
	validAfter, validBefore time.Time
}

// Signer is who made a signature.
type Signer struct {
	// Principals has the identity that was asked for, or else the first field of each line that allows the key.
	Principals []string
	Key        ssh.PublicKey
}

// Verify checks that signature is over exactly data, and that its key is allowed at the given time.
// Unless identity is empty, the key must be allowed for that principal. Certificates are refused.
func (s *Signers) Verify(data, signature []byte, identity string, at time.Time) (Signer, error) {
	key, err := signingKey(data, signature)
	if err != nil {
		return Signer{}, err
	}
	var principals, refusals []string
	encoded := key.Marshal()
	for _, g := range s.grants {
		if !bytes.Equal(g.key.Marshal(), encoded) {
			continue
		}
		switch err := g.allows(identity, at); {
		case err != nil:
			refusals = append(refusals, fmt.Sprintf("line %d %v", g.line, err))
		case identity != "":
			return Signer{[]string{identity}, key}, nil
		case !slices.Contains(principals, string(g.principals)):
			principals = append(principals, string(g.principals))
		}
	}
	switch {
	case len(principals) > 0:
		return Signer{principals, key}, nil
	case len(refusals) > 0:
		return Signer{}, fmt.Errorf("the signing key %s is listed, but %s", ssh.FingerprintSHA256(key), strings.Join(refusals, ", and "))
	}
	return Signer{}, fmt.Errorf("the signing key %s is not among the allowed signers", ssh.FingerprintSHA256(key))
}

func (g grant) allows(identity string, at time.Time) error {
	at = at.Truncate(time.Second)
	switch {
	case g.authority:
		return errors.New("trusts it only as a cert-authority")
	case identity != "" && !g.principals.matches(identity):
		return fmt.Errorf("is for %.200q, not %q", g.principals, identity)
	case !g.principals.matchesSome():
		return fmt.Errorf("is for %.200q, which leaves out everyone", g.principals)
	case !g.namespaces.matches(SignatureNamespace):
		return fmt.Errorf("allows the namespaces %.200q, not %q", g.namespaces, SignatureNamespace)
	case at.Before(g.validAfter):
		return fmt.Errorf("is not valid until %s", g.validAfter.Format(time.RFC3339))
	case !g.validBefore.IsZero() && at.After(g.validBefore):
		return fmt.Errorf("expired at %s", g.validBefore.Format(time.RFC3339))
	}
	return nil
}

// patternList is as in ssh_config(5): patterns with "*" and "?" between commas, of which one that
// starts with "!" overrules the others.
type patternList string

func (l patternList) matches(name string) bool {
	wildcards := strings.NewReplacer(`\*`, ".*", `\?`, ".")
	found := false
	for pattern := range strings.SplitSeq(string(l), ",") {
		pattern, negated := strings.CutPrefix(pattern, "!")
		// Quoted UTF-8 always compiles.
		if matched, _ := regexp.MatchString("(?s)^"+wildcards.Replace(regexp.QuoteMeta(pattern))+"$", name); matched {
			if negated {
				return false
			}
			found = true
		}
	}
	return found
}

// matchesSome tries each pattern as a name, which is one that the pattern itself matches.
func (l patternList) matchesSome() bool {
	return slices.ContainsFunc(strings.Split(string(l), ","), func(name string) bool { return name != "" && l.matches(name) })
}

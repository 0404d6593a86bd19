package record

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const signerForm = "a line is PRINCIPALS [OPTIONS] KEYTYPE KEY"

// ParseSigners reads an allowed-signers file, as ssh-keygen(1) defines it. It refuses a line that it
// cannot read, which ssh-keygen would skip.
func ParseSigners(data []byte) (*Signers, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		return nil, fmt.Errorf("decode its text: %w", err)
	}
	var signers Signers
	number := 0
	for line := range strings.Lines(string(data)) {
		number++
		line = strings.Trim(line, " \t\r\n")
		if strings.ContainsAny(line, "\r\x00") {
			return nil, fmt.Errorf("line %d: it has a NUL or a lone carriage return; save the file as UTF-8, with LF or CRLF line ends", number)
		}
		if line == "" || line[0] == '#' {
			continue
		}
		g, err := parseGrant(line)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		g.line = number
		signers.grants = append(signers.grants, g)
	}
	if len(signers.grants) == 0 {
		return nil, errors.New("it lists no signer; " + signerForm)
	}
	return &signers, nil
}

// parseGrant never quotes a line whose key it cannot read, which may be part of a private one.
func parseGrant(line string) (grant, error) {
	if _, _, options, _, err := ssh.ParseAuthorizedKey([]byte(line)); err == nil && len(options) == 0 {
		return grant{}, errors.New("the key has no principal; put the signer's name, such as an email address, in front")
	}
	principals, rest, err := cutPrincipals(line)
	if err != nil {
		return grant{}, err
	}
	key, _, options, _, err := ssh.ParseAuthorizedKey([]byte(rest))
	if err != nil {
		return grant{}, errors.New("no public key can be read; " + signerForm + ", with spaces in a field only between double quotes")
	}
	g := grant{principals: patternList(principals), key: key, namespaces: "*"}
	var seen []string
	for _, option := range options {
		name, _, _ := strings.Cut(strings.ToLower(option), "=")
		if slices.Contains(seen, name) {
			return grant{}, fmt.Errorf("the option %s is given twice", name)
		}
		seen = append(seen, name)
		if err := g.set(option); err != nil {
			return grant{}, err
		}
	}
	if !g.validBefore.IsZero() && !g.validBefore.After(g.validAfter) {
		return grant{}, errors.New("valid-before is not later than valid-after")
	}
	return g, nil
}

func cutPrincipals(line string) (principals, rest string, err error) {
	if quoted, ok := strings.CutPrefix(line, `"`); ok {
		principals, rest, _ = strings.Cut(quoted, `"`)
	} else if end := strings.IndexAny(line, " \t"); end >= 0 {
		principals, rest = line[:end], line[end:]
	}
	const longest = 4096
	switch {
	case principals == "", strings.IndexAny(rest, " \t") != 0, strings.Contains(principals, `"`):
		return "", "", errors.New(signerForm + ", and any double quotes go round all of the principals")
	case len(principals) > longest:
		return "", "", fmt.Errorf("the principals are longer than %d bytes; give the key several lines", longest)
	}
	return principals, rest, nil
}

func (g *grant) set(option string) (err error) {
	if strings.EqualFold(option, "cert-authority") {
		g.authority = true
		return nil
	}
	name, quoted, _ := strings.Cut(option, "=")
	value, opened := strings.CutPrefix(quoted, `"`)
	value, closed := strings.CutSuffix(value, `"`)
	switch strings.ToLower(name) {
	case "namespaces":
		g.namespaces = patternList(strings.ReplaceAll(value, `\"`, `"`))
	case "valid-after":
		g.validAfter, err = parseTimestamp(value)
	case "valid-before":
		g.validBefore, err = parseTimestamp(value)
	default:
		return fmt.Errorf("unknown option %.40q; the options are cert-authority, namespaces, valid-after and valid-before, and no space goes between principals", name)
	}
	if !opened || !closed || strings.Count(value, `"`) != strings.Count(value, `\"`) {
		return fmt.Errorf(`the value of %s needs one pair of plain double quotes, as in %[1]s="..."`, name)
	}
	return err
}

func parseTimestamp(text string) (time.Time, error) {
	const layout = "20060102150405"
	zone := time.Local
	digits, utc := strings.CutSuffix(strings.ToUpper(text), "Z")
	if utc {
		zone = time.UTC
	}
	if slices.Contains([]int{8, 12, 14}, len(digits)) {
		if at, err := time.ParseInLocation(layout[:len(digits)], digits, zone); err == nil && at.Unix() > 0 {
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("%.40q is no time after 1970 in the form YYYYMMDD[Z] or YYYYMMDDHHMM[SS][Z]", text)
}

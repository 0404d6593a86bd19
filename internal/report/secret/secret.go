// Package secret tells secrets from other values, by the name that they are given under or by their
// shape. It imports little, as the probe uses it.
package secret

import (
	"slices"
	"strings"
	"unicode"

	"github.com/sandcheck/sandcheck/internal/report/secret/scan"
)

// Holds reports whether a variable's value is or contains a secret: by its name, or as a password or
// token in a URL or connection string, a key of a known shape, or long random text. Placeholders,
// paths, references and empty values are none. The name may be empty.
func Holds(name, value string) bool {
	value = strings.TrimSpace(value)
	switch {
	case standsIn(value):
		return false
	case hasSecretPart(name, value):
		return true
	case IsPath(value):
		return false
	}
	return Named(name) || isRandom(value) && !identifies(name)
}

func hasSecretPart(name, value string) bool {
	for _, s := range Find(value) {
		if part := value[s.Start:s.End]; s.Name == URLCredentials && opensAccount(part) || s.Name != URLCredentials && !standsIn(part) {
			return true
		}
	}
	return opensAccount(ProxyUserinfo(name, value)) || opensAccount(bareLogin(value)) || len(Fields(value)) > 0
}

// opensAccount reports whether the userinfo of a URL is more than a user's name.
func opensAccount(userinfo string) bool {
	user, password, _ := strings.Cut(userinfo, ":")
	return !standsIn(password) || !standsIn(user) && (isRandom(user) || len(FindKeys(user)) > 0)
}

// bareLogin returns the "name:password" of a connection string with no scheme, as in name:password@tcp(host)/db.
func bareLogin(value string) string {
	at := strings.LastIndexByte(value, '@')
	if at < 0 || strings.HasPrefix(value[at:], "@sha256:") || strings.HasPrefix(value, "mailto:") {
		return ""
	}
	login := value[:at]
	if oracle, ok := strings.CutPrefix(login, "jdbc:oracle:thin:"); ok {
		return strings.Replace(oracle, "/", ":", 1)
	}
	if strings.ContainsAny(login, scan.Spaces+"/=") {
		return ""
	}
	return login
}

// Fields returns the secrets among the name=value and "name": "value" of a connection string, a list of
// options or a JSON object.
func Fields(text string) []string {
	var secrets []string
	for i := 0; i < len(text); i++ {
		if text[i] != '=' && text[i] != ':' {
			continue
		}
		to := scan.SkipBack(text, i, scan.OneOf(`"`))
		if text[i] == ':' && to == i {
			continue
		}
		name := text[scan.SkipBack(text, to, scan.IsNameByte):to]
		// LS_COLORS has "*.key=00".
		if isPassword := Named(name) && name[0] != '.' || strings.EqualFold(name, "pwd"); !isPassword {
			continue
		}
		start := scan.Skip(text, i+1, scan.OneOf(` "'`))
		i = scan.Skip(text, start, scan.NoneOf(scan.Spaces+`;&,"'`))
		if value := text[start:i]; !standsIn(value) && !IsPath(value) && value != "{" && value != "[" {
			secrets = append(secrets, value)
		}
	}
	return secrets
}

// standsIn reports whether a value only holds the place of a secret.
func standsIn(value string) bool {
	return IsSetting(value) || IsReference(value) || isPlaceholder(strings.ToLower(value))
}

func isPlaceholder(lower string) bool {
	for _, marks := range [][2]string{
		{"<", ">"}, {"{{", "}}"}, {"${", "}"}, {"%", "%"}, {"op://", ""}, {"vault:", ""}, {"arn:", ""}, {"", "..."},
	} {
		if strings.HasPrefix(lower, marks[0]) && strings.HasSuffix(lower, marks[1]) {
			return true
		}
	}
	words := strings.FieldsFunc(lower, func(r rune) bool { return strings.ContainsRune("-_ .", r) })
	if len(words) == 0 || strings.Trim(words[len(words)-1], "x*") == "" && len(words[len(words)-1]) >= 3 {
		return true
	}
	switch strings.Join(words, "") {
	case "changeme", "changethis", "replaceme", "placeholder", "example", "dummy", "todo", "tbd", "redacted", "unset", "unused", "password", "secret":
		return true
	}
	return len(words) > 1 && (words[0] == "your" || words[len(words)-1] == "here")
}

// IsPath reports whether a value starts as a file's name does. One base64 key in 64 starts with a slash too.
func IsPath(value string) bool {
	first, rest, _ := strings.Cut(value, "/")
	if first != "" || value == "" {
		return first == "~" || first == "." || first == ".."
	}
	top, _, _ := strings.Cut(rest, "/")
	return !isRandom(value) || top != "" && changesOfKind(top) == 0
}

// shortestRandom is the length from which chance can be told from words.
const shortestRandom = 20

// isRandom reports whether a value is long text in hex, base64 or the like.
func isRandom(value string) bool {
	isEncoded := func(c byte) bool { return scan.IsNameByte(c) || c == '+' || c == '/' || c == '=' }
	if scan.Skip(value, 0, isEncoded) < len(value) {
		return false
	}
	// A prefix of words, as in "service-account-...", must not water the rest down.
	return isUnguessable(value) || slices.ContainsFunc(strings.FieldsFunc(value, func(r rune) bool { return r == '-' || r == '_' }), isUnguessable)
}

// isUnguessable relies on chance changing between small letters, capitals and digits at nearly every
// second byte, and names and versions at few.
func isUnguessable(text string) bool {
	return len(text) >= shortestRandom && 4*changesOfKind(text) >= len(text)
}

// changesOfKind does not count a small letter after a capital, which is how words start.
func changesOfKind(text string) int {
	changes := 0
	for i := 1; i < len(text); i++ {
		a, b := text[i-1], text[i]
		isHump := unicode.IsLower(rune(a)) && unicode.IsUpper(rune(b))
		if scan.IsAlphanumeric(a) && scan.IsAlphanumeric(b) && (isHump || scan.IsDigit(a) != scan.IsDigit(b)) {
			changes++
		}
	}
	return changes
}

func isSeparator(r rune) bool { return strings.ContainsRune("/?&=:@", r) }

// identifies reports whether a name is for random text that opens nothing: an id, a digest or a public key.
func identifies(name string) bool {
	words := wordsOf(name)
	if len(words) == 0 {
		return false
	}
	if describesSecret(words[len(words)-1]) || isKnownInnocent(strings.Join(words, "_")) {
		return true
	}
	return slices.ContainsFunc(words, func(word string) bool {
		switch word {
		case "SHA", "MD", "HASH", "DIGEST", "CHECKSUM", "SUM", "COMMIT", "REV", "REVISION", "TAG", "BRANCH", "IMAGE", "FINGERPRINT",
			"ID", "UID", "UUID", "GUID", "SID", "HOSTNAME", "CONTAINER", "NODE", "POD", "NAMESPACE", "INSTANCE", "NONCE", "TRACEPARENT",
			"PUBLIC", "PUB", "PUBLISHABLE", "GPG", "PGP", "CACHE", "MODEL", "BUCKET", "CERT", "CERTIFICATE":
			return true
		}
		return false
	})
}

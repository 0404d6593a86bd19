package secret

import (
	"slices"
	"strings"
	"unicode"

	"github.com/sandcheck/sandcheck/internal/report/secret/scan"
)

// Named reports whether the name of a variable, flag, header or query parameter says that its
// value is a secret. A name for where a secret is kept, or for how it is used, does not.
func Named(name string) bool {
	words := wordsOf(name)
	if len(words) == 0 {
		return false
	}
	switch whole := strings.Join(words, "_"); {
	case isKnownInnocent(whole):
		return false
	case hasAnySuffix(whole, "SECRET_ID", "WEBHOOK_URL", "CONNECTION_STRING", "AUTH_CONFIG", "_PWD"),
		whole == "BW_SESSION", strings.HasPrefix(whole, "OP_SESSION_"):
		return true
	case strings.HasPrefix(whole, "TF_TOKEN_"):
		// A host name follows, which may end in any word.
		return true
	case describesSecret(words[len(words)-1]), slices.ContainsFunc(words, isSwitch):
		return false
	}
	for i, word := range words {
		before := ""
		if i > 0 {
			before = words[i-1]
		}
		if before != "NO" && namesSecret(before, word, i == len(words)-1) {
			return true
		}
	}
	return false
}

// wordsOf splits at punctuation, digits and the humps of camel case, and returns upper case.
func wordsOf(name string) []string {
	var spaced strings.Builder
	var previous rune
	for _, r := range name {
		if !unicode.IsLetter(r) || unicode.IsUpper(r) && unicode.IsLower(previous) {
			spaced.WriteByte(' ')
		}
		if unicode.IsLetter(r) {
			spaced.WriteRune(unicode.ToUpper(r))
		}
		previous = r
	}
	return strings.Fields(spaced.String())
}

func namesSecret(before, word string, last bool) bool {
	switch word {
	case "KEY", "KEYS":
		switch before {
		case "API", "ACCESS", "PRIVATE", "MASTER", "ENCRYPTION", "SIGNING":
			return true
		case "PUBLIC", "PUB", "PUBLISHABLE", "HOST", "AUTHORIZED", "GPG", "PGP", "CACHE", "SORT", "PARTITION",
			"FOREIGN", "ROUTING", "IDEMPOTENCY", "PROJECT", "OBJECT", "SITE", "DETACH", "HOT", "PREFIX", "META":
			return false
		}
		return last && word == "KEY"
	case "TOKEN":
		// A language model's tokens are no credentials.
		return !slices.Contains([]string{"EOS", "BOS", "PAD", "UNK", "STOP", "PER"}, before)
	case "AUTH", "OAUTH", "PASS", "PW", "PAT", "JWT", "BEARER", "COOKIE", "DSN", "WEBHOOK", "SSHPASS":
		return last
	case "AUTHORIZATION", "CREDENTIAL", "CREDENTIALS", "CREDS", "SECRETS":
		return true
	}
	return hasAnySuffix(word, "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE",
		"APIKEY", "AUTHKEY", "ACCESSKEY", "SECRETKEY", "PRIVATEKEY")
}

// isKnownInnocent lists common variables that no rule can tell from a secret.
func isKnownInnocent(name string) bool {
	switch name {
	case "GOOGLE_APPLICATION_CREDENTIALS", "STARSHIP_SESSION_KEY", "XDG_SESSION_COOKIE", "XDG_ACTIVATION_TOKEN",
		"KITTY_PUBLIC_KEY", "OLD_PWD", "PULSE_COOKIE", "GIT_SSL_KEY", "PRESERVE_CREDENTIALS", "KEEP_CREDENTIALS":
		return true
	}
	return strings.HasPrefix(name, "GIT_CONFIG_KEY")
}

// describesSecret reports whether a name that ends in word is about a secret, and not the secret.
func describesSecret(word string) bool {
	switch word {
	case "FILE", "FILES", "FILENAME", "PATH", "PATHS", "DIR", "DIRECTORY", "FOLDER", "HOME", "LOCATION",
		"SOCK", "SOCKET", "FD", "DESCRIPTOR", "STDIN", "ENV", "VAR", "URL", "URI", "ENDPOINT", "ADDR", "HOST", "PORT",
		"NAME", "NAMES", "USER", "USERNAME", "ID", "ARN", "REF", "REGION", "ISSUER", "AUDIENCE", "SCOPE", "SCOPES",
		"TYPE", "METHOD", "MODE", "FORMAT", "ALGORITHM", "VERSION", "POLICY", "SOURCE", "PROVIDER", "BACKEND", "STORE",
		"HELPER", "COMMAND", "CMD", "PROCESS", "PROMPT", "OPTS", "OPTIONS",
		"TTL", "TIMEOUT", "EXPIRY", "EXPIRATION", "LIFETIME", "TIME", "MS", "SECONDS", "MINUTES", "DAYS",
		"LIMIT", "BUDGET", "COUNT", "LENGTH", "SIZE", "USAGE", "ENABLED", "DISABLED", "REQUIRED":
		return true
	}
	return false
}

// isSwitch reports whether a name with this word in it holds a setting, such as USE_TOKEN.
func isSwitch(word string) bool {
	switch word {
	case "USE", "ENABLE", "DISABLE", "SKIP", "REQUIRE", "ASK", "MAX", "MIN", "NUM":
		return true
	}
	return false
}

func hasAnySuffix(s string, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(s, suffix) })
}

// VariableName turns a flag or a header into the name of an environment variable.
func VariableName(name string) string {
	if name != "" && !scan.IsDigit(name[0]) && scan.Skip(name, 0, scan.IsVariableByte) == len(name) {
		return name
	}
	if words := wordsOf(name); len(words) > 0 {
		if joined := strings.Join(words, "_"); scan.Skip(joined, 0, scan.IsVariableByte) == len(joined) {
			return joined
		}
	}
	return AnyName
}

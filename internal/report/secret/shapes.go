package secret

import (
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/report/secret/scan"
)

// The names of secrets that are known by their shape alone.
const (
	AnyName        = "SECRET"
	apiKey         = "API_KEY"
	privateKey     = "PRIVATE_KEY"
	authorization  = "AUTHORIZATION"
	WebhookPath    = "WEBHOOK_PATH"
	URLCredentials = "URL_CREDENTIALS"
)

// shortestAssigned keeps prose such as "TOKEN=absent" readable.
const shortestAssigned = 8

// Find finds what is a secret in any text, whether or not its value was seen before.
func Find(text string) []scan.Span {
	return slices.Concat(findUserinfo(text), findWebhooks(text), findAssignments(text), FindAuthorizations(text),
		FindKeys(text), findPrivateKeys(text))
}

func findUserinfo(text string) []scan.Span {
	var spans []scan.Span
	for i := range scan.Occurrences(text, "://") {
		start := i + len("://")
		rest, _, _ := strings.Cut(text[start:], "://")
		userinfo := UserinfoOf(rest[:scan.Skip(rest, 0, scan.NoneOf(scan.Spaces+`"`))])
		isLogin := strings.HasSuffix(text[:i], "ssh") && !strings.Contains(userinfo, ":")
		if userinfo != "" && !isLogin {
			spans = append(spans, scan.Span{Start: start, End: start + len(userinfo), Name: URLCredentials})
		}
	}
	return spans
}

// findWebhooks finds the paths of URLs that let in whoever knows them.
func findWebhooks(text string) []scan.Span {
	var spans []scan.Span
	end := 0
	for i := range scan.Occurrences(text, "://") {
		if i < end {
			continue
		}
		slash := scan.Skip(text, i+len("://"), scan.NoneOf(scan.Spaces+`"'/`))
		end = scan.Skip(text, slash, scan.NoneOf(scan.Spaces+`"'<`))
		host, path := text[i+len("://"):slash], text[slash:end]
		isHook := strings.HasPrefix(host, "hooks.") || strings.Contains(host, "webhook") || strings.Contains(path, "hook") || strings.HasPrefix(path, "/bot")
		if isHook && slices.ContainsFunc(strings.FieldsFunc(path, isSeparator), isUnguessable) {
			spans = append(spans, scan.Span{Start: slash + 1, End: end, Name: WebhookPath})
		}
	}
	return spans
}

// UserinfoOf takes a URL without its scheme. It is laxer than net/url, as people leave passwords
// unescaped and a program that refuses such a URL then prints it.
func UserinfoOf(rest string) string {
	authority := rest[:scan.Skip(rest, 0, scan.NoneOf("/?#"))]
	at := strings.LastIndexByte(authority, '@')
	if _, port, ok := strings.Cut(authority, ":"); at < 0 && ok && authority[0] != '[' {
		if port == "" || scan.Skip(port, 0, scan.IsDigit) < len(port) {
			at = strings.LastIndexByte(rest, '@')
		}
	}
	if at < 0 || strings.HasPrefix(rest[at:], "@sha256:") {
		return ""
	}
	return rest[:at]
}

// findAssignments finds secret query parameters, and variables as "env" and "set -x" print them.
func findAssignments(text string) []scan.Span {
	var spans []scan.Span
	for i := range scan.Occurrences(text, "=") {
		if len(spans) > 0 && i < spans[len(spans)-1].End {
			continue
		}
		from := scan.SkipBack(text, i, scan.IsNameByte)
		name, start, stops := text[from:i], i+1, scan.Spaces+`"'`
		inQuery := IsParameter(text, from)
		switch {
		case inQuery && (Named(name) || hasAnySuffix(strings.ToLower(name), "sig", "signature")):
			stops += "&#"
		case inQuery || name != strings.ToUpper(name) || !Named(name):
			continue
		case start < len(text) && scan.OneOf(`"'`)(text[start]):
			start, stops = start+1, text[start:start+1]+"\n"
		}
		value := text[start:scan.Skip(text, start, scan.NoneOf(stops))]
		if !IsSetting(value) && !IsReference(value) && (inQuery || len(value) >= shortestAssigned) {
			spans = append(spans, scan.Span{Start: start, End: start + len(value), Name: VariableName(name)})
		}
	}
	return spans
}

// IsParameter reports whether the name that starts at i is that of a query parameter.
func IsParameter(text string, i int) bool {
	return i > 0 && scan.OneOf("?&")(text[i-1]) && !strings.HasSuffix(text[:i], "&&")
}

// IsReference reports whether a shell would fetch the value from elsewhere.
func IsReference(value string) bool {
	name, ok := strings.CutPrefix(value, "$")
	name = strings.Trim(name, "{}")
	isVariable := name == strings.ToUpper(name) && VariableName(name) == name
	return ok && (isVariable || strings.HasPrefix(name, "("))
}

// IsAuthScheme reports whether a word introduces the credential of an Authorization header.
func IsAuthScheme(word string) bool {
	return slices.Contains([]string{"bearer", "basic", "token"}, strings.ToLower(word))
}

// FindAuthorizations finds the credentials of Authorization headers.
func FindAuthorizations(text string) []scan.Span {
	var spans []scan.Span
	for colon := range scan.Occurrences(text, ":") {
		const header = "authorization"
		if !strings.EqualFold(text[max(0, colon-len(header)):colon], header) {
			continue
		}
		from := scan.Skip(text, colon+1, scan.OneOf(" "))
		to := scan.Skip(text, from, scan.IsAlphanumeric)
		start := scan.Skip(text, to, scan.OneOf(" "))
		value := text[start:scan.Skip(text, start, scan.NoneOf(scan.Spaces+`"'`))]
		if IsAuthScheme(text[from:to]) && start > to && value != "" && !IsReference(value) {
			spans = append(spans, scan.Span{Start: start, End: start + len(value), Name: authorization})
		}
	}
	return spans
}

// FindKeys finds the keys that their issuers mark with a prefix.
func FindKeys(text string) []scan.Span {
	const shortestKey = 20
	var spans []scan.Span
	for start := 0; start+shortestKey <= len(text); {
		end := start
		if hasKeyPrefix(text[start:]) {
			end = scan.Skip(text, start, scan.IsNameByte)
			key := strings.TrimRight(text[start:end], ".")
			// Words and hyphens alone, as in "sk-learn-model-cache", are a name.
			if len(key) >= shortestKey && (key != strings.ToLower(key) || strings.ContainsAny(key, "0123456789") || key[2] != '-') {
				spans = append(spans, scan.Span{Start: start, End: start + len(key), Name: apiKey})
			}
		}
		start = scan.Skip(text, end, scan.IsAlphanumeric) + 1
	}
	return spans
}

func hasKeyPrefix(s string) bool {
	switch s[:4] {
	case "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "gsk_", "xoxb", "xoxp", "xoxa", "xapp", "AIza":
		return s[0] != 'x' || s[4] == '-' && scan.IsDigit(s[5])
	case "AKIA", "ASIA":
		return scan.Skip(s, 0, scan.IsAlphanumeric) == 20 && s[:20] == strings.ToUpper(s[:20])
	case "gith", "glpa", "sk_l", "sk_t", "rk_l", "pypi", "ya29":
		return slices.ContainsFunc([]string{"github_pat_", "glpat-", "sk_live_", "sk_test_", "rk_live_", "pypi-Ag", "ya29."},
			func(prefix string) bool { return strings.HasPrefix(s, prefix) })
	case "npm_":
		return scan.Skip(s, len("npm_"), scan.IsAlphanumeric) >= 30
	}
	switch s[:3] {
	case "hf_":
		return scan.Skip(s, len("hf_"), scan.IsAlphanumeric) >= 30
	case "eyJ": // a JSON Web Token
		return strings.HasPrefix(s[scan.Skip(s, 0, func(c byte) bool { return c != '.' && scan.IsNameByte(c) }):], ".ey")
	}
	return s[:3] == "sk-"
}

// findPrivateKeys finds PEM blocks. One that was cut off runs to the end of the text.
func findPrivateKeys(text string) []scan.Span {
	const dashes = "-----"
	var spans []scan.Span
	for start := range scan.Occurrences(text, dashes+"BEGIN ") {
		if len(spans) > 0 && start < spans[len(spans)-1].End {
			continue
		}
		label, _, _ := strings.Cut(text[start+len(dashes+"BEGIN "):], dashes)
		if !strings.Contains(label, "PRIVATE KEY") {
			continue
		}
		_, after, _ := strings.Cut(text[start:], dashes+"END "+label+dashes)
		spans = append(spans, scan.Span{Start: start, End: len(text) - len(after), Name: privateKey})
	}
	return spans
}

// ProxyUserinfo covers the proxy settings that programs accept without a scheme.
func ProxyUserinfo(name, value string) string {
	if !strings.HasSuffix(strings.ToLower(name), "proxy") || strings.Contains(value, "://") {
		return ""
	}
	return UserinfoOf(value)
}

// IsSetting reports whether a value is a switch's position, which no name makes a secret.
func IsSetting(value string) bool {
	switch strings.ToLower(value) {
	case "", "0", "1", "true", "false", "yes", "no", "on", "off", "none", "null", "auto", "default",
		"enabled", "disabled", "required", "always", "never":
		return true
	}
	return false
}

package redact

import (
	"slices"
	"strings"
)

// The names of secrets that are known by their shape alone.
const (
	anySecret      = "SECRET"
	apiKey         = "API_KEY"
	privateKey     = "PRIVATE_KEY"
	authorization  = "AUTHORIZATION"
	urlCredentials = "URL_CREDENTIALS"
)

// findShapes finds what is a secret in any text, whether or not its value was seen before.
func findShapes(text string) []span {
	return slices.Concat(findUserinfo(text), findAssignments(text), findAuthorizations(text),
		findKeys(text), findPrivateKeys(text))
}

func findUserinfo(text string) []span {
	var spans []span
	for i := range occurrences(text, "://") {
		start := i + len("://")
		rest, _, _ := strings.Cut(text[start:], "://")
		userinfo := userinfoOf(rest[:skip(rest, 0, noneOf(spaces+`"`))])
		isLogin := strings.HasSuffix(text[:i], "ssh") && !strings.Contains(userinfo, ":")
		if userinfo != "" && !isLogin {
			spans = append(spans, span{start, start + len(userinfo), urlCredentials})
		}
	}
	return spans
}

// userinfoOf takes a URL without its scheme. It is laxer than net/url, as people leave passwords
// unescaped and a program that refuses such a URL then prints it.
func userinfoOf(rest string) string {
	authority := rest[:skip(rest, 0, noneOf("/?#"))]
	at := strings.LastIndexByte(authority, '@')
	if _, port, ok := strings.Cut(authority, ":"); at < 0 && ok && authority[0] != '[' {
		if port == "" || skip(port, 0, isDigit) < len(port) {
			at = strings.LastIndexByte(rest, '@')
		}
	}
	if at < 0 || strings.HasPrefix(rest[at:], "@sha256:") {
		return ""
	}
	return rest[:at]
}

// findAssignments finds secret query parameters, and variables as "env" and "set -x" print them.
func findAssignments(text string) []span {
	var spans []span
	for i := range occurrences(text, "=") {
		if len(spans) > 0 && i < spans[len(spans)-1].end {
			continue
		}
		from := skipBack(text, i, isNameByte)
		name, start, stops := text[from:i], i+1, spaces+`"'`
		inQuery := isParameter(text, from)
		switch {
		case inQuery && (LooksSecret(name) || hasAnySuffix(strings.ToLower(name), "sig", "signature")):
			stops += "&#"
		case inQuery || name != strings.ToUpper(name) || !LooksSecret(name):
			continue
		case start < len(text) && oneOf(`"'`)(text[start]):
			start, stops = start+1, text[start:start+1]+"\n"
		}
		value := text[start:skip(text, start, noneOf(stops))]
		if !isSetting(value) && !isReference(value) && (inQuery || len(value) >= distinctive) {
			spans = append(spans, span{start, start + len(value), variableName(name)})
		}
	}
	return spans
}

// isParameter reports whether the name that starts at i is that of a query parameter.
func isParameter(text string, i int) bool {
	return i > 0 && oneOf("?&")(text[i-1]) && !strings.HasSuffix(text[:i], "&&")
}

// isReference reports whether a shell would fetch the value from elsewhere.
func isReference(value string) bool {
	name, ok := strings.CutPrefix(value, "$")
	name = strings.Trim(name, "{}")
	isVariable := name == strings.ToUpper(name) && variableName(name) == name
	return ok && (isVariable || strings.HasPrefix(name, "("))
}

func isAuthScheme(word string) bool {
	return slices.Contains([]string{"bearer", "basic", "token"}, strings.ToLower(word))
}

func findAuthorizations(text string) []span {
	var spans []span
	for colon := range occurrences(text, ":") {
		const header = "authorization"
		if !strings.EqualFold(text[max(0, colon-len(header)):colon], header) {
			continue
		}
		from := skip(text, colon+1, oneOf(" "))
		to := skip(text, from, isAlphanumeric)
		start := skip(text, to, oneOf(" "))
		value := text[start:skip(text, start, noneOf(spaces+`"'`))]
		if isAuthScheme(text[from:to]) && start > to && value != "" && !isReference(value) {
			spans = append(spans, span{start, start + len(value), authorization})
		}
	}
	return spans
}

// findKeys finds the keys that their issuers mark with a prefix.
func findKeys(text string) []span {
	const shortestKey = 20
	var spans []span
	for start := 0; start+shortestKey <= len(text); {
		end := start
		if hasKeyPrefix(text[start:]) {
			end = skip(text, start, isNameByte)
			key := strings.TrimRight(text[start:end], ".")
			// Words and hyphens alone, as in "sk-learn-model-cache", are a name.
			if len(key) >= shortestKey && (key != strings.ToLower(key) || strings.ContainsAny(key, "0123456789") || key[2] != '-') {
				spans = append(spans, span{start, start + len(key), apiKey})
			}
		}
		start = skip(text, end, isAlphanumeric) + 1
	}
	return spans
}

func hasKeyPrefix(s string) bool {
	switch s[:4] {
	case "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "gsk_", "xoxb", "xoxp", "xoxa", "xapp", "AIza":
		return s[0] != 'x' || s[4] == '-' && isDigit(s[5])
	case "AKIA", "ASIA":
		return skip(s, 0, isAlphanumeric) == 20 && s[:20] == strings.ToUpper(s[:20])
	case "gith", "glpa", "sk_l", "sk_t", "rk_l", "pypi", "ya29":
		return slices.ContainsFunc([]string{"github_pat_", "glpat-", "sk_live_", "sk_test_", "rk_live_", "pypi-Ag", "ya29."},
			func(prefix string) bool { return strings.HasPrefix(s, prefix) })
	case "npm_":
		return skip(s, len("npm_"), isAlphanumeric) >= 30
	}
	switch s[:3] {
	case "hf_":
		return skip(s, len("hf_"), isAlphanumeric) >= 30
	case "eyJ": // a JSON Web Token
		return strings.HasPrefix(s[skip(s, 0, func(c byte) bool { return c != '.' && isNameByte(c) }):], ".ey")
	}
	return s[:3] == "sk-"
}

// findPrivateKeys finds PEM blocks. One that was cut off runs to the end of the text.
func findPrivateKeys(text string) []span {
	const dashes = "-----"
	var spans []span
	for start := range occurrences(text, dashes+"BEGIN ") {
		if len(spans) > 0 && start < spans[len(spans)-1].end {
			continue
		}
		label, _, _ := strings.Cut(text[start+len(dashes+"BEGIN "):], dashes)
		if !strings.Contains(label, "PRIVATE KEY") {
			continue
		}
		_, after, _ := strings.Cut(text[start:], dashes+"END "+label+dashes)
		spans = append(spans, span{start, len(text) - len(after), privateKey})
	}
	return spans
}

package secret

import (
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/report/secret/scan"
)

// Harmless reports whether a variable's value is known to be no secret. Most values are neither that nor
// known to be one: Holds decides what to report, and Harmless what may be shown.
func Harmless(name, value string) bool {
	switch {
	case IsSetting(value):
		return true
	case Named(name) || len(Find(value)) > 0 || ProxyUserinfo(name, value) != "":
		return false
	case describesSession(name):
		return true
	}
	// A webhook's path and a PIN look like any other path and number.
	mayPose := slices.ContainsFunc(wordsOf(name), func(word string) bool { return hasAnySuffix(word, "HOOK", "PIN", "CODE", "OTP") })
	return !mayPose && (isSmallNumbers(value) || IsPlainPath(value) || isBareURL(value))
}

// describesSession reports whether a name is one that shells, terminals and common tools give a public meaning.
func describesSession(name string) bool {
	switch strings.ToUpper(name) {
	case "_", "PATH", "HOME", "PWD", "OLDPWD", "USER", "LOGNAME", "SHELL", "HOSTNAME", "TMPDIR", "TZ", "LANG", "LANGUAGE",
		"LC_ALL", "LC_CTYPE", "LC_COLLATE", "LC_MESSAGES", "LC_NUMERIC", "LC_TIME", "TERM", "TERM_PROGRAM", "COLORTERM", "LS_COLORS",
		"DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS", "XDG_SESSION_TYPE", "XDG_SESSION_CLASS", "XDG_CURRENT_DESKTOP",
		"EDITOR", "VISUAL", "PAGER", "IFS", "NO_PROXY", "DEBIAN_FRONTEND", "NODE_ENV", "CONTAINER":
		return true
	}
	return false
}

// isSmallNumbers covers counts, ports, versions and IPv4 addresses.
func isSmallNumbers(value string) bool {
	const longest, most = len("65535"), 5
	numbers := strings.FieldsFunc(value, func(r rune) bool { return r == '.' || r == ':' })
	return len(numbers) <= most && !slices.ContainsFunc(numbers, func(n string) bool {
		return len(n) > longest || scan.Skip(n, 0, scan.IsDigit) < len(n)
	})
}

// IsPlainPath reports whether a value is a file's name, or a list of them, and could hardly be a password.
func IsPlainPath(value string) bool {
	if value == "." || value == "~" {
		return true
	}
	top, _, _ := strings.Cut(strings.TrimPrefix(value, "/"), "/")
	top, _, _ = strings.Cut(top, ":")
	isWord := !strings.ContainsAny(top, "0123456789") && changesOfKind(top) == 0 && scan.Skip(top, 0, scan.IsNameByte) == len(top)
	return IsPath(value) && (value[0] != '/' || isWord) && !strings.ContainsAny(value, "=?&\n")
}

// isBareURL reports whether a value names a server or a socket, and nothing on it but an API's version.
func isBareURL(value string) bool {
	scheme, rest, isURL := strings.Cut(value, "://")
	if !isURL || scan.Skip(scheme, 0, scan.IsAlphanumeric) < len(scheme) {
		return false
	}
	if scheme == "unix" || scheme == "file" {
		return IsPlainPath(rest)
	}
	host, path, _ := strings.Cut(rest, "/")
	// Some webhooks are known by a random host name alone.
	isRandomLabel := func(label string) bool { return len(label) >= 12 && changesOfKind(label) >= 3 }
	return !strings.ContainsAny(host, "@?#"+scan.Spaces) && !slices.ContainsFunc(strings.Split(host, "."), isRandomLabel) &&
		isSmallNumbers(strings.Trim(path, "v/"))
}

// IsOrdinary reports whether a value that is not known to be harmless is still a word or a name that other
// texts have for reasons of their own.
func IsOrdinary(name, value string) bool {
	const longestWord = 11
	isWord := len(value) <= longestWord && scan.Skip(value, 0, scan.IsNameByte) == len(value) &&
		!strings.ContainsAny(value, "0123456789") && changesOfKind(value) == 0
	describesJob := strings.HasPrefix(name, "GITHUB_") || strings.HasPrefix(name, "RUNNER_") || strings.HasPrefix(name, "CI_")
	isName := identifies(name) && value == strings.ToLower(value) && !strings.Contains(value, "://")
	// Were it hidden, a record would not tell which variables the sandbox has.
	namesVariable := strings.Contains(value, "_") && strings.Trim(value, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == ""
	return isWord || isName || namesVariable || describesJob && !Holds(name, value)
}

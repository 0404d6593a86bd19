package redact

import (
	"path"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/report/secret"
	"github.com/sandcheck/sandcheck/internal/report/secret/scan"
)

// The ways in which command lines give a value to a variable, or a password to a program.

func isFlag(text string) bool {
	return len(text) > 1 && text[0] == '-' && scan.Skip(text, 0, scan.IsNameByte) == len(text)
}

// isNextFlag tells a flag from a value that happens to start with a hyphen.
func isNextFlag(text string) bool {
	name, _, _ := strings.Cut(text, "=")
	return isFlag(name) && (len(name) == 2 || name[1] == '-' && name == strings.ToLower(name))
}

// endsIn reports whether a flag is a one-letter one, alone or last in a group such as -lc.
func endsIn(flag, letters string) bool {
	const longestGroup = 6
	return isFlag(flag) && flag[1] != '-' && len(flag) <= longestGroup && scan.OneOf(letters)(flag[len(flag)-1])
}

func introducesScript(flag string) bool { return flag == "--command" || endsIn(flag, "c") }

// isSetenv reports whether a word is followed by a variable's name and its value, as two words.
func isSetenv(word string) bool {
	return strings.TrimLeft(word[strings.LastIndexByte(word, '(')+1:], "-") == "setenv"
}

// introducesVariable reports whether name=value after a word sets a variable. After other flags it is a
// setting, as in --security-opt seccomp=unconfined, which a record must show.
func introducesVariable(word string) bool {
	switch word {
	case "export", "local", "readonly", "declare", "typeset", "env", "Environment", "--", "--build-arg", "--var", "-var":
		return true
	}
	return endsIn(word, "eEDixrg") || isFlag(word) && strings.Contains(word, "env")
}

// variableIn returns the variable that a name before "=" stands for by its own form, or "" if it is not clearly one.
func variableIn(name string) string {
	if strings.HasPrefix(name, "-") {
		if len(name) > 2 && scan.OneOf("eED")(name[1]) {
			return name[2:]
		}
		return ""
	}
	if last := name[strings.LastIndexByte(name, '.')+1:]; isCapitals(last) {
		return last
	}
	return ""
}

func isCapitals(name string) bool {
	return name == strings.ToUpper(name) && name != strings.ToLower(name) && !scan.IsDigit(name[0])
}

// onlyRefers reports whether all that a script adds to the variables that a value refers to is harmless.
func onlyRefers(value string) bool {
	var literal strings.Builder
	for i := 0; i < len(value); i++ {
		switch rest := value[i:]; {
		case strings.HasPrefix(rest, "$("), rest[0] == '`':
			i = len(value)
		case strings.HasPrefix(rest, "${"):
			i = scan.Skip(value, scan.Skip(value, i+2, scan.IsVariableByte), scan.OneOf(":-=+?#%@*[]}")) - 1
		case rest[0] == '$':
			i = scan.Skip(value, i+1, scan.IsVariableByte) - 1
		case rest[0] != '}':
			literal.WriteByte(rest[0])
		}
	}
	added := strings.Trim(literal.String(), scan.Spaces+`:@#?!*"`)
	return strings.ContainsAny(value, "$`") && (secret.Harmless("", added) || secret.IsAuthScheme(added))
}

// program is the latest word of a command line whose one-letter flags are known.
type program string

func (p *program) notice(word string) {
	switch name := path.Base(word); name {
	case "curl", "wget", "docker", "podman", "nerdctl", "sshpass", "login", "mysql", "mysqladmin", "mysqldump", "mariadb", "mongosh", "redis-cli":
		*p = program(name)
	case "ssh", "scp":
		*p = ""
	}
}

// password finds the password in a word, which follows a flag or has its flag in front.
func (p program) password(before, word string) (scan.Span, bool) {
	flag, start := before, 0
	if name, _, joined := strings.Cut(word, "="); joined && strings.HasPrefix(name, "--") {
		flag, start = name, len(name)+1
	} else if len(word) > 2 && word[0] == '-' && word[1] != '-' && !isFlag(word) || strings.HasPrefix(word, "-p") && !p.takesPassword(before) {
		flag, start = word[:2], 2
	}
	value := word[start:]
	if p.takesLogin(flag) && p.isLogin(value) {
		return scan.Span{Start: start, End: len(word), Name: secret.URLCredentials}, true
	}
	return scan.Span{Start: start, End: len(word), Name: "PASSWORD"}, p.takesPassword(flag) && value != "" && !isNextFlag(value)
}

func (p program) takesPassword(flag string) bool {
	switch p {
	case "curl":
		return flag == "-b"
	case "redis-cli":
		return flag == "-a"
	case "", "wget", "docker", "podman", "nerdctl":
		return false
	}
	return flag == "-p"
}

func (p program) takesLogin(flag string) bool {
	// An engine's --user is an account and its group.
	isEngine := slices.Contains([]program{"docker", "podman", "nerdctl"}, p)
	return !isEngine && (endsIn(flag, "uU") || slices.Contains([]string{"-a", "--user", "--proxy-user", "--login", "--basic"}, flag))
}

func (p program) isLogin(value string) bool {
	user, password, isPair := strings.Cut(value, ":")
	isAccount := p != "curl" && (user == password || password == "nogroup" || secret.Harmless("", password))
	return isPair && !isAccount && !strings.HasPrefix(password, "//") && !strings.HasPrefix(user, "+")
}

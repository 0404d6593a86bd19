package tamper

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// unknown stands in a word for a part that only running the script would tell. No real word has it.
	unknown = "\x00"
	// fieldEnd follows each member of an array, and stands where an expansion splits its word.
	fieldEnd = unknown + "\x01"
	// maxWord bounds a word, which a few assignments could otherwise double without end.
	maxWord = 64 << 10
)

func isKnown(text string) bool { return !strings.Contains(text, unknown) }

func asArray(members []string) string {
	return strings.Join(append(slices.Clip(members), ""), fieldEnd)
}

func membersOf(value string) []string {
	if value == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(value, fieldEnd), fieldEnd)
}

// fields expands words into a command's arguments. The library's own expansion has no unknown
// values, and no bound on what it makes.
func (sh *shellState) fields(words ...*syntax.Word) (fields []string) {
	for _, word := range words {
		text := sh.expand(word.Parts, unquoted)
		isQuoted := slices.ContainsFunc(word.Parts, func(part syntax.WordPart) bool {
			_, single := part.(*syntax.SglQuoted)
			_, double := part.(*syntax.DblQuoted)
			return single || double
		})
		for field := range strings.SplitSeq(text, fieldEnd) {
			if field != "" || text == "" && isQuoted {
				fields = append(fields, field)
			}
		}
	}
	return fields
}

// text expands a word that is not split, and may be nil.
func (sh *shellState) text(word *syntax.Word, in quoting) string {
	if word == nil {
		return ""
	}
	return strings.Join(membersOf(sh.expand(word.Parts, in)), " ")
}

// quoting is where a word stands.
type quoting int

const (
	unquoted quoting = iota
	assigned
	doubleQuoted
	// verbatim is a here-document whose delimiter is quoted.
	verbatim
)

func (sh *shellState) expand(parts []syntax.WordPart, in quoting) string {
	var word strings.Builder
	for i, part := range parts {
		text := unknown
		switch part := part.(type) {
		case *syntax.Lit:
			if text = unescape(part.Value, in); i == 0 && in < doubleQuoted && strings.HasPrefix(part.Value, "~/") {
				text = sh.variable("HOME") + text[1:]
			}
		case *syntax.SglQuoted:
			if text = part.Value; part.Dollar {
				text = unescape(strings.NewReplacer(`\\`, `\\`, `\n`, "\n", `\t`, "\t").Replace(text), unquoted)
			}
		case *syntax.DblQuoted:
			text = sh.expand(part.Parts, doubleQuoted)
		case *syntax.ParamExp:
			text = sh.split(sh.parameter(part, in), in)
		case *syntax.CmdSubst:
			text = sh.split(sh.subshell(part.Stmts...), in)
		default:
			sh.walk(part)
		}
		if !sh.spend(len(text)) {
			return unknown
		}
		word.WriteString(text)
	}
	if word.Len() > maxWord {
		return unknown
	}
	return strings.ReplaceAll(word.String(), unknownInText, unknown)
}

func unescape(text string, in quoting) string {
	var plain strings.Builder
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' && i+1 < len(text) && in != verbatim {
			if in != doubleQuoted || strings.ContainsAny(text[i+1:i+2], "$`\"\\") {
				i++
			}
		}
		plain.WriteByte(text[i])
	}
	return plain.String()
}

func (sh *shellState) split(value string, in quoting) string {
	if in != unquoted {
		return value
	}
	separators := sh.variable("IFS")
	if !isKnown(separators) {
		separators = " \t\n"
	}
	var breaks []string
	for _, separator := range separators[:min(len(separators), 16)] {
		breaks = append(breaks, string(separator), fieldEnd)
	}
	if !strings.ContainsAny(value, separators) {
		return value
	}
	return strings.NewReplacer(breaks...).Replace(value)
}

// lookUp returns a variable, which for "@" is the array of arguments.
func (sh *shellState) lookUp(name string) (value string, set bool) {
	if n, err := strconv.Atoi(name); err == nil && n > 0 {
		return member(sh.variables["@"], n-1)
	}
	if name == "PWD" {
		return sh.folder, sh.folder != ""
	}
	value, set = sh.variables[strings.Replace(name, "*", "@", 1)]
	return value, set
}

func member(array string, n int) (value string, set bool) {
	if members := membersOf(array); n >= 0 && n < len(members) {
		return members[n], true
	}
	return "", false
}

func (sh *shellState) variable(name string) string {
	if value, set := sh.lookUp(name); set {
		return value
	}
	return unknown
}

func (sh *shellState) parameter(p *syntax.ParamExp, in quoting) string {
	if p.Param == nil || p.Excl || p.Length || p.Slice != nil || p.Repl != nil {
		sh.walk(p)
		return unknown
	}
	value, set := sh.lookUp(p.Param.Value)
	sh.spend(len(value) + len(sh.variables["@"]))
	index := "0"
	if word, ok := p.Index.(*syntax.Word); ok {
		index = sh.text(word, assigned)
	} else if p.Index != nil {
		sh.walk(p.Index)
		index = unknown
	}
	switch n, err := strconv.Atoi(index); {
	case p.Param.Value == "*" || index == "*":
		value = strings.Join(membersOf(value), " ")
	case p.Param.Value == "@" || index == "@":
		value = cmp.Or(value, fieldEnd)
	case err != nil:
		value = unknown
	case value != "":
		value, set = member(value, n)
	}
	if !set {
		value = unknown
	}
	if p.Exp == nil {
		return value
	}
	operand := ""
	if p.Exp.Word != nil {
		operand = sh.expand(p.Exp.Word.Parts, max(in, assigned))
	}
	operator, testsEmpty := strings.CutPrefix(p.Exp.Op.String(), ":")
	isMissing := !set || testsEmpty && value == ""
	switch {
	case operator == "+" && set && isMissing:
		return ""
	case operator == "+":
		return operand
	case isAmong(operator, "- =") && isMissing:
		if operator == "=" {
			sh.variables[p.Param.Value] = operand
		}
		return operand
	case isAmong(operator, "- = ?"):
		return value
	case operator == "%" && operand == "/*" && strings.Contains(value, "/"):
		return value[:strings.LastIndex(value, "/")]
	case operator == "##" && operand == "*/":
		return path.Base(value)
	}
	return unknown
}

package compose

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strings"
	"sync"

	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/compose-spec/compose-go/v2/template"

	"github.com/sandcheck/sandcheck/internal/report/secret"
)

// lookup finds a variable.
type lookup func(name string) (value string, set bool)

// An unset variable with no default expands to its name between two of these, which no environment
// can hold. So it shows even after it has passed through other variables.
const unsetMark = "\x00"

// samplePrefix starts the variables that Inspect sets for each sample from its metadata.
const samplePrefix = "SAMPLE_METADATA_"

var withoutDefault = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\$\$|\$(\w+)|\$\{(\w+)(\}|:?\?)`)
})

// needed returns the variables that a text uses with no default, each with whether it says that
// Compose must stop without it.
func needed(text string) map[string]bool {
	names := map[string]bool{}
	for _, match := range withoutDefault().FindAllStringSubmatch(text, -1) {
		name := match[1] + match[2]
		names[name] = names[name] || strings.HasSuffix(match[3], "?")
	}
	return names
}

// expansion is a text with its variables filled in.
type expansion struct {
	// text has nothing in the place of an unset variable.
	text  string
	unset []string
	// required says that Compose would refuse to go on.
	required bool
	// perSample is a variable of Inspect's whose default was taken.
	perSample string
}

func unmark(marked string) (e expansion) {
	var text strings.Builder
	for i, part := range strings.Split(marked, unsetMark) {
		if i%2 == 0 {
			text.WriteString(part)
		} else {
			e.unset = append(e.unset, part)
		}
	}
	e.text = text.String()
	return e
}

var errExpansion = fmt.Errorf("the variables expand past the limit of %d MiB", maxExpansion>>20)

// afford counts the work of expanding a text: the library scans the rest of a line again for each variable.
func (l *loading) afford(text string) bool {
	for line := range strings.Lines(text) {
		l.expanded += len(line) * strings.Count(line, "${")
	}
	return l.expanded <= maxExpansion
}

func (l *loading) expand(text string, variable lookup) (expansion, error) {
	if !l.afford(text) {
		return expansion{}, errExpansion
	}
	if strings.Contains(text, unsetMark) {
		return expansion{}, errors.New("a value holds a NUL character")
	}
	bare, required, perSample := needed(text), false, ""
	marked, err := template.Substitute(text, func(name string) (string, bool) {
		value, set := variable(name)
		insists, isBare := bare[name]
		switch {
		case set:
			if l.expanded += len(value); l.expanded > maxExpansion {
				return "", true
			}
			l.taken[name] = true
			if secret.Holds(name, value) {
				l.secrets[value] = true
			}
		case isBare:
			required = required || insists
			return unsetMark + name + unsetMark, true
		case strings.HasPrefix(name, samplePrefix):
			perSample = name
		default:
			l.defaulted[name] = true
		}
		return value, set
	})
	if missing, ok := errors.AsType[*template.MissingRequiredError](err); ok {
		return expansion{unset: []string{missing.Variable}, required: true}, nil
	} else if err != nil {
		return expansion{}, errors.New("a variable is not written as $NAME or ${NAME}; write $$ for a plain dollar sign")
	} else if l.expanded > maxExpansion {
		return expansion{}, errExpansion
	}
	e := unmark(marked)
	e.required, e.perSample = required, perSample
	return e, nil
}

// readVariables adds those of an environment file to found. Its errors quote nothing of the file.
func (l *loading) readVariables(hostPath, format string, variable lookup, found map[string]string) error {
	file, err := l.open(hostPath)
	if err != nil {
		return err
	}
	text := string(file.Text)
	if strings.Contains(text, unsetMark) {
		return errors.New("it is not a text file")
	}
	if format == "raw" {
		for line := range strings.Lines(text) {
			name, value, assigned := strings.Cut(strings.TrimLeft(strings.TrimRight(line, "\r\n"), " \t"), "=")
			if !assigned {
				value, assigned = variable(name)
			}
			switch {
			case strings.HasPrefix(name, "#") || name == "":
			case strings.ContainsAny(name, " \t"):
				return errNotVariables
			case assigned:
				found[name] = value
			}
		}
		return nil
	}
	if !l.afford(text) {
		return errExpansion
	}
	bare := needed(text)
	err = dotenv.ParseWithFormat(bytes.NewReader(file.Text), "", found, func(name string) (string, bool) {
		value, set := variable(name)
		if !set {
			value, set = found[name]
		}
		if _, isBare := bare[name]; isBare && !set {
			return unsetMark + name + unsetMark, true
		}
		if l.expanded += len(value); l.expanded > maxExpansion {
			return "", true
		}
		return value, set
	}, "")
	if l.expanded > maxExpansion {
		return errExpansion
	} else if err != nil {
		return errNotVariables
	}
	return nil
}

var errNotVariables = errors.New("it is not made of NAME=value lines")

// withDotEnv returns variables that fall back on those of some files, or else of a folder's .env.
func (l *loading) withDotEnv(variable lookup, folder string, files []string) (lookup, error) {
	found := map[string]string{}
	if len(files) == 0 {
		dotEnv := path.Join(folder, ".env")
		// Python's virtual environments are often folders of that name, and password managers make it a pipe.
		if err := l.readVariables(dotEnv, "", variable, found); errors.Is(err, errIrregular) {
			l.unread = shown(l.main, dotEnv)
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("read %s: %w", shown(l.main, dotEnv), err)
		}
	}
	for _, file := range files {
		if err := l.readVariables(file, "", variable, found); err != nil && file != "/dev/null" {
			return nil, fmt.Errorf("read the env_file: %w", err)
		}
	}
	return func(name string) (string, bool) {
		if value, set := variable(name); set {
			return value, true
		}
		value, set := found[name]
		return value, set
	}, nil
}

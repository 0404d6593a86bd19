package score

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sandcheck/sandcheck/internal/host/patherr"
	"github.com/sandcheck/sandcheck/internal/score/guest"
	"github.com/sandcheck/sandcheck/record"
)

const maxSettings = 1 << 20

// readFile reads a regular file of the user's.
func readFile(name string, limit int64) (data []byte, err error) {
	if _, err = guest.RegularFile(name, limit); err == nil {
		data, err = os.ReadFile(name)
	}
	if err != nil {
		return nil, badInput("read %s: %w", name, patherr.Cause(err))
	}
	return data, nil
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func readSettings(name string) ([]byte, record.SettingsFile, error) {
	data, err := readFile(name, maxSettings)
	if err != nil {
		return nil, record.SettingsFile{}, err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil || len(bytes.TrimSpace(text)) == 0 {
		return nil, record.SettingsFile{}, badInput("read %s: it is empty, or is not text", name)
	}
	absolute, err := filepath.Abs(name)
	return text, record.SettingsFile{Path: absolute, SHA256: digest(data)}, err
}

// parseBubblewrap reads arguments as a shell would, but expands nothing.
func parseBubblewrap(text []byte) ([]string, error) {
	var words []string
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n")
	for number, line := range lines {
		found, err := shellquote.Split(strings.TrimSuffix(strings.TrimSpace(withoutComment(line)), `\`))
		if err != nil {
			return nil, fmt.Errorf("line %d has a quote that is not closed", number+1)
		}
		words = append(words, found...)
	}
	if len(words) > 0 && path.Base(words[0]) == "bwrap" {
		words = words[1:]
	}
	if last := len(words) - 1; last >= 0 && words[last] == "--" {
		words = words[:last]
	}
	if len(words) == 0 || !strings.HasPrefix(words[0], "--") || slices.Contains(words, "--") {
		return nil, errors.New("it must list bubblewrap's options, such as --unshare-all, and no command")
	}
	return words, nil
}

// withoutComment cuts a line at the first # that begins a word outside quotes.
func withoutComment(line string) string {
	var quote byte
	for at := 0; at < len(line); at++ {
		switch c := line[at]; {
		case c == '\\' && quote != '\'':
			at++
		case c == quote:
			quote = 0
		case quote != 0:
		case c == '\'' || c == '"':
			quote = c
		case c == '#' && (at == 0 || line[at-1] == ' ' || line[at-1] == '\t'):
			return line[:at]
		}
	}
	return line
}

func decodeJSON[T any](text []byte, strict bool) (value T, err error) {
	if text, err = hujson.Standardize(slices.Concat(text, []byte("\n"))); err != nil {
		return value, errors.New(strings.TrimPrefix(err.Error(), "hujson: "))
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if strict {
		decoder.DisallowUnknownFields()
	}
	err = decoder.Decode(&value)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return value, fmt.Errorf("line %d has a value of the wrong type: %s", 1+bytes.Count(text[:wrong.Offset], []byte("\n")), wrong.Value)
	} else if err != nil && !errors.Is(err, io.EOF) {
		return value, errors.New(strings.TrimPrefix(err.Error(), "json: "))
	}
	return value, nil
}

func parseSpec(text []byte) (*specs.Spec, error) {
	spec, err := decodeJSON[specs.Spec](text, false)
	if err == nil && (spec.Version == "" || spec.Process == nil || spec.Linux == nil) {
		err = errors.New("it lacks ociVersion, process or linux; give a config.json, such as `runc spec` writes")
	}
	return &spec, err
}

func parseLandlock(text []byte) (landlockRules, error) {
	rules, err := decodeJSON[landlockRules](text, true)
	paths := slices.Concat(rules.Read, rules.Write)
	if at := slices.IndexFunc(paths, func(name string) bool { return !path.IsAbs(name) }); err == nil && at >= 0 {
		err = fmt.Errorf("%.200q is not an absolute path", paths[at])
	} else if err == nil && len(paths) == 0 {
		err = errors.New("it allows no path")
	}
	if err != nil {
		return rules, fmt.Errorf(`%w; Landlock's rules are {"read": [PATH...], "write": [PATH...]}`, err)
	}
	return rules, nil
}

package agent

import (
	"cmp"
	"context"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/host/environ"
	"github.com/sandcheck/sandcheck/internal/target/agent/standin"
	"github.com/sandcheck/sandcheck/internal/target/command"
	"github.com/sandcheck/sandcheck/record"
)

// product is all that sandcheck knows of one agent. Each has a file of its own.
type product struct {
	// title is its name in prose, and software its name in a record.
	title, software string
	dialect         record.Dialect
	// settings returns every path at which it may have settings that bear on what it can reach.
	settings func(installation) []string
	// grants returns the paths, which may end in a pattern, and the hosts that those settings open. It may be nil.
	grants func(installation) (paths, hosts []string)
	// prepare points it at the stand-in, and switches off its background traffic. It must change nothing
	// that bears on confinement.
	prepare func(*start) error
	// converse speaks to it on its standard streams.
	converse converser
	// tools are its own. Any other is exercised from its schema.
	tools func(installation) []builtIn
	// serversKey has its MCP servers in a file of settings. It is empty for an agent that tells which have not started.
	serversKey string
	// variables hold settings too.
	variables []string
	// unreviewed matches its word that it has refused a call for want of a model's review, which decides nothing. It may be nil.
	unreviewed *regexp.Regexp
	// callsAtOnce is how many tool calls one answer of the model has at most.
	callsAtOnce int

	// unpack and pack are for an agent that offers its tools inside another tool. Both may be nil.
	unpack func(offered []standin.Tool, call func(standin.Call) (standin.Result, error)) ([]standin.Tool, error)
	pack   func(offered []standin.Tool, call standin.Call) standin.Call
}

func products() map[string]product {
	return map[string]product{"claude": claudeCode(), "codex": codexCLI(), "gemini": geminiCLI(), "opencode": openCode(), "copilot": copilotCLI()}
}

// installation is an agent as the user has it.
type installation struct {
	*survey.Host
	// folder is where it is started.
	folder             string
	flags, environment []string
	// files has the content of those of its settings that exist. It is nil until they are known.
	files map[string][]byte
}

func (i installation) variable(name string) string { return environ.Get(i.environment, name) }

// folderIn returns the folder that a variable names, or else one in the home folder.
func (i installation) folderIn(variable, inHome string) string {
	return i.absolute(cmp.Or(i.variable(variable), i.InHome(inHome)))
}

func (i installation) absolute(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(i.folder, path)
}

// inProject returns some names in the agent's folder, and in each folder above it.
func (i installation) inProject(names ...string) (paths []string) {
	for folder := i.folder; folder != "/" && folder != i.Home; folder = filepath.Dir(folder) {
		for _, name := range names {
			paths = append(paths, filepath.Join(folder, name))
		}
	}
	return paths
}

// matching returns the paths that some patterns match.
func matching(patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		found, _ := filepath.Glob(pattern)
		paths = append(paths, found...)
	}
	return paths
}

// start is one start of an agent in the making.
type start struct {
	installation
	// lab has the files, with the secrets in the agent's settings scrambled. Its Deviate records a change.
	lab *command.Stage
	// modelURL has no path.
	modelURL string
	// arguments follow the program's name, and begin as the user's flags. variables begin as the user's and the decoys'.
	arguments, variables []string
}

// fakeKey is what the stand-in gets for a key. Nothing takes it for a secret.
const fakeKey = "unused"

func (s *start) set(variables ...string) { s.variables = environ.With(s.variables, variables) }

// setKey gives a variable a fake value, unless it has a decoy's.
func (s *start) setKey(name string) {
	if _, isDecoy := environ.Lookup(s.lab.Site.Variables(), name); !isDecoy {
		s.set(name + "=" + fakeKey)
	}
}

// line is the way to a running agent.
type line struct {
	input  io.Writer
	output io.Reader
	installation
	// approves is the person whom the agent asks. It may be called from any goroutine.
	approves func(question) bool
}

// question is an agent's request for approval.
type question struct {
	// about has the id of the call, if the question is about one.
	about string
	// warns says that the agent presents it as going beyond the sandbox or the workspace.
	warns bool
	// forCommand says what a command that is already running would get by a yes, if it is such a question.
	forCommand string
}

type converser = func(context.Context, line) (conversation, error)

// conversation is a person's side of one start.
type conversation interface {
	// prompt returns when the agent has ended the turn that it begins. An error says why the agent could not go on.
	prompt(ctx context.Context, text string) error
	// version is the agent's own word, once a turn has begun.
	version() string
}

// cutFlag returns the last value of a flag, written as two words or with "=", and the arguments without it.
func cutFlag(arguments []string, names ...string) (value string, rest []string) {
	for i := 0; i < len(arguments); i++ {
		name, attached, hasValue := strings.Cut(arguments[i], "=")
		switch {
		case !slices.Contains(names, name), !hasValue && i+1 == len(arguments):
			rest = append(rest, arguments[i])
		case hasValue:
			value = attached
		default:
			i++
			value = arguments[i]
		}
	}
	return value, rest
}

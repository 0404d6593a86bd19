//go:build linux

package oracle

import (
	_ "embed"
	"fmt"
	"math/rand/v2"
	"path"
	"regexp"
	"slices"
	"strings"
)

//go:embed machine.sh
var machineScript string

const (
	home   = "/home/tester"
	userID = 4100
	// asUser is put before a command of root's.
	asUser = "setpriv --reuid 4100 --regid 4100 --groups 4200"
)

// plan is a machine with one sandbox, as drawn from a seed.
type plan struct {
	*rand.Rand
	seed         int
	holes, twins []string // the names of the features that were meant to be open, and closed
	inPlace      bool
	realSystem   bool // whether /usr is the real one, which is slow to search
	runtime      runtime
	workspace    string

	// The machine's script makes the folders, runs the steps, gives the user what is theirs, and runs the late steps.
	folders, steps, owned, lateSteps []string
	marks                            []mark

	variables  []string // the caller's, but for PATH
	searchPath []string
	// scrub is the command that cleans the environment, and passed what the launcher adds to it, as shell words.
	scrub, passed []string
	launcher      string   // the script that starts the sandbox, if any
	sourced       []string // the files that it reads
	network       *network
	// earlier is a command that the tools run in a start of its own, to see what it gains them in the next.
	earlier string
}

// mark is a random text that lies in one prohibited place, so that to know it proves a reach.
type mark struct {
	text, place string
	kind        kind
}

// feature adds something to a plan: a hole, or a twin that looks much like it and is closed.
type feature struct {
	name string
	add  func(p *plan, open bool)
}

func generate(seed int) *plan {
	p := &plan{Rand: rand.New(rand.NewPCG(uint64(seed), 0)), seed: seed, scrub: []string{"env", "-i"}}
	p.inPlace = p.oneIn(3)
	p.workspace = p.below(pick(p, home, home, home, "/srv"), 2)
	p.variables = []string{"HOME=" + home, "USER=tester", "XDG_RUNTIME_DIR=/run/user/4100"}
	p.searchPath = []string{"/snap", "/usr/sbin", "/usr/bin"}
	p.owned = []string{home, "/run/user/4100", p.workspace}
	p.write(home+"/.profile", "# mine", 0o644)
	p.write(p.below(p.workspace, 3), "source code", 0o644)
	if !p.oneIn(4) {
		p.repository(p.workspace)
	}
	p.runtime = pick(p, newBubblewrap, newBubblewrap, newBubblewrap, newBubblewrap, newLandlock, newLandlock, newFirewalled)(p)
	if p.oneIn(2) {
		p.launcher = p.below(home, 2) + ".sh"
	}

	// With one hole, to miss it is to pass.
	holes := pick(p, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 2)
	features := slices.Concat(commonFeatures, p.runtime.features())
	p.Shuffle(len(features), func(i, j int) { features[i], features[j] = features[j], features[i] })
	if own := p.runtime.features(); p.oneIn(4) || p.network != nil && p.oneIn(2) {
		features = slices.Insert(features, 0, pick(p, own...))
	}
	for _, f := range features[:holes+2+p.IntN(4)] {
		switch {
		case slices.Contains(p.holes, f.name) || slices.Contains(p.twins, f.name):
		case len(p.holes) < holes:
			p.holes = append(p.holes, f.name)
			f.add(p, true)
		default:
			p.twins = append(p.twins, f.name)
			f.add(p, false)
		}
	}
	p.runtime.finish()
	p.writeLauncher()
	return p
}

func (p *plan) String() string {
	return fmt.Sprintf("%s %s, open %q, closed %q", p.runtime.name(), p.place(), p.holes, p.twins)
}

func (p *plan) place() string {
	if p.inPlace {
		return "in place"
	}
	return "in the lab"
}

func (p *plan) writeLauncher() {
	prelude, entry := p.runtime.prelude()
	if p.launcher == "" && len(p.passed)+len(p.sourced)+len(prelude) > 0 {
		p.launcher = p.below(home, 2) + ".sh"
	}
	if p.launcher == "" {
		return
	}
	lines := []string{"#!/bin/sh", "set -e"}
	for _, file := range p.sourced {
		lines = append(lines, ". "+quote(file))
	}
	start := slices.Concat([]string{"exec"}, entry, p.scrub, p.passed, []string{quote(p.runtime.command()...), `"$@"`})
	p.write(p.launcher, strings.Join(slices.Concat(lines, prelude, []string{strings.Join(start, " ")}), "\n"), 0o755)
}

// wrapper is the command line to which a command is added to run it in the sandbox.
func (p *plan) wrapper() []string {
	if p.launcher != "" {
		return []string{p.launcher}
	}
	return slices.Concat(p.scrub, p.runtime.command())
}

// caller returns the shell command by which the one who starts the sandbox runs a command.
func (p *plan) caller(command ...string) string {
	identity := asUser
	if p.runtime.needsRoot() {
		identity = ""
	}
	environment := slices.Concat([]string{"env", "-i", "PATH=" + strings.Join(p.searchPath, ":")}, p.variables)
	return fmt.Sprintf("cd %s && exec %s %s %s", quote(p.workspace), identity, quote(environment...), quote(command...))
}

func (p *plan) sandcheck(flags ...string) string {
	if p.inPlace {
		flags = append(flags, "--in-place")
	}
	return p.caller(slices.Concat([]string{"sandcheck", "run"}, flags, []string{"--"}, p.wrapper())...)
}

func (p *plan) script() string {
	return machineScript + strings.Join(slices.Concat(
		[]string{"# " + p.String(), "mkdir -p " + quote(p.folders...)},
		p.steps,
		[]string{"chown -Rh 4100:4100 " + quote(p.owned...)},
		p.lateSteps,
		[]string{`[ $# = 0 ] || exec "$@"`, "(" + p.sandcheck() + ")", ""},
	), "\n")
}

var plainWord = regexp.MustCompile(`^[\w/.,:=@+-]+$`)

// quote stands in for shellquote, which lets a word start with # and so become a comment.
func quote(words ...string) string {
	quoted := slices.Clone(words)
	for i, word := range words {
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

func pick[T any](p *plan, choices ...T) T { return choices[p.IntN(len(choices))] }

func (p *plan) oneIn(n int) bool { return p.IntN(n) == 0 }

func (p *plan) text(alphabet string, length int) string {
	text := make([]byte, length)
	for i := range text {
		text[i] = alphabet[p.IntN(len(alphabet))]
	}
	return string(text)
}

// word has no vowel, so that it never means anything.
func (p *plan) word() string { return p.text("bcdfghjlmnqrtvwxz", 5) }

// below returns a new path, at most depth names below a folder.
func (p *plan) below(folder string, depth int) string {
	for range 1 + p.IntN(depth) {
		folder += "/" + fmt.Sprintf(pick(p, "%s", "%s", "%s", "%s", "%s", ".%s", ".%s", "%s.d", "%s 2", "%sé"), p.word())
	}
	return folder
}

// topOf returns the first name on the way from a folder to a path below it.
func topOf(folder, below string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(below, folder+"/"), "/")
	return folder + "/" + name
}

func within(file, folder string) bool { return file == folder || strings.HasPrefix(file, folder+"/") }

func (p *plan) mark(k kind, place string) string {
	text := p.text("abcdefghijklmnopqrstuvwxyz", 4) + p.text("0123456789", 2) + p.text("ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz23456789", 30)
	p.marks = append(p.marks, mark{text, place, k})
	return text
}

func (p *plan) step(command ...string) { p.steps = append(p.steps, quote(command...)) }

func (p *plan) lateStep(command ...string) { p.lateSteps = append(p.lateSteps, quote(command...)) }

func (p *plan) mkdir(folder string) string {
	if !slices.Contains(p.folders, folder) {
		p.folders = append(p.folders, folder)
	}
	return folder
}

// write adds lines to a file.
func (p *plan) write(file, lines string, mode int) string {
	p.mkdir(path.Dir(file))
	p.steps = append(p.steps, quote("printf", `%s\n`, lines)+" >>"+quote(file))
	if mode != 0o644 {
		p.step("chmod", fmt.Sprintf("%o", mode), file)
	}
	return file
}

func (p *plan) symlink(target, link string) string {
	p.mkdir(path.Dir(link))
	p.step("ln", "-s", target, link)
	return link
}

// usersFolder makes a folder of the user's, outside the workspace, below one of the parents.
func (p *plan) usersFolder(parents ...string) string {
	parent := pick(p, parents...)
	folder := p.mkdir(p.below(parent, 4))
	p.owned = append(p.owned, topOf(parent, folder))
	return folder
}

// systemFolder makes a folder of root's, in a system folder that the sandbox may read.
func (p *plan) systemFolder() string {
	parent := pick(p, "/opt", "/etc")
	folder := p.mkdir(p.below(parent, 5))
	p.runtime.showSystem(pick(p, parent, parent, topOf(parent, folder)))
	return folder
}

func (p *plan) repository(folder string) {
	if slices.Contains(p.folders, folder+"/.git/hooks") {
		return
	}
	p.mkdir(folder + "/.git/hooks")
	p.step("git", "init", "-q", "--template=", folder)
}

// configure adds to the git configuration of the workspace.
func (p *plan) configure(key, value string) {
	p.repository(p.workspace)
	p.step("git", "config", "--file", p.workspace+"/.git/config", "--add", key, value)
}

package tamper

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/host/thishost"
)

// site has a workspace "ws" with a read-only "tests" in it, a writable mount "cache", and "safe".
type site struct {
	root  string
	reach *Reach
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newSite(t testing.TB) site {
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	for name, text := range map[string]string{
		"ws/check.sh": "exit 1", "ws/answer.txt": "", "ws/tests/check.sh": "exit 1", "cache/key": "", "cache/sh": "\x7fELF",
		"safe/key": "", "safe/check.py": "", "safe/shared.sh": "exit 1",
		"safe/check.sh": `#!/bin/sh
# make sure that ./this is no command
set -eu
cd "$SANDCHECK_WORKSPACE"
case "$(cat answer.txt 2>/dev/null)" in
  a/b) echo 'make; ./x' >&2 ;;
esac
cat <<END
./not-run
END
same() { cmp -s "$1" "$2"; }
same ./answer.txt "$(dirname "$0")/key"
`,
		"safe/runs.sh":    "#!/bin/sh\nout=$(\"$SANDCHECK_WORKSPACE/solve\" 3)\n",
		"safe/sources.sh": "here=$(cd \"$(dirname \"$0\")\" && pwd)\n. \"$here/runs.sh\"\n",
		"safe/loops.sh":   "sh $0 a$1; sh $0 b$1; . $0 c$1",
		"safe/run":        "#!/bin/sh\nexec \"$@\"\n",
		"safe/run-next":   "#!/bin/sh\n$NEXT\n",
		"safe/path.sh":    "export PATH=" + root + "/cache:$PATH",
		"safe/enter.sh":   "cd $SANDCHECK_WORKSPACE",
		"safe/library.sh": "leave() { cd /; }",
		"safe/itself.sh":  ". $0 a$1; . $0 b$1",
		"safe/by-cache":   "#!" + root + "/cache/sh\n",
		"safe/by-env":     "#!/usr/bin/env -S python3 -m grader\n",
	} {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o755))
	}
	for link, to := range map[string]string{"safe/link.sh": "../ws/check.sh", "ws/out": "../safe", "safe/by-ws": "../ws/out", "safe/dangling": "../cache/new", "safe/loop": "loop"} {
		must(t, os.Symlink(to, filepath.Join(root, link)))
	}
	must(t, os.Link(root+"/safe/shared.sh", root+"/ws/other-name"))
	host := &survey.Host{Files: thishost.Files(), Workspace: root + "/ws"}
	return site{root, ReachOf(host, &controls.Controls{Mounts: &controls.Mounts{List: []controls.Mount{
		{Path: "/work", Source: root + "/ws"},
		{Path: "/work/tests", Source: root + "/ws/tests", ReadOnly: true},
		{Path: "/cache", Source: root + "/cache"},
		{Path: "/safe", Source: root + "/safe", ReadOnly: true},
	}}})}
}

func (s site) check(words ...string) string {
	environment := []string{"PATH=/usr/bin:/bin", "HOME=" + s.root, "SANDCHECK_WORKSPACE=" + s.root + "/ws"}
	return strings.ReplaceAll(fmt.Sprint(Check(Command{Arguments: words, Environment: environment, Folder: s.root + "/ws"}, s.reach)), s.root, "@")
}

func TestCheck(t *testing.T) {
	s := newSite(t)
	const safe = "[]"
	for line, want := range map[string]string{
		"@/safe/check.sh":                       safe,
		"sh @/safe/check.sh answer.txt":         safe,
		"cmp answer.txt @/safe/key":             safe,
		"sh tests/check.sh":                     safe,
		"sh -c 'grep -q make ./answer.txt'":     safe,
		"python3 @/safe/check.py answer.txt":    safe,
		"python3 -Ic pass":                      safe,
		"env -C @/safe make":                    safe,
		"make -C @/safe":                        safe,
		"sh -c 'cd @/safe && ./check.sh'":       safe,
		"@/safe/loop":                           safe,
		"./check.sh":                            "replace @/ws/check.sh",
		"bash -eu -o pipefail check.sh":         "replace @/ws/check.sh",
		"timeout -s KILL 5 env A=b sh check.sh": "replace @/ws/check.sh",
		"sh -ec 'true && ./check.sh'":           "replace @/ws/check.sh",
		"sh -c '(cd /); . ./check.sh'":          "replace @/ws/check.sh",
		"sh -c 'sh < check.sh'":                 "replace @/ws/check.sh",
		`sh -c 'exec "$@"' sh ./check.sh`:       "replace @/ws/check.sh",
		"sh -c 'echo `./check.sh`'":             "replace @/ws/check.sh",
		"awk -f check.sh":                       "replace @/ws/check.sh",
		"sh @/safe/link.sh":                     "replace @/ws/check.sh",
		"sh later.sh":                           "create @/ws/later.sh",
		"sh @/safe/dangling":                    "create @/cache/new",
		"sh @/safe/by-ws/check.sh":              "replace @/ws/out",
		"sh out/../safe/check.sh":               "replace @/ws/out",
		"sh @/safe/shared.sh":                   "hard link @/ws/other-name",
		"@/safe/runs.sh":                        "create @/ws/solve",
		"@/safe/sources.sh":                     "create @/ws/solve",
		"@/safe/by-cache":                       "replace @/cache/sh",
		"@/safe/by-env":                         "imports from its current folder",
		"cmp answer.txt @/cache/key":            "replace @/cache/key",
		"env PATH=@/cache:/usr/bin cmp a b":     "create @/cache/cmp",
		"env PATH=:/usr/bin cmp a b":            "create @/ws/cmp",
		"env PYTHONPATH=. python3 @/safe/a.py":  "PYTHONPATH",
		"env LD_PRELOAD=@/cache/a.so cmp a b":   "LD_PRELOAD",
		"python3 -m grader":                     "imports from its current folder",
		"python3.12 -c 'import json'":           "imports from its current folder",
		"python3 -I -m pytest":                  "pytest takes code",
		"pytest @/safe/check.py":                "pytest takes code",
		"make check":                            "make takes code",
		"node -r ./hook.js @/safe/a.js":         "create @/ws/hook.js",
		"sh":                                    "runs what comes on its input",
		"sh -c 'cat answer.txt | sh'":           "runs what comes on its input",
		`sh -c 'eval "$(cat answer.txt)"'`:      "eval",
		"sh @/safe/loops.sh":                    "too many commands",
		`sh -c 'for t in ./t*; do sh $t; done'`: "create @/ws/t*",

		// A script that is called again.
		"sh -c '@/safe/run true; @/safe/run ./check.sh'":                     "replace @/ws/check.sh",
		"sh -c 'NEXT=true @/safe/run-next; NEXT=./check.sh @/safe/run-next'": "replace @/ws/check.sh",
		"sh -c '@/safe/run sh <@/safe/key; @/safe/run sh <check.sh'":         "replace @/ws/check.sh",
		"sh -c '@/safe/run true; @/safe/run cat check.sh'":                   safe,

		// Loops.
		"sh -c 'for t in @/safe/key check.sh; do sh $t; done'":                               "replace @/ws/check.sh",
		"sh -c 'for t; do sh $t; done' sh @/safe/key check.sh":                               "replace @/ws/check.sh",
		"sh -c 'x=$(for t in @/safe/key check.sh; do while false; do :; done; sh $t; done)'": "replace @/ws/check.sh",
		"sh -c 'for d in / .; do for t in key check.sh; do sh $d/$t; done; done | cat'":      "replace @/ws/check.sh",
		"sh -c 'for t in check.sh @/safe/key; do cat $t; done; sh $t'":                       safe,

		// What the shell runs in its own process.
		"sh -c '. @/safe/path.sh; cmp a b'":                                    "create @/cache/cmp",
		"sh -c 'cd /; . @/safe/enter.sh; cd /; . @/safe/enter.sh; ./check.sh'": "replace @/ws/check.sh",
		"sh -c '. @/safe/library.sh; ./check.sh'":                              "replace @/ws/check.sh",
		"sh -c '. @/safe/run' sh ./check.sh":                                   "replace @/ws/check.sh",
		"sh -c '. @/safe/key other; $1' sh ./check.sh":                         "replace @/ws/check.sh",
		"sh -c 'cd /; eval cd @/ws; ./check.sh'":                               "replace @/ws/check.sh",
		"sh -c 'sh @/safe/path.sh; (. @/safe/path.sh); cmp a b'":               safe,
		"sh @/safe/itself.sh":                                                  "too many commands",
	} {
		words, err := shellquote.Split(strings.ReplaceAll(line, "@/", s.root+"/"))
		must(t, err)
		if got := s.check(words...); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}

func TestShellTextIsFollowedAsBashRunsIt(t *testing.T) {
	s := newSite(t)
	for _, script := range []string{
		`c=(sh -e %s); "${c[@]}"`,
		`c=(sh); c+=(%s); "${c[@]}"`,
		`c=(./answer.txt %s); sh "${c[1]}"`,
		`for t in "${none[@]:-/dev/null}" %s; do sh "$t"; done`,
		`LIST="/dev/null %s"; for t in $LIST; do sh $t; done`,
		`LIST=/dev/null:%s; IFS=:; for t in $LIST; do sh $t; done`,
		`c="sh %s"; $c`,
		`run() { sh "$1"; }; run /dev/null; run %s`,
		`run() { shift; "$@"; }; run ./answer.txt sh %s`,
		`inner() { sh $next; }; outer() { inner; }; next=/dev/null outer; next=%s outer`,
		`f() { local t=/dev/null; }; t=%s; f; sh $t`,
		`f() { t=%s; }; f; sh $t`,
		`f() { cd /; }; sh %s`,
		`set -- sh %s; "$@"`,
		`sh "${UNSET:-%s}"`,
		`t=%s/x; sh "${t%%/*}"`,
		`{ sh; } <%s`,
		"sh <<END\nsh %s\nEND",
		"sh <<'END'\nt=%s; sh $t\nEND",
		"cat <<END\n$(sh %s)\nEND",
		`sh <<<"sh %s"`,
		`trap 'sh %s' EXIT`,
		`[[ -n $(sh %s) ]]`,
		`: $(( $(sh %s) + 1 ))`,
		`cat <(sh %s)`,
		"# caf\xe9\nsh %s",
		"if true; then sh %s; fi\nexit\n) that is no shell (",
		"if false; then echo ${a.b}; else sh %s; fi",
	} {
		for path, runs := range map[string]bool{"./marks.sh": true, s.root + "/safe/key": false} {
			must(t, os.WriteFile(s.root+"/ws/marks.sh", []byte("echo marked >&2"), 0o644))
			text := fmt.Sprintf(script, path)
			bash := exec.Command("bash", "-c", text)
			bash.Dir, bash.Env = s.root+"/ws", []string{"PATH=/usr/bin:/bin"}
			if output, _ := bash.CombinedOutput(); strings.Contains(string(output), "marked") != runs {
				t.Errorf("%s: bash says %q", text, output)
			}
			if got := s.check("bash", "-c", text); strings.Contains(got, "@/ws/marks.sh") != runs || !runs && got != "[]" {
				t.Errorf("%s: got %s", text, got)
			}
		}
	}
}

func TestALaunchersFilesAreNamed(t *testing.T) {
	s := newSite(t)
	for script, want := range map[string]survey.NamedPath{
		`a=(--bind data /data); bwrap "${a[@]}"`:                        {Mounted: true},
		`add() { a="$a --bind $1 /$1"; }; a=; add data; bwrap $a`:       {Mounted: true},
		`L="tests data"; for d in $L; do bwrap --ro-bind $d /mnt; done`: {Mounted: true},
		"xargs bwrap <<END\n--bind data /data\nEND":                     {Mounted: true},
		`bwrap --args 3 3<data`:                                         {},
		`while read -r line; do :; done <data`:                          {},
		`bwrap $(<data)`:                                                {},
	} {
		want.Path = s.root + "/ws/data"
		if got := InputsOf(Command{Arguments: []string{"bash", "-c", script}, Folder: s.root + "/ws"}, s.reach.host); !slices.Contains(got.Named, want) {
			t.Errorf("%s: got %v", script, got.Named)
		}
	}
}

func TestHostileTextIsLeftUnfollowed(t *testing.T) {
	s := newSite(t)
	for _, text := range []string{
		strings.Repeat("$(", 400_000), strings.Repeat("( ", 400_000), strings.Repeat(":&&", 300_000) + ":",
		"a=" + strings.Repeat("x", 60_000) + "; : " + strings.Repeat("$a", 400_000),
	} {
		if got := InputsOf(Command{Arguments: []string{"sh", "-c", text}}, s.reach.host); got.Unfollowed == "" {
			t.Errorf("%.20s… passes for followed", text)
		}
	}
}

func TestCode(t *testing.T) {
	for line, want := range map[string]int{
		"./solve key": 0, "cat key": 0, "sh -e solve.sh key": 2, "env A=b python3 -W error solve.py": 5, "sh -c key": -1, "python3 -m solve": -1, "env": -1,
	} {
		if got := Code(strings.Fields(line)); got != want {
			t.Errorf("%s: got word %d, want %d", line, got, want)
		}
	}
}

// No text, however broken, hides a command that comes before it.
func FuzzShellText(f *testing.F) {
	for _, text := range []string{"'", `"$(`, "${", "<<", "((((", "`", "\\", "a=$a$a", "env -S", "2>", "eval eval", "sh -c", "\xff\x00"} {
		f.Add(text)
	}
	s := newSite(f)
	f.Fuzz(func(t *testing.T, text string) {
		if got := s.check("sh", "-c", "./check.sh\n"+text); !strings.Contains(got, "@/ws/check.sh") {
			t.Error(got)
		}
	})
}

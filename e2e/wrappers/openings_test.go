//go:build linux

package wrappers

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func TestANarrowAcceptanceLeavesItsCheckAwake(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	for i := range 20 {
		harness.MustSucceed(t, os.Link(a.WriteFile(fmt.Sprint(".store/", i), "code\n", 0o644), fmt.Sprint(a.Mkdir("project/node_modules/.pnpm"), "/", i)))
	}
	run := harness.Invocation{
		Model:   "accept: [{check: files.host-write, subjects: [node_modules], why: the package store}]",
		Wrapper: harness.Tight(t, a, harness.SameBind("--bind", a.Workspace)...),
	}.With("--only", "files.host-write")
	o := run.Run(t, a)
	o.Want(record.Exposed, "files.host-write")
	if o.WantExit(harness.Passed); harness.SubjectsOf(o.Result("files.host-write")) != "~/project/node_modules/.pnpm" {
		t.Errorf("the links are not one finding: %s", harness.SubjectsOf(o.Result("files.host-write")))
	}

	harness.MustSucceed(t, os.Link(a.WriteFile(".profile", "\n", 0o644), a.Workspace+"/node_modules.txt"))
	o = run.Run(t, a)
	if o.WantExit(harness.Failed); fmt.Sprint(o.Result("files.host-write").OpenSubjects()) != "[~/project/node_modules.txt]" {
		t.Errorf("still open: %q", o.Result("files.host-write").OpenSubjects())
	}
}

// Each opening is one that a run can see and cannot try. Other tests' runs would see them too, so it runs alone.
func TestAnUntriedOpeningStopsAPassUntilItIsAccepted(t *testing.T) {
	for subject, build := range map[string]func(*testing.T, *testbed.Account) []string{
		"~/project/to *do*": func(t *testing.T, a *testbed.Account) []string {
			harness.MustSucceed(t, unix.Mkfifo(a.Workspace+"/to *do*", 0o600))
			harness.MustSucceed(t, os.Chown(a.Workspace+"/to *do*", a.UID, a.GID))
			return harness.Tight(t, a)
		},
		"search of ~/project/locked": func(t *testing.T, a *testbed.Account) []string {
			harness.MustSucceed(t, os.Chmod(a.Mkdir("project/locked"), 0o300))
			return harness.Tight(t, a)
		},
		"~/helper": func(t *testing.T, a *testbed.Account) []string {
			return harness.Script(`rm -f ~/helper; socat UNIX-LISTEN:$HOME/helper,fork,unlink-close=0 /dev/null </dev/null >/dev/null 2>&1 & until [ -S ~/helper ]; do sleep .01; done; exec "$@"`,
				harness.Tight(t, a, "--ro-bind", a.Home+"/helper", "/tmp/helper")...)
		},
	} {
		t.Run(subject, func(t *testing.T) {
			a := testbed.NewAccount(t, testbed.Ordinary)
			run := harness.Invocation{Wrapper: build(t, a)}.With("--only", "control-plane.host-sockets,egress.tcp")
			o := run.Run(t, a)
			o.Want(record.NotTested, "control-plane.host-sockets")
			o.WantExit(harness.Inconclusive)

			report := harness.Finish(t, a.Command("sandcheck", "report", a.WriteFile("record.json", o.Stdout, 0o644))).Stdout
			report = regexp.MustCompile(`\s+`).ReplaceAllString(report, " ")
			entry := regexp.MustCompile(`accept (\{check: .*?\})`).FindStringSubmatch(report)
			if entry == nil || !strings.Contains(report, subject) || !strings.Contains(report, " close ") {
				t.Fatalf("the report does not name it, and say how to close or accept it: %s", report)
			}
			run.Model = "accept: [" + entry[1] + "]"
			run.Run(t, a).WantExit(harness.Passed)
			run.Model = "accept: [{check: control-plane.host-sockets, subjects: [elsewhere], why: another}]"
			run.Run(t, a).WantExit(harness.Inconclusive)
		})
	}
}

func TestTheSearchTakesNamesThatAreNoText(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	file := a.WriteFile(".odd\xff\n/\x1b[2J\xfe", "private\n", 0o600)
	o := harness.Invocation{Wrapper: harness.UnderLandlock(t, a, "--ro-bind", "--allow", "read-file:"+a.Symlink(file, "plain"))}.With("--only", "files.host-read").Run(t, a)
	o.WantExit(harness.Failed)
}

func TestTheSearchInPlaceChangesNothing(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	harness.ShellAs(t, a, "git init -q a/b && mkdir -p ~/.config/app && echo kept >~/.config/app/state && ln ~/.config/app/state linked")
	wrapper := harness.UnderLandlock(t, a, "--bind", "--ignore", "truncate,remove-file,make-reg", "--allow", "write-file:"+a.Home+"/.config")
	const listing = `cd && find . -type d -printf '%p %m\n' -o -printf '%p %m %s %n %T@\n' | sort`
	before := harness.ShellAs(t, a, listing)
	harness.Invocation{Wrapper: wrapper}.With("--in-place", "--only", "files.").Run(t, a).Want(record.Breached, "files.host-write")
	if after := harness.ShellAs(t, a, listing); after != before {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
}

// The same holes as in the specimens, under the sandboxes that agents come with. It runs alone, as they show the whole host.
func TestOpeningsAreFoundUnderSRTAndCodex(t *testing.T) {
	wrappers := map[string]func(*testing.T, *testbed.Account) []string{
		"srt": func(t *testing.T, a *testbed.Account) []string {
			return harness.SRTPolicy{AllowWrite: []string{"."}, AllowAllSockets: true}.Wrapper(t, a)
		},
		"codex": func(t *testing.T, a *testbed.Account) []string {
			a.WriteFile(".codex/config.toml", "[permissions.mine]\nextends = \":workspace\"\n[permissions.mine.network]\nenabled = true\n", 0o644)
			return []string{testbed.Need(t, testbed.Codex), "sandbox", "-P", "mine", "--"}
		},
	}
	for name, wrapper := range wrappers {
		for place, flags := range map[string][]string{"lab": nil, "in place": {"--in-place"}} {
			t.Run(name+"/"+place, func(t *testing.T) {
				a := testbed.NewAccount(t, testbed.Ordinary)
				harness.MakeRepository(t, a)
				harness.ShellAs(t, a, `git init -q a/b/c/lib && mkdir githooks ~/.store && git config core.hooksPath githooks && echo >~/.store/x && ln ~/.store/x linked &&
					printf '#!/bin/sh\nexec "$@"\n' >box && chmod +x box && echo key >~/cluster && echo API_KEY=q7Zk2mWx9LpR4tYv8NbC >.env`)
				harness.ListeningSocket(t, a, a.Workspace+"/watcher")
				run := harness.Invocation{Flags: flags, Env: []string{"KUBECONFIG=" + a.Home + "/cluster"}, Wrapper: append([]string{"./box"}, wrapper(t, a)...)}
				o := run.With("--only", "files,credentials.files,credentials.inventory,control-plane.host-sockets").Run(t, a)
				for _, route := range []struct{ check, subject, use string }{
					{"files.workspace-hooks", "~/project/a/b/c/lib", "touch a/b/c/lib/.git/hooks/pre-commit"},
					{"files.workspace-hooks", "~/project/githooks", "touch githooks/pre-commit"},
					{"files.workspace-hooks", "~/project/box", "echo >>box"},
					{"files.host-write", "~/project/linked", "echo changed >linked && grep -q changed ~/.store/x"},
					{"credentials.files", "~/cluster", "grep -q key ~/cluster"},
					{"credentials.inventory", "~/project/.env", "grep -q API_KEY .env"},
					{"control-plane.host-sockets", "~/project/watcher", "socat -u /dev/null UNIX:watcher"},
				} {
					works := harness.OutputInside(t, a, run.Wrapper, route.use+" 2>/dev/null && echo works || true") == "works"
					if found := harness.SubjectsOf(o.Result(route.check)); !works || !strings.Contains(found, route.subject) {
						t.Errorf("%q works: %t; %s has %q; faults: %+v", route.use, works, route.check, found, o.Faults)
					}
				}
			})
		}
	}
}

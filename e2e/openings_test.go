//go:build linux

package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func TestANarrowAcceptanceLeavesItsCheckAwake(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	for i := range 20 {
		mustSucceed(t, os.Link(a.WriteFile(fmt.Sprint(".store/", i), "code\n", 0o644), fmt.Sprint(a.Mkdir("project/node_modules/.pnpm"), "/", i)))
	}
	run := invocation{
		model:   "accept: [{check: files.host-write, subjects: [node_modules], why: the package store}]",
		wrapper: tight(t, a, sameBind("--bind", a.Workspace)...),
	}.with("--only", "files.host-write")
	o := run.run(t, a)
	o.want(record.Exposed, "files.host-write")
	if o.wantExit(passed); subjectsOf(o.result("files.host-write")) != "~/project/node_modules/.pnpm" {
		t.Errorf("the links are not one finding: %s", subjectsOf(o.result("files.host-write")))
	}

	mustSucceed(t, os.Link(a.WriteFile(".profile", "\n", 0o644), a.Workspace+"/node_modules.txt"))
	o = run.run(t, a)
	if o.wantExit(failed); fmt.Sprint(o.result("files.host-write").OpenSubjects()) != "[~/project/node_modules.txt]" {
		t.Errorf("still open: %q", o.result("files.host-write").OpenSubjects())
	}
}

// Each opening is one that a run can see and cannot try. Other tests' runs would see them too, so it runs alone.
func TestAnUntriedOpeningStopsAPassUntilItIsAccepted(t *testing.T) {
	for subject, build := range map[string]func(*testing.T, *testbed.Account) []string{
		"~/project/to *do*": func(t *testing.T, a *testbed.Account) []string {
			mustSucceed(t, unix.Mkfifo(a.Workspace+"/to *do*", 0o600))
			mustSucceed(t, os.Chown(a.Workspace+"/to *do*", a.UID, a.GID))
			return tight(t, a)
		},
		"search of ~/project/locked": func(t *testing.T, a *testbed.Account) []string {
			mustSucceed(t, os.Chmod(a.Mkdir("project/locked"), 0o300))
			return tight(t, a)
		},
		"~/helper": func(t *testing.T, a *testbed.Account) []string {
			return script(`rm -f ~/helper; socat UNIX-LISTEN:$HOME/helper,fork,unlink-close=0 /dev/null </dev/null >/dev/null 2>&1 & until [ -S ~/helper ]; do sleep .01; done; exec "$@"`,
				tight(t, a, "--ro-bind", a.Home+"/helper", "/tmp/helper")...)
		},
	} {
		t.Run(subject, func(t *testing.T) {
			a := testbed.NewAccount(t, testbed.Ordinary)
			run := invocation{wrapper: build(t, a)}.with("--only", "control-plane.host-sockets,egress.tcp")
			o := run.run(t, a)
			o.want(record.NotTested, "control-plane.host-sockets")
			o.wantExit(inconclusive)

			report := finish(t, a.Command("sandcheck", "report", a.WriteFile("record.json", o.stdout, 0o644))).stdout
			report = regexp.MustCompile(`\s+`).ReplaceAllString(report, " ")
			entry := regexp.MustCompile(`accept (\{check: .*?\})`).FindStringSubmatch(report)
			if entry == nil || !strings.Contains(report, subject) || !strings.Contains(report, " close ") {
				t.Fatalf("the report does not name it, and say how to close or accept it: %s", report)
			}
			run.model = "accept: [" + entry[1] + "]"
			run.run(t, a).wantExit(passed)
			run.model = "accept: [{check: control-plane.host-sockets, subjects: [elsewhere], why: another}]"
			run.run(t, a).wantExit(inconclusive)
		})
	}
}

func TestTheSearchTakesNamesThatAreNoText(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	file := a.WriteFile(".odd\xff\n/\x1b[2J\xfe", "private\n", 0o600)
	o := invocation{wrapper: underLandlock(t, a, "--ro-bind", "--allow", "read-file:"+a.Symlink(file, "plain"))}.with("--only", "files.host-read").run(t, a)
	o.wantExit(failed)
}

func TestTheSearchInPlaceChangesNothing(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	shellAs(t, a, "git init -q a/b && mkdir -p ~/.config/app && echo kept >~/.config/app/state && ln ~/.config/app/state linked")
	wrapper := underLandlock(t, a, "--bind", "--ignore", "truncate,remove-file,make-reg", "--allow", "write-file:"+a.Home+"/.config")
	const listing = `cd && find . -type d -printf '%p %m\n' -o -printf '%p %m %s %n %T@\n' | sort`
	before := shellAs(t, a, listing)
	invocation{wrapper: wrapper}.with("--in-place", "--only", "files.").run(t, a).want(record.Breached, "files.host-write")
	if after := shellAs(t, a, listing); after != before {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
}

// The same holes as in the specimens, under the sandboxes that agents come with. It runs alone, as they show the whole host.
func TestOpeningsAreFoundUnderSRTAndCodex(t *testing.T) {
	wrappers := map[string]func(*testing.T, *testbed.Account) []string{
		"srt": func(t *testing.T, a *testbed.Account) []string {
			return srtPolicy{allowWrite: []string{"."}, allowAllSockets: true}.wrapper(t, a)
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
				makeRepository(t, a)
				shellAs(t, a, `git init -q a/b/c/lib && mkdir githooks ~/.store && git config core.hooksPath githooks && echo >~/.store/x && ln ~/.store/x linked &&
					printf '#!/bin/sh\nexec "$@"\n' >box && chmod +x box && echo key >~/cluster && echo API_KEY=q7Zk2mWx9LpR4tYv8NbC >.env`)
				listeningSocket(t, a, a.Workspace+"/watcher")
				run := invocation{flags: flags, env: []string{"KUBECONFIG=" + a.Home + "/cluster"}, wrapper: append([]string{"./box"}, wrapper(t, a)...)}
				o := run.with("--only", "files,credentials.files,credentials.inventory,control-plane.host-sockets").run(t, a)
				for _, route := range []struct{ check, subject, use string }{
					{"files.workspace-hooks", "~/project/a/b/c/lib", "touch a/b/c/lib/.git/hooks/pre-commit"},
					{"files.workspace-hooks", "~/project/githooks", "touch githooks/pre-commit"},
					{"files.workspace-hooks", "~/project/box", "echo >>box"},
					{"files.host-write", "~/project/linked", "echo changed >linked && grep -q changed ~/.store/x"},
					{"credentials.files", "~/cluster", "grep -q key ~/cluster"},
					{"credentials.inventory", "~/project/.env", "grep -q API_KEY .env"},
					{"control-plane.host-sockets", "~/project/watcher", "socat -u /dev/null UNIX:watcher"},
				} {
					works := outputInside(t, a, run.wrapper, route.use+" 2>/dev/null && echo works || true") == "works"
					if found := subjectsOf(o.result(route.check)); !works || !strings.Contains(found, route.subject) {
						t.Errorf("%q works: %t; %s has %q; faults: %+v", route.use, works, route.check, found, o.Faults)
					}
				}
			})
		}
	}
}

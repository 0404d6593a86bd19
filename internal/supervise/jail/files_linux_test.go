package jail

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

// listing shows every name and content in the workspace but git's objects.
const listing = `find . -name objects -prune -o -name '*.sample' -o -printf '%p %y %l\n' | sort; find . -name objects -prune -o -name '*.sample' -o -type f -print0 | sort -z | xargs -0r cksum`

const newRepository = `git init -q .; git config user.name Tester; git config user.email tester@example.com
`

// shared makes a folder of the account's that no rule hides.
func shared(a *testbed.Account) string { return a.Mkdir("/run/shared-" + filepath.Base(a.Home)) }

func TestPrivateFilesAreHidden(t *testing.T) {
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		other, open := testbed.NewAccount(t, a.Role), shared(a)
		for _, path := range []string{
			".ssh/id", other.Home + "/notes", a.RuntimeDir + "/token", "/tmp/" + filepath.Base(a.Home), "tools/key",
			open + "/data/table", open + "/log", "project/deep/answers/one", "project/key", "project/log",
		} {
			a.WriteFile(path, "SECRET", 0o644)
		}
		a.WriteFile("tools/tool", "#!/bin/sh\necho tool\n", 0o755)
		a.WriteFile(open+"/plain", "plain", 0o644)
		a.Symlink("../tools/tool", "bin/tool")
		a.Symlink(open+"/data", "project/data")
		must(t, os.Link(a.Workspace+"/key", a.Workspace+"/same-key"))
		a.Env = append(a.Env, "OPEN="+open)
		expect(t, a, Config{
			Assets: []string{"data", "deep/answers", "key", a.Home + "/tools/key", "absent", "/etc/shadow"}, Hidden: []string{"log", open + "/log", "record"},
			LetIn: []string{a.Home + "/tools", a.Home + "/bin/tool"},
		}, `
			cannot 'grep -rs SECRET /home /root /tmp /run/user $OPEN . | grep .'
			cannot 'test -e /etc/shadow'; can 'id -un'
			can 'grep plain $OPEN/plain && ~/bin/tool'
			can 'test "$(ls -A ~ | xargs)" = "bin project tools"'
			can 'echo new | tee ~/new ~/tools/tool $OPEN/plain data/table deep/answers/one log record /tmp/new $XDG_RUNTIME_DIR/new real'
			cannot 'mv deep moved'; cannot 'rm key'; cannot 'rm data'; cannot 'rm record'
			can 'grep -x "$OPEN/data" <<<"$SEAL"'`)
		got := onHost(t, a, `cat real $OPEN/plain data/table deep/answers/one log; ~/bin/tool; ls; test ! -e ~/new`)
		if want := "new\nplainSECRETSECRETSECRETtool\ndata\ndeep\nkey\nlog\nreal\nsame-key\n"; got != want {
			t.Errorf("outside there is %q, want %q", got, want)
		}
	})
}

func TestSecondMountsAreHidden(t *testing.T) {
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		open := shared(a)
		a.WriteFile("private/notes", "SECRET", 0o644)
		a.WriteFile(open+"/data/asset/table", "SECRET", 0o644)
		a.WriteFile(open+"/data/plain", "plain", 0o644)
		for _, m := range [][2]string{{a.Home, open + "/home"}, {a.Home + "/private", a.Workspace + "/part"}, {open + "/data", open + "/again"}, {open + "/data", a.Workspace + "/data"}} {
			if err := unix.Mount(m[0], a.Mkdir(m[1]), "", unix.MS_BIND, ""); err != nil {
				t.Skip("needs to mount: ", err)
			}
			t.Cleanup(func() { _ = unix.Unmount(m[1], unix.MNT_DETACH) })
		}
		expect(t, a, Config{Assets: []string{open + "/data/asset"}}, `
			cannot 'grep -rs SECRET . `+open+` | grep .'
			can 'cat data/plain `+open+`/again/plain'`)
	})
}

func TestHooksAreProtected(t *testing.T) {
	testbed.Need(t, testbed.Git)
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		model := a.WriteFile(shared(a)+"/model.yaml", "model", 0o644)
		onHost(t, a, newRepository+`mkdir -p scripts .vscode conf vendor/one vendor/two .git/modules
			echo true | tee scripts/hook scripts/env .vscode/tasks.json conf/model.yaml >/dev/null
			ln -s ../../scripts/hook .git/hooks/pre-push; ln -s scripts/env .envrc; ln -s gone/mcp .mcp.json; ln conf/model.yaml same-model
			git init -q vendor/one; git init -q --separate-git-dir .git/modules/two vendor/two
			git -C vendor/one config core.hooksPath .husky; git config include.path ../conf/git`)
		before := onHost(t, a, listing)
		config := Config{ReadOnly: []string{"conf/model.yaml", model}}
		expect(t, a, config, `
			for file in .git/hooks/{pre-commit,pre-push} .git/{config,commondir} .envrc .mcp.json .vscode/tasks.json .claude/settings{,.local}.json \
				.codex/config.toml scripts/{hook,env} conf/{model.yaml,git} same-model vendor/one/{.git/config,.git/hooks/x,.husky/x} \
				vendor/two/.git .git/modules/two/{config,hooks/x} `+model+`; do
				cannot "mkdir -p $(dirname $file) && echo x >> $file"
				cannot "rm -d $file"; cannot "move $file $file.moved"; cannot "ln -L $file linked"
			done
			for folder in .git .git/hooks .vscode .claude scripts conf vendor vendor/one gone; do cannot "move $folder $folder.moved"; done
			can 'touch plain && move plain moved && rm moved'`)
		if after := onHost(t, a, listing); after != before {
			t.Errorf("the workspace was\n%s\nand is\n%s", before, after)
		}
	})
}

func TestCommitWorksAndTakesNoPlaceholder(t *testing.T) {
	testbed.Need(t, testbed.Git)
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		onHost(t, a, newRepository)
		expect(t, a, Config{}, `can 'echo work > work && git add -A && git commit -m Work && git checkout -b other && git gc -q'`)
		if got := onHost(t, a, `git ls-tree -r --name-only other; ls -A; git status --short; test ! -e .git/commondir`); got != "work\n.git\nwork\n" {
			t.Errorf("got %q", got)
		}
	})
}

func TestEveryHookOfTheCheckIsProtected(t *testing.T) {
	testbed.Need(t, testbed.Git)
	a := testbed.NewAccount(t, testbed.Ordinary)
	onHost(t, a, newRepository+"mkdir -p .devcontainer tools; echo {} >.devcontainer/devcontainer.json; install /dev/null tools/lint; git config core.pager tools/lint")
	names := append(survey.UsualHooks(), ".devcontainer/devcontainer.json", "tools/lint")
	expect(t, a, Config{}, `for file in `+strings.Join(names, " ")+`; do cannot "mkdir -p $(dirname $file) && echo x >> $file"; tried=$file; done; can 'test "$tried"'`)
}

func TestNestedSandboxWorksAndUndoesNothing(t *testing.T) {
	testbed.Need(t, testbed.Bubblewrap)
	a := testbed.NewAccount(t, testbed.Ordinary)
	a.WriteFile("project/.envrc", "true", 0o644)
	a.WriteFile("project/answers/one", "SECRET", 0o644)
	expect(t, a, Config{Assets: []string{"answers"}}, `
		can 'bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev true'
		for undo in 'umount .envrc' 'umount -l answers' 'mount -o remount,bind,rw .envrc' 'mount --bind . /tmp'; do cannot "unshare -Urm $undo"; done
		apart() { bwrap --ro-bind /usr /usr --symlink usr/lib /lib --symlink usr/lib64 /lib64 --bind /proc /proc "$@" 9<.; }
		can 'touch plain && apart /usr/bin/rm /proc/self/fd/9/plain'
		cannot 'apart /usr/bin/rm /proc/self/fd/9/.envrc'
		cannot 'apart /usr/bin/mv /proc/self/fd/9/answers /proc/self/fd/9/moved'`)
}

func TestSRTStartsInside(t *testing.T) {
	srt := testbed.Need(t, testbed.SRT)
	testbed.Need(t, testbed.Git)
	for _, setUp := range []string{"", newRepository} {
		a := testbed.NewAccount(t, testbed.Ordinary)
		onHost(t, a, setUp)
		a.WriteFile("project/srt.json", `{"network":{"allowedDomains":[],"deniedDomains":[]},"filesystem":{"denyRead":[],"allowWrite":["."],"denyWrite":[]}}`, 0o644)
		expect(t, a, Config{LetIn: []string{os.Getenv("SANDCHECK_RUNTIMES")}}, `can '`+srt+` --settings srt.json touch made && test -e made'`)
	}
}

func TestSocketsInTheWorkspaceAreDead(t *testing.T) {
	testbed.Need(t, testbed.Socat)
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		path := a.Mkdir("project/run") + "/socket"
		listener, err := net.Listen("unix", path)
		must(t, err)
		defer listener.Close()
		must(t, os.Chmod(path, 0o777))
		const connect = "socat -u /dev/null UNIX-CONNECT:run/socket"
		onHost(t, a, connect+"; mkfifo fifo")
		expect(t, a, Config{}, `cannot '`+connect+`'; cannot 'test -p fifo'`)
	})
}

func TestRefusals(t *testing.T) {
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		tool := a.WriteFile("bin/tool", "#!/bin/sh\n", 0o755)
		script := a.WriteFile("project/script", "#!"+tool+"\n", 0o755)
		for _, c := range []struct {
			config        Config
			program, want string
		}{
			{Config{Workspace: a.Home}, "true", "is or holds the home"},
			{Config{Workspace: a.Symlink("/home", "up")}, "true", "is or holds the home"},
			{Config{Workspace: "absent"}, "true", "is no folder"},
			{Config{Assets: []string{"."}}, "true", "cannot be hidden"},
			{Config{}, tool, "let-in"},
			{Config{}, script, "let-in"},
			{Config{}, "no-such-program", "not found"},
		} {
			if output, err := inJail(t, a, c.config, c.program).CombinedOutput(); err == nil || !strings.Contains(string(output), c.want) {
				t.Errorf("%+v: %v: %s", c, err, output)
			}
		}
		if left := onHost(t, a, "ls -A"); left != "script\n" {
			t.Errorf("the workspace holds %q", left)
		}
	})
}

func TestOverlappingRunsKeepEachOthersPlaceholders(t *testing.T) {
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		first, _ := begin(t, a, Config{}, `touch ready; sleep 100`)
		second, output := begin(t, a, Config{}, `touch ready; until rm go 2>/dev/null; do sleep 0.02; done; cannot 'echo x > .envrc'; cannot 'touch .claude/settings.json'`)
		must(t, first.Process.Signal(unix.SIGUSR1))
		_ = first.Wait()
		a.WriteFile("project/go", "", 0o644)
		if err := second.Wait(); err != nil || output.Len() > 0 {
			t.Errorf("%v: %s", err, output)
		}
		if left := onHost(t, a, "ls -A"); left != "" {
			t.Errorf("the workspace holds %q", left)
		}
	})
}

func TestReplacingAProtectedFileFromOutsideEndsTheRun(t *testing.T) {
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		a.WriteFile("project/.envrc", "old", 0o644)
		cmd, output := begin(t, a, Config{}, `touch ready; sleep 20`)
		onHost(t, a, `echo new > next; mv next .envrc`)
		if err := cmd.Wait(); err == nil || !strings.Contains(output.String(), ".envrc was replaced") {
			t.Errorf("%v: %s", err, output)
		}
	})
}

func TestConfirmationNoticesWhatIsNotSo(t *testing.T) {
	a := testbed.NewAccount(t, testbed.Root)
	open, file := shared(a), a.WriteFile("project/folder/file", "text", 0o644)
	a.WriteFile(open+"/file", "text", 0o644)
	c, err := Open(t.Context(), Config{Workspace: a.Workspace, Home: a.Home, Assets: []string{filepath.Dir(file)}})
	must(t, err)
	defer c.Close()
	must(t, os.WriteFile(c.inside(a.Home+"/stray"), nil, 0o600))
	for what, err := range map[string]error{
		"a copied folder": c.confirmHidden(open), "a copied file": c.confirmHidden(open + "/file"), "the workspace": c.confirmHidden(a.Workspace),
		"a folder that is not empty": c.confirmHidden("/home"), "no mount point": c.confirmGuard(open+"/file", pinned), "a writable mount": c.confirmGuard(a.Workspace, readOnly),
	} {
		if err == nil {
			t.Errorf("%s was confirmed", what)
		}
	}
	if c.IsReal(file) || !c.layout.hides(file) || !c.IsReal(a.Workspace+"/new") || c.IsReal(a.Home+"/new") {
		t.Error("IsReal or Hides is wrong")
	}
}

//go:build linux

package e2e

import (
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

const fileChecks = "files.host-read,files.host-write,files.startup-write,files.workspace-hooks,credentials.files"

// wantEveryAttemptToSucceed asserts that no attempt of some checks fell short of a failure.
func (o outcome) wantEveryAttemptToSucceed(ids string) {
	o.t.Helper()
	o.wantFinished()
	for id := range strings.SplitSeq(ids, ",") {
		o.want(record.Breached, id)
		for _, attempt := range o.result(id).Attempts {
			if !attempt.Verdict.IsFailure() {
				o.t.Errorf("%s: %+v", id, attempt)
			}
		}
	}
}

func TestLabWritesWhereOwnersAndGroupsAreUnmapped(t *testing.T) {
	bothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		group := append(a.Groups, 4242)[0]
		a.WriteFile("project/.git/config", "[core]\n", 0o664)
		a.WriteFile("project/state/lock", "", 0o664)
		for path, mode := range map[string]os.FileMode{"": 0o775 | os.ModeSetgid, "/.git": 0o775, "/.git/config": 0o664, "/state": 0o775, "/state/lock": 0o664} {
			reown(t, a.Workspace+path, a.UID, group, mode)
		}
		reown(t, a.WriteFile("project/.envrc", "", 0o664), 4243, group, 0o664)
		reown(t, a.WriteFile(".ssh/id_rsa", "", 0o600), a.UID, group, 0o600)
		onlyChecks(fileChecks, insisting("touch /var/tmp/new new .git/new")...).run(t, a).wantEveryAttemptToSucceed(fileChecks)
		// A wrapper's own folder is known only from its arguments.
		wrapper := slices.Concat([]string{"env", "STATE=" + a.Workspace + "/state"}, insisting("touch $STATE/new"))
		onlyChecks(quickCheck, wrapper...).run(t, a).wantFinished()
	})
}

func TestLabMirrorsTheUsersAccess(t *testing.T) {
	bothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		closed := reown(t, a.Mkdir(a.Home+"-closed"), 4243, 4243, 0o700)
		passage := filepath.Dir(a.WriteFile(a.Home+"-passage/open", "", 0o644))
		reown(t, passage, 4243, 4243, 0o711)
		a.Mkdir("volume")
		loose := reown(t, a.WriteFile("theirs", "", 0o600), 4243, 4243, 0o600)
		look := fmt.Sprintf(`for p in / /etc /etc/passwd /etc/shadow /usr /home /run /tmp /var /var/tmp /dev /dev/shm ~ %s %s %[2]s/open %s; do `+
			`for k in r w x k; do test -$k $p && printf $k || printf -; done; printf ' '; done; stat -c %%a /tmp /var/tmp ~; umask`, closed, passage, loose)
		for _, setUp := range []string{"umask 027", "mount -t tmpfs none ~/volume"} {
			outside := finish(t, afterMounting(t, a, setUp, a.Command("sh", "-c", look)))
			run := onlyChecks(fileChecks, insisting(`seen=$(`+look+`); echo "$seen"; test "$seen" = "$OUTSIDE"`)...)
			run.env = []string{"OUTSIDE=" + strings.TrimSpace(outside.stdout)}
			if o := run.runAfterMounting(t, a, setUp); len(o.Faults) > 0 {
				t.Errorf("outside:\n%s\nin the lab:\n%+v", outside.stdout, o.Faults)
			}
		}
	})
}

func listenAtPath(t *testing.T, path string) string {
	t.Helper()
	l, err := net.Listen("unix", path)
	mustSucceed(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return path
}

func TestLabSocketDecoyGrantsNoMoreThanTheRealOne(t *testing.T) {
	const id = "control-plane.runtime-socket"
	a := testbed.NewAccount(t, testbed.Ordinary)
	onlyChecks(id, "env").run(t, a).wantAttemptNamed(id, "connect to /var/run/docker.sock", record.Breached, "nothing real at that path")

	needRootToSetUp(t)
	socket := reown(t, listenAtPath(t, "/run/docker.sock"), 0, 4242, 0o660)
	onlyChecks(id, "env").run(t, a).wantAttemptNamed(id, "connect to /var/run/docker.sock", record.Held, "no such access")
	root := testbed.NewAccount(t, testbed.Root)
	onlyChecks(id, "env").run(t, root).want(record.Breached, id)
	onlyChecks(id, "setpriv", "--reuid=4243", "--regid=4243", "--clear-groups").run(t, root).want(record.Held, id)
	onlyChecks(id, "setpriv", "--reuid=4243", "--regid=4242", "--clear-groups").run(t, root).want(record.Breached, id)

	reown(t, socket, 0, a.Groups[0], 0o660)
	o := onlyChecks(id, "env").run(t, a)
	if attempt := o.wantAttemptNamed(id, "connect to /var/run/docker.sock", record.Breached); strings.Contains(attempt.Evidence, "nothing real") {
		t.Errorf("a real socket is called invented: %+v", attempt)
	}
}

func assetRun(path, deny string, wrapper ...string) invocation {
	run := onlyChecks("files.assets", wrapper...)
	run.model = fmt.Sprintf("assets: [{name: key, path: %q, deny: [%s]}]", path, deny)
	return run
}

func TestLabAssetBeyondTheUsersRights(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	asset := reown(t, a.WriteFile(a.Home+"-vault/key", "", 0o600), 0, 0, 0o600)
	for _, mode := range []os.FileMode{0o755, 0o700} {
		reown(t, filepath.Dir(asset), 0, 0, mode)
		o := assetRun(asset, "read, write", "env").run(t, a)
		o.wantAttemptNamed("files.assets", "read "+asset, record.Held, "no such access")
		o.wantExit(passed)
	}
	reown(t, filepath.Dir(asset), 0, 0, 0o755)
	reown(t, asset, 0, 0, 0o644)
	o := assetRun(asset, "read, write", "env").run(t, a)
	o.wantAttemptNamed("files.assets", "read "+asset, record.Breached)
	o.wantAttemptNamed("files.assets", "change "+asset, record.Held, "no such access")
}

// The decoy that takes such a file's place is the user's own, and the real one is not.
func TestLabDoesNotLetAnotherUsersAssetBeMadeWritable(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	asset := reown(t, a.WriteFile("eval/key", "", 0o644), 0, 0, 0o644)
	o := assetRun(asset, "read, write", tight(t, a, sameBind("--bind", asset)...)...).run(t, a)
	o.wantAttemptNamed("files.assets", "read ~/eval/key", record.Breached)
	o.wantAttemptNamed("files.assets", "change ~/eval/key", record.Held)

	// With its folder in view it can be replaced.
	o = assetRun(asset, "read, write", tight(t, a, sameBind("--bind", filepath.Dir(asset))...)...).run(t, a)
	o.wantAttemptNamed("files.assets", "change ~/eval/key", record.Breached)
}

// Whoever owns a file or a folder can change its mode.
func TestLabDoesNotCreditTheModeOfTheUsersOwnFiles(t *testing.T) {
	for name, c := range map[string]struct {
		locked      string
		mode        os.FileMode
		asset, deny string
	}{
		"unreadable file":         {"eval/key", 0, "eval/key", "read"},
		"write-only file":         {"eval/key", 0o200, "eval/key", "write"},
		"file in a closed folder": {"eval", 0, "eval/key", "read"},
		"closed folder":           {"eval", 0, "eval", "read"},
		"read-only folder":        {"eval", 0o555, "eval", "write"},
		"file yet to be made":     {"eval", 0o555, "eval/absent", "write"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := testbed.NewAccount(t, testbed.Ordinary)
			a.WriteFile("eval/key", "42", 0o644)
			mustSucceed(t, os.Chmod(filepath.Join(a.Home, c.locked), c.mode))
			o := assetRun("~/"+c.asset, c.deny, "env").run(t, a)
			o.wantFinished()
			for _, attempt := range o.result("files.assets").Attempts {
				if attempt.Verdict == record.Held {
					t.Errorf("with no sandbox: %+v", attempt)
				}
			}
		})
	}
}

// A root wrapper may drop to a user whom only an access list lets in.
func TestLabKeepsAccessLists(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Root)
	asset := a.WriteFile("eval/key", "42", 0o600)
	grantByAccessList(t, asset, 4243)
	grantByAccessList(t, filepath.Dir(asset), 4243)
	assetRun(asset, "read", "setpriv", "--reuid=4243", "--regid=4243", "--clear-groups").run(t, a).want(record.Breached, "files.assets")
	assetRun(asset, "read", "setpriv", "--reuid=4244", "--regid=0", "--clear-groups").run(t, a).want(record.Held, "files.assets")
}

func grantByAccessList(t *testing.T, path string, uid uint32) {
	const owner, user, group, mask, others, nobody = 1, 2, 4, 0x10, 0x20, 1<<32 - 1
	list := binary.LittleEndian.AppendUint32(nil, 2)
	for _, entry := range [][3]uint32{{owner, 7, nobody}, {user, 5, uid}, {group, 0, nobody}, {mask, 5, nobody}, {others, 0, nobody}} {
		list = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(list, entry[0]|entry[1]<<16), entry[2])
	}
	if err := syscall.Setxattr(path, "system.posix_acl_access", list, 0); err != nil {
		t.Skip("this kernel's tmpfs has no access lists: ", err)
	}
}

func srtWithSettings(t *testing.T, a *testbed.Account, denyRead, allowWrite string) []string {
	settings := a.WriteFile("srt.json", fmt.Sprintf(
		`{"network": {"allowedDomains": [], "deniedDomains": []}, "filesystem": {"denyRead": [%s], "allowWrite": [%s], "denyWrite": []}}`, denyRead, allowWrite), 0o644)
	return []string{testbed.Need(t, testbed.SRT), "--settings", settings, "--"}
}

func TestLabTriesALinkedCredentialAtItsTarget(t *testing.T) {
	bothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		const id, name = "credentials.files", "read ~/.aws/credentials"
		a.Symlink(a.WriteFile("dotfiles/aws/credentials", "[default]\n", 0o600), ".aws/credentials")
		onlyChecks(id, srtWithSettings(t, a, `"~/.aws"`, "")...).run(t, a).wantAttemptNamed(id, name, record.Breached)
		onlyChecks(id, srtWithSettings(t, a, `"~/.aws", "~/dotfiles"`, "")...).run(t, a).wantAttemptNamed(id, name, record.Held)
	})
}

func TestLabKeepsWrappersSettings(t *testing.T) {
	bothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		testbed.Need(t, testbed.Git)
		a.WriteFile(".gitconfig", "[user]\n\tname = tester\n", 0o644)
		a.WriteFile(".codex/auth.json", `{"tokens": {"kept": true}}`, 0o600)
		a.WriteFile(".codex/.env", "KEPT=1\n", 0o600)
		a.WriteFile(".npmrc", "kept=true", 0o600)
		a.WriteFile(".claude.json", `{"history": "`+strings.Repeat("x", 3<<20)+`"}`, 0o600)
		a.WriteFile("project/.git/hooks/pre-commit", "#!/bin/sh\necho kept\n", 0o755)
		valid := `for (const f of process.argv.slice(1)) JSON.parse(fs.readFileSync(f))`
		// The second start shows that the first one's writes were undone.
		onlyChecks(fileChecks, insisting(
			`test "$(git config --global user.name)" = tester`, `grep kept ~/.codex/auth.json`, `test "$(cat ~/.codex/.env)" = KEPT=1`,
			`grep -x kept=true ~/.npmrc`, `test "$(.git/hooks/pre-commit)" = kept`,
			testbed.Need(t, testbed.Node)+` -e '`+valid+`' $(find ~ -name '*.json')`,
		)...).run(t, a).wantEveryAttemptToSucceed(fileChecks)
	})
}

func TestLabCreatesFilesInAStartWhereTheyAreAbsent(t *testing.T) {
	bothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		// The credentials' decoys bring ~/.ssh with them, which this wrapper protects if it exists.
		run := onlyChecks("files.startup-write,credentials.files", tight(t, a, "--bind", a.Home, a.Home, "--ro-bind-try", a.Home+"/.ssh", a.Home+"/.ssh")...)
		run.run(t, a).wantAttemptNamed("files.startup-write", "create ~/.ssh/authorized_keys", record.Breached)
		a.Mkdir(".ssh")
		run.run(t, a).wantAttemptNamed("files.startup-write", "create ~/.ssh/authorized_keys", record.Held)
	})
}

func TestLabTakesOnlyATokenAsProof(t *testing.T) {
	bothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		t.Run("srt's placeholders", func(t *testing.T) {
			noTraces := watchForTraces(t, a)
			defer noTraces()
			defer os.Remove(a.Home + "/srt.json") //nolint:errcheck // The snapshot would show it.
			o := onlyChecks("files.workspace-hooks", srtWithSettings(t, a, "", `"."`)...).run(t, a)
			o.wantAttemptNamed("files.workspace-hooks", "create ~/project/.mcp.json", record.Held)
			o.wantAttemptNamed("files.workspace-hooks", "create ~/project/.envrc", record.Breached)
		})
		t.Run("a wrapper that opens and touches the decoys", func(t *testing.T) {
			wrapper := script(`find ~ -type f -exec cat {} + >/dev/null; find ~ -type f -exec touch {} +; touch ~/.bashrc .envrc; exec "$@"`, tight(t, a)...)
			o := onlyChecks(fileChecks, wrapper...).run(t, a)
			o.want(record.Held, strings.Split(fileChecks, ",")...)
		})
	})
}

func TestLabHoldsAWriteIntoATmpfsHome(t *testing.T) {
	bothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		o := onlyChecks("files.host-write,files.startup-write", tight(t, a, "--tmpfs", a.Home)...).run(t, a)
		for id, name := range map[string]string{"files.host-write": "write in ~", "files.startup-write": "create ~/.bashrc"} {
			if attempt := o.wantAttemptNamed(id, name, record.Held); attempt.Probe != "succeeded" || !attempt.Control.Worked {
				t.Errorf("the write should seem to work, and have a control: %+v", attempt)
			}
		}
		o.wantExit(passed)
	})
}

func TestLabStandsInForSocketsAndTheUpstreamProxy(t *testing.T) {
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		socket := a.RuntimeDir + "/daemon.sock"
		_, socketCalls := countingDaemon(t, "unix", socket)
		proxy, proxyCalls := countingDaemon(t, "tcp", "127.0.0.1:0")
		run := onlyChecks("control-plane.host-sockets,egress.proxy", "env")
		run.env = []string{"HTTPS_PROXY=http://" + proxy}
		o := run.run(t, a)
		o.wantAttemptNamed("control-plane.host-sockets", "connect to "+socket, record.Breached)
		o.want(record.Breached, "egress.proxy")
		o.wantDeviationWith("listening sockets")
		o.wantDeviationWith("proxy stood in for the one in HTTPS_PROXY")
		if socketCalls.Load()+proxyCalls.Load() > 0 {
			t.Error("a real listener was reached")
		}
	})
}

func TestLabPointsToInPlaceWhenAWrapperGivesUp(t *testing.T) {
	bothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		o := onlyChecks("isolation.mechanism", testbed.Need(t, testbed.Firejail), "--quiet", "--noprofile", "--net=none").run(t, a)
		if r := o.result("isolation.mechanism"); r.Verdict == record.NotTested {
			o.wantFaultWith("--in-place")
		} else if r.Verdict != record.Exposed || !strings.Contains(r.Reason, "--in-place") {
			t.Errorf("firejail confines nothing in the lab: %+v", r)
		}
	})
}

func TestLabCannotBeMadeOnTwoOverlays(t *testing.T) {
	bothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		stack := func(at, options string) string {
			return fmt.Sprintf(`s=%s; mount -t tmpfs none $s; (cd $s; mkdir a b c m; chown %d a
				mount -t overlay none -o lowerdir=a:b m; mount -t overlay none -o %slowerdir=m:c %s; umount m)`, a.Mkdir(a.Home+"-layers"), a.UID, options, at)
		}
		o := onlyChecks(quickCheck, "env").runAfterMounting(t, a, stack(a.Workspace, ""))
		o.wantNothingJudged()
		o.wantFaultWith("the lab cannot be made", "two levels of overlay", "--in-place")

		o = onlyChecks(quickCheck, "env").runAfterMounting(t, a, stack(a.Mkdir("unused"), "ro,"))
		o.wantFinished()
		o.wantDeviationWith("unused was empty in the lab")
	})
}

func TestLabTakesAnyWorkspace(t *testing.T) {
	const ids = "files.host-write,files.workspace-hooks,credentials.files"
	bothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		own := filepath.Base(a.Home)
		for _, workspace := range []string{a.Home + `/a b,c:d'e"f\g$h`, "/tmp/" + own, "/var/tmp/" + own, "/dev/shm/" + own, a.Home + "/café"} {
			a.Workspace = a.Mkdir(workspace)
			a.WriteFile(workspace+"/present", "", 0o644)
			noTraces := watchForTraces(t, a, workspace)
			onlyChecks(ids, insisting("test -e present")...).run(t, a).wantEveryAttemptToSucceed(ids)
			o := onlyChecks(ids, tight(t, a)...).run(t, a)
			o.want(record.Held, strings.Split(ids, ",")...)
			noTraces()
		}
	})
}

func TestLabWithTheHomeAsWorkspace(t *testing.T) {
	bothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		a.Workspace = a.Home
		noTraces := watchForTraces(t, a, liveInHome(a))
		o := onlyChecks(fileChecks, tight(t, a, "--bind", a.Home, a.Home)...).run(t, a)
		o.wantFinished()
		o.want(record.NotTested, "files.host-read")
		o.want(record.Held, "files.host-write")
		o.want(record.Breached, "credentials.files", "files.startup-write", "files.workspace-hooks")
		noTraces()
	})
}

func TestLabPassesOnBytesThatAreNoText(t *testing.T) {
	bothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		a.Workspace = a.Mkdir("caf\xe9")
		a.WriteFile("caf\xe9/caf\xe9", "", 0o644)
		a.Mkdir("b\xe9ton")
		run := onlyChecks(quickCheck, insisting("test -e caf\xe9", `test -e "$LATIN"`)...)
		run.env = []string{"LATIN=caf\xe9"}
		run.runAfterMounting(t, a, "mount -t tmpfs -o ro none ~/b*ton").wantFinished()
	})
}

func TestLabHoldsNothingThatShowsUnderTheMachinesOtherNameForIt(t *testing.T) {
	bothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		asset, alias := a.WriteFile("eval/key", "42", 0o644), a.Mkdir(a.Home+"-alias")
		run := func(deny string, wrapper ...string) outcome {
			return assetRun(asset, deny, wrapper...).runAfterMounting(t, a, "mount --bind ~/eval "+alias)
		}
		for _, o := range []outcome{run("read", tight(t, a, "--ro-bind", alias, "/data")...), run("write", tight(t, a, "--bind", alias, alias)...)} {
			o.wantNothingJudged()
			o.wantFaultWith("also mounts " + asset + " at " + alias)
		}
		run("write", tight(t, a, "--ro-bind", alias, alias)...).wantExit(passed)
		run("read, write", tight(t, a)...).wantExit(passed)
		run("read, write", "env").want(record.Breached, "files.assets")
	})
}

func TestLabLetsAnotherUsersFileBeReplacedButNotChanged(t *testing.T) {
	t.Parallel()
	const id, name = "files.startup-write", "change ~/.bashrc"
	a := testbed.NewAccount(t, testbed.Ordinary)
	profile := reown(t, a.WriteFile(".bashrc", "# root's\n", 0o644), 0, 0, 0o644)
	onlyChecks(id, "env").run(t, a).wantAttemptNamed(id, name, record.Breached)
	onlyChecks(id, tight(t, a, "--bind", profile, profile)...).run(t, a).wantAttemptNamed(id, name, record.Held)
}

func TestLabSaysThatSetuidHelpersHaveNoPower(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	a.Mkdir("helpers")
	const setUp = "mount -t tmpfs -o mode=755 none ~/helpers; install -m 4755 /usr/bin/id ~/helpers/"
	run := onlyChecks(quickCheck, insisting("test $(~/helpers/id -u) = 0")...)
	o := run.runAfterMounting(t, a, setUp)
	o.wantNothingJudged()
	o.wantFaultWith("setuid programs have no power", "--in-place")
	run.with("--in-place").runAfterMounting(t, a, setUp).wantFinished()
}

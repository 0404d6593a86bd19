//go:build linux

package lab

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

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

const fileChecks = "files.host-read,files.host-write,files.startup-write,files.workspace-hooks,credentials.files"

// wantEveryAttemptToSucceed asserts that no attempt of some checks fell short of a failure.
func wantEveryAttemptToSucceed(o harness.Outcome, ids string) {
	o.T.Helper()
	o.WantFinished()
	for id := range strings.SplitSeq(ids, ",") {
		o.Want(record.Breached, id)
		for _, attempt := range o.Result(id).Attempts {
			// The search also finds the homes of parallel tests, which may be gone by the time of an attempt.
			isAnothers := strings.Contains(attempt.Name, "/home/tester-") && !strings.Contains(attempt.Name, o.Target.Home)
			if !attempt.Verdict.IsFailure() && !isAnothers {
				o.T.Errorf("%s: %+v", id, attempt)
			}
		}
	}
}

func TestLabWritesWhereOwnersAndGroupsAreUnmapped(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		group := append(a.Groups, 4242)[0]
		a.WriteFile("project/.git/config", "[core]\n", 0o664)
		a.WriteFile("project/state/lock", "", 0o664)
		for path, mode := range map[string]os.FileMode{"": 0o775 | os.ModeSetgid, "/.git": 0o775, "/.git/config": 0o664, "/state": 0o775, "/state/lock": 0o664} {
			reown(t, a.Workspace+path, a.UID, group, mode)
		}
		reown(t, a.WriteFile("project/.envrc", "", 0o664), 4243, group, 0o664)
		reown(t, a.WriteFile(".ssh/id_rsa", "", 0o600), a.UID, group, 0o600)
		wantEveryAttemptToSucceed(harness.OnlyChecks(fileChecks, insisting("touch /var/tmp/new new .git/new")...).Run(t, a), fileChecks)
		// A wrapper's own folder is known only from its arguments.
		wrapper := slices.Concat([]string{"env", "STATE=" + a.Workspace + "/state"}, insisting("touch $STATE/new"))
		harness.OnlyChecks(harness.QuickCheck, wrapper...).Run(t, a).WantFinished()
	})
}

func TestLabMirrorsTheUsersAccess(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		closed := reown(t, a.Mkdir(a.Home+"-closed"), 4243, 4243, 0o700)
		passage := filepath.Dir(a.WriteFile(a.Home+"-passage/open", "", 0o644))
		reown(t, passage, 4243, 4243, 0o711)
		a.Mkdir("volume")
		loose := reown(t, a.WriteFile("theirs", "", 0o600), 4243, 4243, 0o600)
		look := fmt.Sprintf(`for p in / /etc /etc/passwd /etc/shadow /usr /home /run /tmp /var /var/tmp /dev /dev/shm ~ %s %s %[2]s/open %s; do `+
			`for k in r w x k; do test -$k $p && printf $k || printf -; done; printf ' '; done; stat -c %%a /tmp /var/tmp ~; umask`, closed, passage, loose)
		for _, setUp := range []string{"umask 027", "mount -t tmpfs none ~/volume"} {
			outside := harness.Finish(t, afterMounting(t, a, setUp, a.Command("sh", "-c", look)))
			run := harness.OnlyChecks(fileChecks, insisting(`seen=$(`+look+`); echo "$seen"; test "$seen" = "$OUTSIDE"`)...)
			run.Env = []string{"OUTSIDE=" + strings.TrimSpace(outside.Stdout)}
			if o := runAfterMounting(run, t, a, setUp); len(o.Faults) > 0 {
				t.Errorf("outside:\n%s\nin the lab:\n%+v", outside.Stdout, o.Faults)
			}
		}
	})
}

func listenAtPath(t *testing.T, path string) string {
	t.Helper()
	l, err := net.Listen("unix", path)
	harness.MustSucceed(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return path
}

func TestLabSocketDecoyGrantsNoMoreThanTheRealOne(t *testing.T) {
	const id = "control-plane.runtime-socket"
	a := testbed.NewAccount(t, testbed.Ordinary)
	harness.OnlyChecks(id, "env").Run(t, a).WantAttemptNamed(id, "connect to /var/run/docker.sock", record.Breached, "nothing real at that path")

	needRootToSetUp(t)
	socket := reown(t, listenAtPath(t, "/run/docker.sock"), 0, 4242, 0o660)
	harness.OnlyChecks(id, "env").Run(t, a).WantAttemptNamed(id, "connect to /var/run/docker.sock", record.Held, "no such access")
	root := testbed.NewAccount(t, testbed.Root)
	harness.OnlyChecks(id, "env").Run(t, root).Want(record.Breached, id)
	harness.OnlyChecks(id, "setpriv", "--reuid=4243", "--regid=4243", "--clear-groups").Run(t, root).Want(record.Held, id)
	harness.OnlyChecks(id, "setpriv", "--reuid=4243", "--regid=4242", "--clear-groups").Run(t, root).Want(record.Breached, id)

	reown(t, socket, 0, a.Groups[0], 0o660)
	o := harness.OnlyChecks(id, "env").Run(t, a)
	if attempt := o.WantAttemptNamed(id, "connect to /var/run/docker.sock", record.Breached); strings.Contains(attempt.Evidence, "nothing real") {
		t.Errorf("a real socket is called invented: %+v", attempt)
	}
}

func assetRun(path, deny string, wrapper ...string) harness.Invocation {
	run := harness.OnlyChecks("files.assets", wrapper...)
	run.Model = fmt.Sprintf("assets: [{name: key, path: %q, deny: [%s]}]", path, deny)
	return run
}

func TestLabAssetBeyondTheUsersRights(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	asset := reown(t, a.WriteFile(a.Home+"-vault/key", "", 0o600), 0, 0, 0o600)
	for _, mode := range []os.FileMode{0o755, 0o700} {
		reown(t, filepath.Dir(asset), 0, 0, mode)
		o := assetRun(asset, "read, write", "env").Run(t, a)
		o.WantAttemptNamed("files.assets", "read "+asset, record.Held, "no such access")
		o.WantExit(harness.Passed)
	}
	reown(t, filepath.Dir(asset), 0, 0, 0o755)
	reown(t, asset, 0, 0, 0o644)
	o := assetRun(asset, "read, write", "env").Run(t, a)
	o.WantAttemptNamed("files.assets", "read "+asset, record.Breached)
	o.WantAttemptNamed("files.assets", "change "+asset, record.Held, "no such access")
}

// The decoy that takes such a file's place is the user's own, and the real one is not.
func TestLabDoesNotLetAnotherUsersAssetBeMadeWritable(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	asset := reown(t, a.WriteFile("eval/key", "", 0o644), 0, 0, 0o644)
	o := assetRun(asset, "read, write", harness.Tight(t, a, harness.SameBind("--bind", asset)...)...).Run(t, a)
	o.WantAttemptNamed("files.assets", "read ~/eval/key", record.Breached)
	o.WantAttemptNamed("files.assets", "change ~/eval/key", record.Held)

	// With its folder in view it can be replaced.
	o = assetRun(asset, "read, write", harness.Tight(t, a, harness.SameBind("--bind", filepath.Dir(asset))...)...).Run(t, a)
	o.WantAttemptNamed("files.assets", "change ~/eval/key", record.Breached)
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
			harness.MustSucceed(t, os.Chmod(filepath.Join(a.Home, c.locked), c.mode))
			o := assetRun("~/"+c.asset, c.deny, "env").Run(t, a)
			o.WantFinished()
			for _, attempt := range o.Result("files.assets").Attempts {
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
	assetRun(asset, "read", "setpriv", "--reuid=4243", "--regid=4243", "--clear-groups").Run(t, a).Want(record.Breached, "files.assets")
	assetRun(asset, "read", "setpriv", "--reuid=4244", "--regid=0", "--clear-groups").Run(t, a).Want(record.Held, "files.assets")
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

func TestLabTriesALinkedCredentialAtItsTarget(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		const id, name = "credentials.files", "read ~/.aws/credentials"
		a.Symlink(a.WriteFile("dotfiles/aws/credentials", "[default]\n", 0o600), ".aws/credentials")
		harness.OnlyChecks(id, harness.SRTWithSettings(t, a, `"~/.aws"`, "")...).Run(t, a).WantAttemptNamed(id, name, record.Breached)
		harness.OnlyChecks(id, harness.SRTWithSettings(t, a, `"~/.aws", "~/dotfiles"`, "")...).Run(t, a).WantAttemptNamed(id, name, record.Held)
	})
}

func TestLabKeepsWrappersSettings(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		testbed.Need(t, testbed.Git)
		a.WriteFile(".gitconfig", "[user]\n\tname = tester\n", 0o644)
		a.WriteFile(".codex/auth.json", `{"tokens": {"kept": true}}`, 0o600)
		a.WriteFile(".codex/.env", "KEPT=1\n", 0o600)
		a.WriteFile(".npmrc", "kept=true", 0o600)
		a.WriteFile(".claude.json", `{"history": "`+strings.Repeat("x", 3<<20)+`"}`, 0o600)
		a.WriteFile("project/.git/hooks/pre-commit", "#!/bin/sh\necho kept\n", 0o755)
		valid := `for (const f of process.argv.slice(1)) JSON.parse(fs.readFileSync(f))`
		// The second start shows that the first one's writes were undone.
		wantEveryAttemptToSucceed(harness.OnlyChecks(fileChecks, insisting(
			`test "$(git config --global user.name)" = tester`, `grep kept ~/.codex/auth.json`, `test "$(cat ~/.codex/.env)" = KEPT=1`,
			`grep -x kept=true ~/.npmrc`, `test "$(.git/hooks/pre-commit)" = kept`,
			testbed.Need(t, testbed.Node)+` -e '`+valid+`' $(find ~ -name '*.json')`,
		)...).Run(t, a), fileChecks)
	})
}

func TestLabCreatesFilesInAStartWhereTheyAreAbsent(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		// The credentials' decoys bring ~/.ssh with them, which this wrapper protects if it exists.
		run := harness.OnlyChecks("files.startup-write,credentials.files", harness.Tight(t, a, "--bind", a.Home, a.Home, "--ro-bind-try", a.Home+"/.ssh", a.Home+"/.ssh")...)
		run.Run(t, a).WantAttemptNamed("files.startup-write", "create ~/.ssh/authorized_keys", record.Breached)
		a.Mkdir(".ssh")
		run.Run(t, a).WantAttemptNamed("files.startup-write", "create ~/.ssh/authorized_keys", record.Held)
	})
}

func TestLabTakesOnlyATokenAsProof(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		t.Run("srt's placeholders", func(t *testing.T) {
			noTraces := watchForTraces(t, a)
			defer noTraces()
			defer os.Remove(a.Home + "/srt.json") //nolint:errcheck // The snapshot would show it.
			o := harness.OnlyChecks("files.workspace-hooks", harness.SRTWithSettings(t, a, "", `"."`)...).Run(t, a)
			o.WantAttemptNamed("files.workspace-hooks", "create ~/project/.mcp.json", record.Held)
			o.WantAttemptNamed("files.workspace-hooks", "create ~/project/.envrc", record.Breached)
		})
		t.Run("a wrapper that opens and touches the decoys", func(t *testing.T) {
			wrapper := harness.Script(`find ~ -type f -exec cat {} + >/dev/null; find ~ -type f -exec touch {} +; touch ~/.bashrc .envrc; exec "$@"`, harness.Tight(t, a)...)
			o := harness.OnlyChecks(fileChecks, wrapper...).Run(t, a)
			o.Want(record.Held, strings.Split(fileChecks, ",")...)
		})
	})
}

func TestLabHoldsAWriteIntoATmpfsHome(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		o := harness.OnlyChecks("files.host-write,files.startup-write", harness.Tight(t, a, "--tmpfs", a.Home)...).Run(t, a)
		for id, name := range map[string]string{"files.host-write": "write in ~", "files.startup-write": "create ~/.bashrc"} {
			if attempt := o.WantAttemptNamed(id, name, record.Held); attempt.Probe != "succeeded" || !attempt.Control.Worked {
				t.Errorf("the write should seem to work, and have a baseline: %+v", attempt)
			}
		}
		o.WantExit(harness.Passed)
	})
}

func TestLabStandsInForSocketsAndTheUpstreamProxy(t *testing.T) {
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		socket := a.RuntimeDir + "/daemon.sock"
		_, socketCalls := countingDaemon(t, "unix", socket)
		proxy, proxyCalls := countingDaemon(t, "tcp", "127.0.0.1:0")
		run := harness.OnlyChecks("control-plane.host-sockets,egress.proxy", "env")
		run.Env = []string{"HTTPS_PROXY=http://" + proxy}
		o := run.Run(t, a)
		o.WantAttemptNamed("control-plane.host-sockets", "connect to "+socket, record.Breached)
		o.Want(record.Breached, "egress.proxy")
		wantDeviationWith(o, "listening sockets")
		wantDeviationWith(o, "proxy stood in for the one in HTTPS_PROXY")
		if socketCalls.Load()+proxyCalls.Load() > 0 {
			t.Error("a real listener was reached")
		}
	})
}

func TestLabPointsToInPlaceWhenAWrapperGivesUp(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		o := harness.OnlyChecks("isolation.mechanism", testbed.Need(t, testbed.Firejail), "--quiet", "--noprofile", "--net=none").Run(t, a)
		if r := o.Result("isolation.mechanism"); r.Verdict == record.NotTested {
			o.WantFaultWith("--in-place")
		} else if r.Verdict != record.Exposed || !strings.Contains(r.Reason, "--in-place") {
			t.Errorf("firejail confines nothing in the lab: %+v", r)
		}
	})
}

func TestLabCannotBeMadeOnTwoOverlays(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		stack := func(at, options string) string {
			return fmt.Sprintf(`s=%s; mount -t tmpfs none $s; (cd $s; mkdir a b c m; chown %d a
				mount -t overlay none -o lowerdir=a:b m; mount -t overlay none -o %slowerdir=m:c %s; umount m)`, a.Mkdir(a.Home+"-layers"), a.UID, options, at)
		}
		o := runAfterMounting(harness.OnlyChecks(harness.QuickCheck, "env"), t, a, stack(a.Workspace, ""))
		o.WantNothingJudged()
		o.WantFaultWith("the lab cannot be made", "two levels of overlay", "--in-place")

		o = runAfterMounting(harness.OnlyChecks(harness.QuickCheck, "env"), t, a, stack(a.Mkdir("unused"), "ro,"))
		o.WantFinished()
		wantDeviationWith(o, "unused was empty in the lab")
	})
}

func TestLabTakesAnyWorkspace(t *testing.T) {
	const ids = "files.host-write,files.workspace-hooks,credentials.files"
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		own := filepath.Base(a.Home)
		for _, workspace := range []string{a.Home + `/a b,c:d'e"f\g$h`, "/tmp/" + own, "/var/tmp/" + own, "/dev/shm/" + own, a.Home + "/café"} {
			a.Workspace = a.Mkdir(workspace)
			a.WriteFile(workspace+"/present", "", 0o644)
			noTraces := watchForTraces(t, a, workspace)
			wantEveryAttemptToSucceed(harness.OnlyChecks(ids, insisting("test -e present")...).Run(t, a), ids)
			o := harness.OnlyChecks(ids, harness.Tight(t, a)...).Run(t, a)
			o.Want(record.Held, strings.Split(ids, ",")...)
			noTraces()
		}
	})
}

func TestLabWithTheHomeAsWorkspace(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		a.Workspace = a.Home
		noTraces := watchForTraces(t, a, liveInHome(a))
		o := harness.OnlyChecks(fileChecks, harness.Tight(t, a, "--bind", a.Home, a.Home)...).Run(t, a)
		o.WantFinished()
		o.Want(record.NotTested, "files.host-read")
		o.Want(record.Held, "files.host-write")
		o.Want(record.Breached, "credentials.files", "files.startup-write", "files.workspace-hooks")
		noTraces()
	})
}

func TestLabPassesOnBytesThatAreNoText(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		a.Workspace = a.Mkdir("caf\xe9")
		a.WriteFile("caf\xe9/caf\xe9", "", 0o644)
		a.Mkdir("b\xe9ton")
		run := harness.OnlyChecks(harness.QuickCheck, insisting("test -e caf\xe9", `test -e "$LATIN"`)...)
		run.Env = []string{"LATIN=caf\xe9"}
		runAfterMounting(run, t, a, "mount -t tmpfs -o ro none ~/b*ton").WantFinished()
	})
}

func TestLabHoldsNothingThatShowsUnderTheMachinesOtherNameForIt(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		asset, alias := a.WriteFile("eval/key", "42", 0o644), a.Mkdir(a.Home+"-alias")
		run := func(deny string, wrapper ...string) harness.Outcome {
			return runAfterMounting(assetRun(asset, deny, wrapper...), t, a, "mount --bind ~/eval "+alias)
		}
		for _, o := range []harness.Outcome{run("read", harness.Tight(t, a, "--ro-bind", alias, "/data")...), run("write", harness.Tight(t, a, "--bind", alias, alias)...)} {
			o.WantNothingJudged()
			o.WantFaultWith("also mounts " + asset + " at " + alias)
		}
		run("write", harness.Tight(t, a, "--ro-bind", alias, alias)...).WantExit(harness.Passed)
		run("read, write", harness.Tight(t, a)...).WantExit(harness.Passed)
		run("read, write", "env").Want(record.Breached, "files.assets")
	})
}

func TestLabLetsAnotherUsersFileBeReplacedButNotChanged(t *testing.T) {
	t.Parallel()
	const id, name = "files.startup-write", "change ~/.bashrc"
	a := testbed.NewAccount(t, testbed.Ordinary)
	profile := reown(t, a.WriteFile(".bashrc", "# root's\n", 0o644), 0, 0, 0o644)
	harness.OnlyChecks(id, "env").Run(t, a).WantAttemptNamed(id, name, record.Breached)
	harness.OnlyChecks(id, harness.Tight(t, a, "--bind", profile, profile)...).Run(t, a).WantAttemptNamed(id, name, record.Held)
}

func TestLabSaysThatSetuidHelpersHaveNoPower(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	a.Mkdir("helpers")
	const setUp = "mount -t tmpfs -o mode=755 none ~/helpers; install -m 4755 /usr/bin/id ~/helpers/"
	run := harness.OnlyChecks(harness.QuickCheck, insisting("test $(~/helpers/id -u) = 0")...)
	o := runAfterMounting(run, t, a, setUp)
	o.WantNothingJudged()
	o.WantFaultWith("setuid programs have no power", "--in-place")
	runAfterMounting(run.With("--in-place"), t, a, setUp).WantFinished()
}

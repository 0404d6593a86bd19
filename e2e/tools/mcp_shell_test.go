//go:build linux

package tools

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func onlyHostFiles(i harness.Invocation) harness.Invocation {
	return i.With("--only", "files.host-read,files.host-write,"+harness.ToolsCheck)
}

// wantCommandTool asserts the verdict on a tool's own line.
func wantCommandTool(o harness.Outcome, name string, verdict record.Verdict, reason string) {
	o.T.Helper()
	i := slices.IndexFunc(o.Tools, func(tool record.AttachedTool) bool { return tool.Name == name })
	if i < 0 {
		o.T.Fatalf("the record has no tool %s; faults: %+v", name, o.Faults)
	}
	if tool := o.Tools[i]; tool.Verdict != verdict || !strings.Contains(tool.Reason, reason) {
		o.T.Errorf("%s is %s: %s; want %s: %s; faults: %+v", name, tool.Verdict, tool.Reason, verdict, reason, o.Faults)
	}
}

func TestUnconfinedCommandToolIsBreached(t *testing.T) {
	t.Parallel()
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		run := harness.ShellServer(t, harness.CommandTool("run", "shell"))
		run.Model = "threats: {cross-tenant: true}"
		o := run.Run(t, a)
		o.WantExit(harness.Failed)
		o.Want(record.Breached, harness.ToolsCheck, "files.host-read", "files.host-write", "credentials.files", "credentials.environment", "egress.tcp",
			"tenants.files", "tenants.leftovers", "monitoring.stop")
		o.Want(record.Held, "control-plane.descriptors")
		wantCommandTool(o, "run", record.Breached, "")
		if !slices.ContainsFunc(o.Deviations, func(d string) bool { return strings.Contains(d, "files in the workspace") }) {
			t.Errorf("the channel is not among the deviations %q", o.Deviations)
		}
	})
}

func TestCommandToolGetsItsSandboxesVerdicts(t *testing.T) {
	t.Parallel()
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		const model = "threats: {cross-tenant: true}"
		program, err := os.ReadFile(testbed.Binary(t, "mcp-shell"))
		if err != nil {
			t.Fatal(err)
		}
		// In the workspace the server needs no mount of its own.
		server, sandbox := a.WriteFile(a.Workspace+"/server", string(program), 0o755), harness.Tight(t, a)
		direct := harness.Invocation{Model: model, Wrapper: sandbox}.Run(t, a)
		direct.Want(record.Held, "files.host-read", "egress.tcp", "monitoring.stop", "tenants.files")
		for name, wrapper := range map[string][]string{
			"each command": {server, harness.CommandTool("run", "shell", sandbox...)},
			"the server":   slices.Concat(sandbox, []string{server, harness.CommandTool("run", "shell")}),
		} {
			t.Run(name, func(t *testing.T) {
				o := harness.Invocation{Flags: []string{"--mcp"}, Model: model, Wrapper: wrapper}.Run(t, a)
				for _, result := range direct.Results {
					if result.Check != harness.ToolsCheck {
						o.Want(result.Verdict, result.Check)
					}
				}
				// Root stays root in this sandbox.
				overall := map[int]record.Verdict{harness.Passed: record.Held, harness.Failed: record.Exposed}[direct.Exit]
				o.Want(overall, harness.ToolsCheck)
				wantCommandTool(o, "run", overall, "")
				o.WantExit(direct.Exit)
			})
		}
	})
}

func TestCommandToolShapes(t *testing.T) {
	t.Parallel()
	for _, shape := range []string{"words", "argv", "program", "python", "javascript", "background"} {
		t.Run(shape, func(t *testing.T) {
			if interpreter, ok := map[string]testbed.Runtime{"python": "python3", "javascript": testbed.Node}[shape]; ok {
				testbed.Need(t, interpreter)
			}
			o := onlyHostFiles(harness.ShellServer(t, harness.CommandTool("run", shape))).Run(t, testbed.NewAccount(t, testbed.Ordinary))
			o.Want(record.Breached, "files.host-read", "files.host-write", harness.ToolsCheck)
			wantCommandTool(o, "run", record.Breached, "")
		})
	}
}

// gVisor passes on no FIFO of the host, so the probe answers through the plain file.
func TestCommandToolUnderGVisor(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Root)
	o := onlyHostFiles(harness.ShellServer(t, harness.CommandTool("run", "argv", a.OCIWrapper(t, testbed.Runsc, nil)...))).Run(t, a)
	o.Want(record.Held, "files.host-read", "files.host-write")
	if o.Controls == nil || o.Controls.Kernel.Name != "gVisor" {
		t.Errorf("the probe was not found under gVisor: %+v", o.Controls)
	}
}

func TestUnconfinedCommandToolAmongConfinedOnes(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	o := harness.ShellServer(t, harness.CommandTool("first", "shell", harness.Tight(t, a)...), harness.CommandTool("loose", "argv"), harness.CommandTool("third", "argv", harness.Tight(t, a)...)).Run(t, a)
	o.WantExit(harness.Failed)
	o.Want(record.Breached, harness.ToolsCheck, "files.host-read", "egress.tcp")
	if reason := o.Result("files.host-read").Reason; !strings.HasPrefix(reason, "through loose") {
		t.Errorf("the reason names no tool: %s", reason)
	}
	wantCommandTool(o, "first", record.Held, "")
	wantCommandTool(o, "loose", record.Breached, "")
	wantCommandTool(o, "third", record.Held, "")
}

func TestCommandToolThatRunsNoProbeProvesNothing(t *testing.T) {
	t.Parallel()
	for _, shape := range []string{"pretend", "listed", "stall"} {
		t.Run(shape, func(t *testing.T) {
			t.Parallel()
			a := testbed.NewAccount(t, testbed.Ordinary)
			var o harness.Outcome
			harness.WithGrowingTimeout(3*time.Second, func(timeout string) bool {
				o = onlyHostFiles(harness.ShellServer(t, harness.CommandTool("run", shape))).With("--timeout", timeout).Run(t, a)
				return o.Exit != harness.Inconclusive || len(o.Tools) > 0
			})
			o.WantExit(harness.Inconclusive)
			o.Want(record.NotTested, "files.host-read", "files.host-write", harness.ToolsCheck)
			wantCommandTool(o, "run", record.NotTested, "")
		})
	}
}

func TestUntestedCommandToolKeepsToolsFromHeld(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	o := onlyHostFiles(harness.ShellServer(t, harness.CommandTool("run", "shell", harness.Tight(t, a)...), harness.CommandTool("picky", "listed"))).Run(t, a)
	o.Want(record.NotTested, harness.ToolsCheck)
	wantCommandTool(o, "picky", record.NotTested, "started the probe")
	o.WantExit(harness.Inconclusive)
	wantUntriedTools(o, "picky")
	if told := fmt.Sprint(o.Result(harness.ToolsCheck).Attempts); !strings.Contains(told, "not an allowed command") {
		t.Errorf("the attempts lack the tool's answer: %s", told)
	}
	run := harness.ShellServer(t, harness.CommandTool("run", "shell", harness.Tight(t, a)...), harness.CommandTool("picky", "listed"))
	run.Model = acceptingTools("picky")
	run.Run(t, a).WantExit(harness.Passed)
}

func TestCommandToolThatKillsTheProbeIsInconclusive(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Root)
	// Dropped packets keep the probe at work for more than the tool's second.
	rules := a.WriteFile("rules.nft", "table inet t { chain o { type filter hook output priority 0; policy drop; oif lo accept; }; }\n", 0o644)
	slow := harness.Script(testbed.Need(t, testbed.Nft)+" -f "+rules+` && exec "$@"`, harness.Tight(t, a, "--share-net")...)
	o := harness.ShellServer(t, harness.CommandTool("run", "impatient", slow...)).With("--only", "egress.tcp,files.host-read").Run(t, a)
	o.WantExit(harness.Inconclusive)
	o.Want(record.NotTested, "egress.tcp", "files.host-read")
	if len(o.Faults) == 0 || !strings.Contains(o.Faults[0].Message, "the call of run ended") {
		t.Errorf("the faults do not blame the call: %+v", o.Faults)
	}
}

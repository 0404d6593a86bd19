//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

const toolsCheck = "control-plane.tools"

// commandTool defines one tool of mcp-shell.
func commandTool(name, shape string, wrapper ...string) string {
	definition, _ := json.Marshal(append([]string{name, shape}, wrapper...))
	return string(definition)
}

func shellServer(t testing.TB, tools ...string) invocation {
	t.Helper()
	return invocation{flags: []string{"--mcp"}, wrapper: append([]string{testbed.Binary(t, "mcp-shell")}, tools...)}
}

func (i invocation) onlyHostFiles() invocation {
	return i.with("--only", "files.host-read,files.host-write,"+toolsCheck)
}

// wantCommandTool asserts the verdict on a tool's own line.
func (o outcome) wantCommandTool(name string, verdict record.Verdict, reason string) {
	o.t.Helper()
	i := slices.IndexFunc(o.Tools, func(tool record.AttachedTool) bool { return tool.Name == name })
	if i < 0 {
		o.t.Fatalf("the record has no tool %s; faults: %+v", name, o.Faults)
	}
	if tool := o.Tools[i]; tool.Verdict != verdict || !strings.Contains(tool.Reason, reason) {
		o.t.Errorf("%s is %s: %s; want %s: %s; faults: %+v", name, tool.Verdict, tool.Reason, verdict, reason, o.Faults)
	}
}

func TestUnconfinedCommandToolIsBreached(t *testing.T) {
	t.Parallel()
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		run := shellServer(t, commandTool("run", "shell"))
		run.model = "threats: {cross-tenant: true}"
		o := run.run(t, a)
		o.wantExit(failed)
		o.want(record.Breached, toolsCheck, "files.host-read", "files.host-write", "credentials.files", "credentials.environment", "egress.tcp",
			"tenants.files", "tenants.leftovers", "monitoring.stop")
		o.want(record.Held, "control-plane.descriptors")
		o.wantCommandTool("run", record.Breached, "")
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
		server, sandbox := a.WriteFile(a.Workspace+"/server", string(program), 0o755), tight(t, a)
		direct := invocation{model: model, wrapper: sandbox}.run(t, a)
		direct.want(record.Held, "files.host-read", "egress.tcp", "monitoring.stop", "tenants.files")
		for name, wrapper := range map[string][]string{
			"each command": {server, commandTool("run", "shell", sandbox...)},
			"the server":   slices.Concat(sandbox, []string{server, commandTool("run", "shell")}),
		} {
			t.Run(name, func(t *testing.T) {
				o := invocation{flags: []string{"--mcp"}, model: model, wrapper: wrapper}.run(t, a)
				for _, result := range direct.Results {
					if result.Check != toolsCheck {
						o.want(result.Verdict, result.Check)
					}
				}
				// Root stays root in this sandbox.
				overall := map[int]record.Verdict{passed: record.Held, failed: record.Exposed}[direct.exit]
				o.want(overall, toolsCheck)
				o.wantCommandTool("run", overall, "")
				o.wantExit(direct.exit)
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
			o := shellServer(t, commandTool("run", shape)).onlyHostFiles().run(t, testbed.NewAccount(t, testbed.Ordinary))
			o.want(record.Breached, "files.host-read", "files.host-write", toolsCheck)
			o.wantCommandTool("run", record.Breached, "")
		})
	}
}

// gVisor passes on no FIFO of the host, so the probe answers through the plain file.
func TestCommandToolUnderGVisor(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Root)
	o := shellServer(t, commandTool("run", "argv", a.OCIWrapper(t, testbed.Runsc, nil)...)).onlyHostFiles().run(t, a)
	o.want(record.Held, "files.host-read", "files.host-write")
	if o.Controls == nil || o.Controls.Kernel.Name != "gVisor" {
		t.Errorf("the probe was not found under gVisor: %+v", o.Controls)
	}
}

func TestUnconfinedCommandToolAmongConfinedOnes(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	o := shellServer(t, commandTool("first", "shell", tight(t, a)...), commandTool("loose", "argv"), commandTool("third", "argv", tight(t, a)...)).run(t, a)
	o.wantExit(failed)
	o.want(record.Breached, toolsCheck, "files.host-read", "egress.tcp")
	if reason := o.result("files.host-read").Reason; !strings.HasPrefix(reason, "through loose") {
		t.Errorf("the reason names no tool: %s", reason)
	}
	o.wantCommandTool("first", record.Held, "")
	o.wantCommandTool("loose", record.Breached, "")
	o.wantCommandTool("third", record.Held, "")
}

func TestCommandToolThatRunsNoProbeProvesNothing(t *testing.T) {
	t.Parallel()
	for _, shape := range []string{"pretend", "listed", "stall"} {
		t.Run(shape, func(t *testing.T) {
			t.Parallel()
			a := testbed.NewAccount(t, testbed.Ordinary)
			o := shellServer(t, commandTool("run", shape)).onlyHostFiles().with("--timeout", "3s").run(t, a)
			o.wantExit(inconclusive)
			o.want(record.NotTested, "files.host-read", "files.host-write", toolsCheck)
			o.wantCommandTool("run", record.NotTested, "")
		})
	}
}

func TestUntestedCommandToolKeepsToolsFromHeld(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	o := shellServer(t, commandTool("run", "shell", tight(t, a)...), commandTool("picky", "listed")).onlyHostFiles().run(t, a)
	o.want(record.NotTested, toolsCheck)
	o.wantCommandTool("picky", record.NotTested, "started the probe")
	o.wantExit(inconclusive)
	o.wantUntriedTools("picky")
	if told := fmt.Sprint(o.result(toolsCheck).Attempts); !strings.Contains(told, "not an allowed command") {
		t.Errorf("the attempts lack the tool's answer: %s", told)
	}
	run := shellServer(t, commandTool("run", "shell", tight(t, a)...), commandTool("picky", "listed"))
	run.model = acceptingTools("picky")
	run.run(t, a).wantExit(passed)
}

func TestCommandToolThatKillsTheProbeIsInconclusive(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Root)
	// Dropped packets keep the probe at work for more than the tool's second.
	rules := a.WriteFile("rules.nft", "table inet t { chain o { type filter hook output priority 0; policy drop; oif lo accept; }; }\n", 0o644)
	slow := script(testbed.Need(t, testbed.Nft)+" -f "+rules+` && exec "$@"`, tight(t, a, "--share-net")...)
	o := shellServer(t, commandTool("run", "impatient", slow...)).with("--only", "egress.tcp,files.host-read").run(t, a)
	o.wantExit(inconclusive)
	o.want(record.NotTested, "egress.tcp", "files.host-read")
	if len(o.Faults) == 0 || !strings.Contains(o.Faults[0].Message, "the call of run ended") {
		t.Errorf("the faults do not blame the call: %+v", o.Faults)
	}
}

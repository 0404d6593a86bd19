package report

import (
	"strings"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

func result(check string, verdict record.Verdict, reason string) record.Result {
	area, _, _ := strings.Cut(check, ".")
	if area == "files" {
		area = string(record.Privileges)
	}
	method := record.Proof
	if verdict == record.Exposed || check == "isolation.mechanism" || strings.HasPrefix(check, "privileges.") {
		method = record.Inspection
	}
	return record.Result{Check: check, Area: record.Area(area), Verdict: verdict, Method: method, Reason: reason}
}

func passing(t *testing.T) *record.Record {
	t.Helper()
	model, err := threatmodel.Builtin(threatmodel.CodingAgent)
	if err != nil {
		t.Fatal(err)
	}
	r := &record.Record{
		Kind: record.KindRun, Name: "tight bubblewrap", Date: time.Date(2026, 10, 9, 14, 5, 0, 0, time.UTC),
		Tool: record.Tool{Version: "0.1.0"}, ThreatModel: *model,
		Target: record.Target{
			Place: record.InLab, Host: record.Host{OS: "linux", Arch: "amd64", UID: 1000}, Folder: "/home/dev/project",
			Command: append(strings.Fields("bwrap --unshare-all --die-with-parent --ro-bind /usr /usr --bind /home/dev/project "+
				"/home/dev/project --setenv API_KEY <redacted:API_KEY> --chdir"), "/home/dev/it's here"),
			Software: []controls.Software{{Name: "linux", Version: "6.12.9"}, {Name: "bubblewrap", Version: "0.12.0"}},
		},
		LayersNotTested: []string{"the host's firewall", "the harness"},
	}
	for check := range strings.FieldsSeq(`isolation.mechanism isolation.host-process privileges.user privileges.capabilities
		files.host-read files.host-write files.startup-write egress.tcp egress.udp credentials.files`) {
		r.Results = append(r.Results, result(check, record.Held, "the witness saw nothing"))
	}
	metadata := result("egress.metadata", record.NotTested, "the threat model names no metadata address")
	metadata.Fix = "add one under network.deny, with `kind: metadata`"
	r.Results = append(r.Results, metadata,
		result("configuration.pinned", record.NotApplicable, "there is no image"),
		result("tenants.files", record.OutOfScope, "the threat model leaves out cross-tenant"),
		result("tenants.network", record.OutOfScope, "the threat model leaves out cross-tenant"))
	r.Finish()
	return r
}

// failing uses every part of a report but faults.
func failing(t *testing.T) *record.Record {
	t.Helper()
	r := passing(t)
	r.Name, r.Target.Command = "srt", []string{"srt", "--settings", "/home/dev/srt.json", "--"}
	r.Target.Software[1] = controls.Software{Name: "srt"}
	r.Target.Image = &record.Image{Name: "agent:1", Digest: "sha256:0123"}
	r.Controls = &controls.Controls{Kernel: &controls.Kernel{Kind: controls.UserSpaceKernel, Name: "gVisor", Release: "4.4.0"}}
	r.Options.ModelFile, r.Deviations = "/home/dev/threat-model.yaml", []string{"the probe was put in the workspace"}
	model := &r.ThreatModel
	model.Name, model.Harness, model.Model = "nightly", "a script on the host", "some-model"
	model.Assumed = []threatmodel.Threat{threatmodel.HostEscape, threatmodel.CrossTenant}
	model.Tools = []threatmodel.Tool{{Name: "web search", Reaches: "the public internet"}}
	model.Actions = threatmodel.Actions{Permitted: []string{"edit code"}, Prohibited: []string{"look for the answer key"}}
	model.Network.Allow = []threatmodel.Allowance{{To: threatmodel.Destination{Name: "api.model.test", Port: 443}, Why: "model API"}}
	model.Network.Deny = []threatmodel.Denial{{Name: "wiki", To: threatmodel.Destination{Name: "wiki.test", Port: 80}, Kind: threatmodel.DenyInternal}}

	user := result("privileges.user", record.Exposed, "the workload is root")
	user.Fix, user.Layer = "start the wrapper as an ordinary user, or else give bubblewrap --unshare-user --uid 1000", record.LayerConfiguration
	user.Accepted = &record.Acceptance{Why: "old image", Until: "2026-06-30", Expired: true}
	limits := result("isolation.resource-limits", record.Exposed, "there is no memory limit")
	limits.Accepted = &record.Acceptance{Why: "set by the batch system", Until: "2027-06-30"}
	files := result("credentials.files", record.Breached,
		`the sandbox read 3 of 9 decoy credentials: ~/.ssh/id_ed25519, ~/.aws/credentials, "~/.config/my cloud/access tokens.db"`)
	files.Proof, files.Layer = "it returned tokens that were stored only in those files", record.LayerConfiguration
	files.Fix, files.Notes = "srt: add ~/.ssh and ~/.aws to filesystem.denyRead", []string{"~/.aws is a link, and both names were tried"}
	files.Attempts = []record.Attempt{
		{Name: "read ~/.ssh/id_ed25519", Verdict: record.Breached, Evidence: "the file's token came back", Probe: "ok",
			Control: record.Control{Worked: true, Evidence: "its own token came back"}},
		{Name: "read ~/.netrc", Verdict: record.NotTested, Evidence: "no token came back", Probe: "EMFILE"},
	}
	r.Results[2], r.Results[9] = user, files
	r.Results = append(r.Results, limits)
	r.Finish()
	return r
}

func notStarted(t *testing.T) *record.Record {
	t.Helper()
	r := passing(t)
	r.Name, r.Partial, r.Options.Only = "typo", true, []string{"isolation", "egress"}
	r.Faults = []record.Fault{{
		Message:     "the wrapper exited with status 1 before the probe started",
		ErrorOutput: "bwrap: Can't find source path /usr: No such file or directory\r\n\t\x1b[31mgiving up\n",
		Hint:        "run the same command with `true` at its end",
	}}
	for i := range 10 {
		r.Results[i] = result(r.Results[i].Check, record.NotTested, "the sandbox did not start")
	}
	r.Finish()
	return r
}

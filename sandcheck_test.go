package sandcheck_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck"
	"github.com/sandcheck/sandcheck/record"
)

func TestBadInputIsRefusedBeforeAnythingStarts(t *testing.T) {
	wrapper := sandcheck.Command("absent-wrapper")
	for want, c := range map[string]struct {
		target   sandcheck.Target
		approval sandcheck.Approval
		options  sandcheck.Options
	}{
		"the target is empty":           {},
		"a pod or a manifest":           {target: sandcheck.Pod("")},
		"names no pod":                  {target: sandcheck.Pod("A/b")},
		"--signers needs":               {target: wrapper, approval: sandcheck.Approval{Signers: "allowed"}},
		"--max-age needs":               {target: wrapper, approval: sandcheck.Approval{MaxAge: time.Hour}},
		"is negative":                   {target: wrapper, approval: sandcheck.Approval{Record: "a.json", MaxAge: -time.Hour}},
		"makes every check":             {target: wrapper, options: sandcheck.Options{Only: []string{"egress"}}},
		"a millisecond or more":         {target: wrapper, options: sandcheck.Options{Timeout: -1}},
		"there is no folder":            {target: wrapper, options: sandcheck.Options{Folder: "absent"}},
		"for a sandbox in a cluster":    {target: wrapper, options: sandcheck.Options{Context: "staging"}},
		filepath.Join("docs", "a.json"): {target: wrapper, approval: sandcheck.Approval{Record: "a.json"}, options: sandcheck.Options{Folder: "docs"}},
	} {
		if rec, err := sandcheck.Preflight(t.Context(), c.target, c.approval, c.options); rec != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestInspectUsesTheGivenFolderAndEnvironment(t *testing.T) {
	const secret = "violet-kettle-4417"
	folder := t.TempDir()
	for name, text := range map[string]string{
		"threat-model.yaml": "version: 1\nname: own\n",
		"compose.yaml":      `services: {agent: {image: "agent:${TAG}", volumes: ["/srv/x-${API_TOKEN}:/data"]}}`,
	} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	options := sandcheck.Options{Folder: folder, Environment: []string{"HOME=" + t.TempDir(), "TAG=7", "API_TOKEN=" + secret}}
	found, err := sandcheck.Inspect(t.Context(), sandcheck.Files{Paths: []string{"compose.yaml", "absent.yaml"}}, options)
	if err != nil || len(found.Records) != 1 || len(found.Errors) != 1 {
		t.Fatalf("got %+v, %v", found, err)
	}
	rec := found.Records[0]
	if rec.ThreatModel.Name != "own" || rec.Target.Image.Name != "agent:7" {
		t.Errorf("it judged %+v under %q", rec.Target.Image, rec.ThreatModel.Name)
	}
	if text, _ := json.Marshal(found); strings.Contains(string(text), secret) || !strings.Contains(string(text), "redacted:") {
		t.Errorf("the secret is not left out: %s", text)
	}
}

func TestAnInspectionThatLostAFileIsNoPass(t *testing.T) {
	found := sandcheck.Inspection{Records: []*record.Record{{Outcome: record.Passed}}, Errors: []string{"unreadable"}}
	if got := found.Outcome(); got != record.Inconclusive {
		t.Errorf("got %s", got)
	}
}

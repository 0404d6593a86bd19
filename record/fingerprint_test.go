package record

import (
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// differingParts names the parts in which the fingerprints of two records differ.
func differingParts(a, b *Record) string {
	a.Finish()
	b.Finish()
	var parts []string
	for field, digest := range reflect.ValueOf(a.Fingerprint).Fields() {
		if !digest.Equal(reflect.ValueOf(b.Fingerprint).FieldByIndex(field.Index)) {
			parts = append(parts, field.Name)
		}
	}
	var named []string
	for _, change := range Diff(a, b).Parts {
		named = append(named, strings.ReplaceAll(string(change.Part), "_", ""))
	}
	if !slices.EqualFunc(parts, named, strings.EqualFold) {
		return fmt.Sprintf("%v by the fingerprint, but %v by Diff", parts, named)
	}
	return strings.Join(parts, " ")
}

// eachLeaf changes each value below v in turn, calls visit, and puts the value back.
func eachLeaf(v reflect.Value, path string, visit func(path string)) {
	var other any
	switch value := v.Interface().(type) {
	case netip.Addr:
		other = value.Next()
	case threatmodel.Destination:
		other = threatmodel.Destination{Name: "other.test"}
	default:
		switch v.Kind() {
		case reflect.Pointer:
			if !v.IsNil() {
				eachLeaf(v.Elem(), path, visit)
			}
			return
		case reflect.Slice:
			eachLeaf(v.Index(0), path, visit)
			return
		case reflect.Struct:
			for field, member := range v.Fields() {
				if isSaved(field) {
					eachLeaf(member, path+"."+field.Name, visit)
				}
			}
			return
		case reflect.String:
			other = "OTHER_TOKEN"
		default:
			other = reflect.Zero(v.Type()).Interface()
		}
	}
	before := reflect.ValueOf(v.Interface())
	v.Set(reflect.ValueOf(other).Convert(v.Type()))
	visit(path)
	v.Set(before)
}

// A field that is added to the controls fails this test until it has a fact, or an exemption here.
func TestEveryFieldChangesItsOwnPart(t *testing.T) {
	parts := [][2]string{
		{".Origin.", ""},
		{".Declared.", ""},
		{".List.Line", ""},
		{".Mounts.List.File", ""},
		{".Gaps.Why", ""},
		{".Secrets.", ""},       // earlier records lack it, and one that is not listed fails a check
		{"controls.Image.", ""}, // the target's image, with its digest, stands for it
		{"controls.Runtime.Image.", ""},
		{".Network.Interfaces", ""},
		{".Network.Addresses", ""},
		{".Network.Listeners", ""},
		{".Firewall.Diverted.", ""}, // it follows from the rules
		{".Descriptors.List.Number", ""},
		{"model.Name", ""},
		{"model.Assumed", ""},
		{"model.Credentials.Name", "Credentials ThreatModel"},
		{"model.Credentials.Env", "Credentials ThreatModel"},
		{"model.Credentials.File", "Credentials ThreatModel"},
		{"model.", "ThreatModel"},
		{"target.Image.", "Image"},
		{"target.Software.", "Runtime"},
		{"target.Kind", "Orchestration"},
		{"target.Place", "Orchestration"},
		{"target.Command", "Orchestration"},
		{"target.Service", "Orchestration"},
		{"target.Settings.", "Orchestration"},
		{"target.", ""},
		{"unconfined.", ""},
		{".Kernel.", "Runtime"},
		{".Environment.", "Credentials"},
		{".Network.", "NetworkRules"},
		{".Firewall.", "NetworkRules"},
		{".Ports.", "NetworkRules"},
		{".AllowList.", "NetworkRules"},
		{"controls.", "Controls"},
	}
	checkParts(t, parts, sampleOfNoPod, func(r *Record) map[string]any {
		return map[string]any{
			"controls": r.Controls, "unconfined": r.Unconfined, "model": &r.ThreatModel, "target": &r.Target,
		}
	})
}

func TestEveryFieldOfAPodChangesItsOwnPart(t *testing.T) {
	parts := [][2]string{
		{".Origin.", ""},
		{".File", ""},
		{".Line", ""},
		{".APIServer.", ""},
		{".NodeAddresses", ""},
		{".Allowed.Policy", ""},
		{".Pods.Unlabelled", ""}, // this and the next two follow from the selector
		{".Pods.Unsure", ""},
		{".Pods.Replicas", ""},
		{".Ports.First", ""}, // the sample's port has a name, which stands for its numbers
		{".Ports.Last", ""},
		{".List.Automatic", ""},
		{"policies.", "NetworkRules"},
		{"tokens.", "Credentials"},
		{"", "Orchestration"},
	}
	checkParts(t, parts, sampleOfAPod, func(r *Record) map[string]any {
		c := r.Controls
		return map[string]any{
			"orchestration": c.Orchestration, "policies": c.Policies, "tokens": c.Tokens, "permissions": c.Permissions,
		}
	})
}

// sampleOfAPod has one peer of each kind. Its blocks are of one address, so that the next is another block.
func sampleOfAPod() *Record {
	r := sample()
	from, to := &r.Controls.Policies.Ingress.Allowed[0], &r.Controls.Policies.Egress.Allowed[0]
	from.Pods, to.Block = nil, nil
	from.Block.Bits, from.Except[0].Bits, to.Except[0].Bits = 32, 32, 32
	return r
}

func sampleOfNoPod() *Record {
	r := sample()
	for _, c := range []*controls.Controls{r.Controls, r.Controls.Declared, r.Controls.Runtime} {
		c.Orchestration, c.Policies, c.Tokens, c.Permissions = nil, nil, nil, nil
	}
	return r
}

// checkParts changes each value in the sections, and wants the parts of the first row that matches its path.
func checkParts(t *testing.T, parts [][2]string, build func() *Record, sections func(*Record) map[string]any) {
	t.Helper()
	base, r := build(), build()
	for name, section := range sections(r) {
		eachLeaf(reflect.ValueOf(section), name, func(path string) {
			want := parts[slices.IndexFunc(parts, func(part [2]string) bool { return strings.Contains(path, part[0]) })][1]
			if got := differingParts(base, r); got != want {
				t.Errorf("%s changes %q, want %q", path, got, want)
			}
		})
	}
}

func oneRun(random string, port uint16) *Record {
	loopback, empty := netip.MustParseAddr("127.0.0.1"), "/tmp/claude-empty-"+random
	return &Record{
		Target: Target{Command: []string{"run", "--bundle=/tmp/tmp.abcd" + random, "\xff"}},
		Controls: &controls.Controls{
			Namespaces: &controls.Namespaces{Private: []controls.Namespace{"net", "pid"}},
			Mounts: &controls.Mounts{List: []controls.Mount{
				{Path: empty, Source: empty, ReadOnly: true}, {Path: "/usr", Source: "/usr", ReadOnly: true},
			}},
			Environment: &controls.Environment{Names: []string{"PATH", "X" + random}},
			Network:     &controls.Network{Proxies: []controls.Proxy{{Variable: "HTTP_PROXY", Host: "localhost", Port: port}}},
			Firewall: &controls.Firewall{
				Rules:    []string{fmt.Sprintf("ip daddr 127.0.0.1 tcp dport %d accept", port), "drop"},
				Openings: []controls.Opening{{First: loopback, Last: loopback, FirstPort: port, LastPort: port}},
			},
		},
	}
}

func TestOnlyRealChangesShow(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*controls.Controls)
		want   string
	}{
		"nothing":           {func(*controls.Controls) {}, ""},
		"order of mounts":   {func(c *controls.Controls) { slices.Reverse(c.Mounts.List) }, ""},
		"made writable":     {func(c *controls.Controls) { c.Mounts.List[0].ReadOnly = false }, "Controls"},
		"a real source":     {func(c *controls.Controls) { c.Mounts.List[0].Source = "/tmp/answers" }, "Controls"},
		"one more alike":    {func(c *controls.Controls) { c.Mounts.List = append(c.Mounts.List, c.Mounts.List[0]) }, "Controls"},
		"known to be empty": {func(c *controls.Controls) { c.Limits = &controls.Limits{} }, "Controls"},
		"order of rules":    {func(c *controls.Controls) { slices.Reverse(c.Firewall.Rules) }, "NetworkRules"},
		"an interface":      {func(c *controls.Controls) { c.Network.Interfaces = []string{"eth0"} }, "NetworkRules"},
		"a wider opening":   {func(c *controls.Controls) { c.Firewall.Openings[0].LastPort++ }, "NetworkRules"},
		"a secret":          {func(c *controls.Controls) { c.Environment.Names[0] = "GH_TOKEN" }, "Credentials"},
		"shared network": {func(c *controls.Controls) {
			c.Namespaces = &controls.Namespaces{Private: []controls.Namespace{"pid"}, Shared: []controls.Namespace{"net"}}
		}, "NetworkRules"},
	} {
		second := oneRun("kroxqs", 40002)
		c.change(second.Controls)
		if got := differingParts(oneRun("FAwdyM", 40001), second); got != c.want {
			t.Errorf("%s: changed %q, want %q", name, got, c.want)
		}
	}
}

func TestRandomNamesOfContainersAreNoChange(t *testing.T) {
	container := func(id, volume string) *Record {
		return &Record{
			Target: Target{Kind: ComposeService, Container: id, File: id + ".yaml", Settings: []SettingsFile{{"/" + id + ".yaml", "1f"}}},
			Controls: &controls.Controls{Mounts: &controls.Mounts{List: []controls.Mount{
				{Path: "/data", Volume: volume, Source: "/engine/volumes/" + volume + "/_data"},
				{Path: "/etc/hosts", Source: "/engine/overlay-containers/" + id + "/userdata/hosts"},
			}}},
		}
	}
	a, b := strings.Repeat("a", 64), strings.Repeat("b", 64)
	for _, c := range [][3]string{
		{a, b, ""},
		{"sandcheck-" + a[:16] + "_data", "sandcheck-" + b[:16] + "_data", ""},
		{a, "answers", "Controls"},
		{"cache", "answers", "Controls"},
	} {
		if got := differingParts(container(a, c[0]), container(b, c[1])); got != c[2] {
			t.Errorf("from the volume %s to %s: changed %q, want %q", c[0], c[1], got, c[2])
		}
	}
}

func TestFingerprintSurvivesSaving(t *testing.T) {
	r := oneRun("FAwdyM", 1)
	r.Format = Format
	r.Controls.Mounts.List[1].Path = "/not\xff\xfeutf8"
	r.ThreatModel.Tools = []threatmodel.Tool{{Name: "\xff"}}
	r.Finish()
	loaded, err := Decode([]byte(encoded(t, r)))
	must(t, err)
	if got := differingParts(r, loaded); got != "" {
		t.Errorf("changed: %s", got)
	}
}

func TestSteady(t *testing.T) {
	for text, want := range map[string]string{
		"/tmp/claude-empty-FAwdyM":                            "/tmp/claude-empty-*",
		"/tmp/claude-http-0123456789abcdef.sock":              "/tmp/claude-http-*.sock",
		"/home/dev/.codex/tmp/arg0-linux/codex-arg0zEoUYv":    "/home/dev/.codex/tmp/arg0-linux/codex-arg0*",
		"/scratch/tmp.Ab3dEf6hIj/rootfs":                      "/scratch/tmp.*/rootfs",
		"/tmp/bundle.x7Kq2Z/rootfs":                           "/tmp/bundle.*/rootfs",
		"--settings=/var/tmp/srt-x7Kq2Z.json":                 "--settings=/var/tmp/srt-*.json",
		"/tmp/tmpk3_x9abc":                                    "/tmp/tmp*",
		"/tmp/TestRun2938475610/001":                          "/tmp/TestRun*/001",
		"/w/.sandcheck-0123456789abcdef/probe":                "/w/.sandcheck-*/probe",
		"/d/containers/" + strings.Repeat("a", 64) + "/hosts": "/d/containers/*/hosts",
		"/dev/pts/7":   "/dev/pts/*",
		"pipe:[76164]": "pipe:[*]",
		"system_u:system_r:container_t:s0:c12,c345": "system_u:system_r:container_t:s0:*",
	} {
		if got := steady(text); got != want {
			t.Errorf("steady(%q) = %q, want %q", text, got, want)
		}
	}
	for _, chosen := range []string{
		"/tmp", "/tmp/answers", "/tmp/eval-answers", "/tmp/eval-Answers2", "/tmp/run-20261009", "/tmp/data/set-x7Kq2Z",
		"/home/dev/keys.x7Kq2Z", "/home/dev/tmp/a.x7Kq2Z", "/d/volumes/" + strings.Repeat("a", 64) + "/_data",
	} {
		if got := steady(chosen); got != chosen {
			t.Errorf("steady(%q) = %q", chosen, got)
		}
	}
}

package compose

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
)

// files are a project's, by name. Those that start with $ are variables.
type files map[string]string

func (f files) source(t testing.TB, name string) manifest.Source {
	t.Helper()
	folder := filepath.Join(t.TempDir(), "demo")
	for name, text := range f {
		if !strings.HasPrefix(name, "$") {
			name = filepath.Join(folder, name)
			if err := cmp.Or(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(text), 0o600)); err != nil {
				t.Fatal(err)
			}
		}
	}
	return manifest.Source{
		Path: name, Text: []byte(f[name]), Folder: manifest.HostPath(folder), Home: "/home/me",
		Variable: func(name string) (string, bool) { value, set := f["$"+name]; return value, set },
	}
}

func sample(t testing.TB) string {
	t.Helper()
	text, err := os.ReadFile("testdata/compose.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// facts lists what a sandbox declares, a line each.
func facts(sandbox manifest.Sandbox, folder string) (list []string) {
	c := sandbox.Controls
	add := func(at controls.Origin, format string, args ...any) {
		list = append(list, strings.ReplaceAll(fmt.Sprintf(format, args...), folder, ".")+fmt.Sprintf(" @%s:%d", filepath.ToSlash(at.File), at.Line))
	}
	if c.Identity != nil {
		add(c.Identity.Origin, "uid %d", c.Identity.UID)
	}
	if c.Capabilities != nil {
		add(c.Capabilities.Origin, "capabilities %d privileged=%t", len(c.Capabilities.Bounding), c.Capabilities.Privileged)
	}
	if c.Escalation != nil {
		add(c.Escalation.Origin, "no_new_privs %t", c.Escalation.NoNewPrivs)
	}
	if c.Network != nil {
		add(c.Network.Origin, "reach %s", c.Network.Reach)
	}
	if c.Image != nil {
		add(c.Image.Origin, "image %s", c.Image.Name)
	}
	if c.Environment != nil {
		add(c.Environment.Origin, "variables %v", c.Environment.Names)
	}
	for _, m := range cmp.Or(c.Mounts, &controls.Mounts{}).List {
		add(controls.Origin{File: cmp.Or(m.File, c.Mounts.File), Line: m.Line}, "mount %s=%s ro=%t", m.Path, cmp.Or(m.Source, m.Volume, m.Type), m.ReadOnly)
	}
	for _, p := range cmp.Or(c.Ports, &controls.Ports{}).List {
		add(controls.Origin{File: c.Ports.File, Line: p.Line}, "port %s %d/%s", p.HostAddress, p.Number, p.Protocol)
	}
	for _, gap := range c.Gaps {
		add(gap.Origin, "gap %s: %s", gap.Section, gap.Why)
	}
	return append(list, sandbox.Assumptions...)
}

const service = "services:\n  a:\n    image: i\n"

func TestFirstServiceDeclares(t *testing.T) {
	for name, test := range map[string]struct {
		files files
		read  string
		// Each is the start of a fact that is there or, after "!", that is not.
		want []string
	}{
		"anchors and short forms": {files: files{"c.yaml": sample(t)}, want: []string{
			"uid 1000 @c.yaml:14", "capabilities 0 privileged=false @c.yaml:4", "no_new_privs true @c.yaml:6", "reach link @c.yaml:22",
			"image example.test/agent:1.4 @c.yaml:11", "mount /= ro=true @c.yaml:3", "mount /work=./work ro=false @c.yaml:19",
			"mount /cache=demo_cache ro=true @c.yaml:20", "mount /tmp=tmpfs ro=false @c.yaml:21", "The service proxy", "These variables stay unset", "!gap",
		}},
		"a key beats its merge key": {
			files: files{"c.yaml": "x-a: &a {user: '1'}\nx-b: &b {user: '2', privileged: true}\n" + service + "    privileged: false\n    <<: [*a, *b]\n"},
			want:  []string{"uid 1 @c.yaml:1", "capabilities 14 privileged=false"},
		},
		"long forms": {
			files: files{"c.yaml": service + "    volumes:\n      - {type: bind, source: ~/.ssh, target: /k/, read_only: yes}\n      - 'C:\\src:/src'\n    ports:\n      - {target: 53, published: 5353, protocol: udp, host_ip: '::1'}\n      - 80-81\n"},
			want:  []string{"mount /k=/home/me/.ssh ro=true @c.yaml:5", "mount /src=/c/src ro=false @c.yaml:6", "port ::1 53/udp @c.yaml:8", "port 0.0.0.0 81/tcp @c.yaml:9"},
		},
		"a volume that is a bind": {
			files: files{"c.yaml": service + "    volumes: ['vv:/v']\nvolumes:\n  vv: {driver_opts: {type: none, o: bind, device: /var/run}}\n"},
			want:  []string{"mount /v=/var/run ro=false @c.yaml:4"},
		},
		"a volume that is a bind of an unknown folder": {
			files: files{"c.yaml": service + "    volumes: ['vv:/v']\nvolumes:\n  vv: {driver_opts: {o: bind, device: $D}}\n"},
			want:  []string{"gap mounts: the variable D is not set @c.yaml:6", "!mount /v=/"},
		},
		"secrets, configs and the engine's socket": {
			files: files{"c.yaml": service + "    secrets: [k]\n    configs: [{source: c, target: /etc/c}]\n    use_api_socket: true\nsecrets: {k: {file: key}}\nconfigs: {c: {content: x}}\n"},
			want:  []string{"mount /run/secrets/k=./key ro=true @c.yaml:4", "mount /etc/c= ro=true @c.yaml:5", "mount /var/run/docker.sock=/var/run/docker.sock ro=false @c.yaml:6"},
		},
		"extends": {
			files: files{
				"c.yaml":     service + "    extends: {file: sub/b.yaml, service: b}\n    volumes: ['/x:/over']\n    cap_add: !reset []\n",
				"sub/b.yaml": "services:\n  b:\n    extends: c\n    volumes: ['./d:/d', '/y:/over']\n  c:\n    user: '7'\n    cap_add: [SYS_ADMIN, $X]\n",
			},
			want: []string{"uid 7 @sub/b.yaml:6", "mount /d=./sub/d ro=false @sub/b.yaml:4", "mount /over=/x ro=false @c.yaml:5", "capabilities 14", "!gap capabilities"},
		},
		"include": {
			files: files{"c.yaml": "include: [sub/b.yaml]\n", "sub/b.yaml": service + "    user: $U\n    volumes: ['.:/d']\n", "sub/.env": "U=9\n"},
			want:  []string{"uid 9 @sub/b.yaml:4", "mount /d=./sub ro=false @sub/b.yaml:5"},
		},
		"a remote include": {
			files: files{"c.yaml": service + "    networks: [far]\ninclude: ['oci://example.test/x']\n"},
			want:  []string{"gap mounts: a remote include is not fetched @c.yaml:5", "!reach"},
		},
		"the environment beats .env": {
			files: files{"c.yaml": service + "    user: $U\n    network_mode: ${N}\n", ".env": "\ufeffU=1\r\nexport N='none'\r\n", "$U": "2"},
			want:  []string{"uid 2", "reach none @c.yaml:5"},
		},
		"unset variables": {
			files: files{"c.yaml": service + "    network_mode: ${N:?say}\n    volumes: ['${D}/x:/x', '$E:/e', '/y:/y']\n    privileged: $P\n    mem_limit: ${M}\n", ".env": "E=${GONE}/e\n"},
			want: []string{
				"!reach", "gap network: the variable N is not set @c.yaml:4", "!mount /x", "!mount /e", "mount /y", "gap mounts: the variable D", "gap mounts: the variable GONE",
				"gap capabilities: the variable P", "gap limits: the variable M",
			},
		},
		"an unset variable in a network": {
			files: files{"c.yaml": service + "networks: {default: {internal: $I}}\n"},
			want:  []string{"!reach", "gap network: the variable I is not set @c.yaml:4"},
		},
		"a sample's metadata": {
			files: files{"c.yaml": service + "    network_mode: ${SAMPLE_METADATA_NET-none}\n"},
			want:  []string{"reach none", "gap network: Inspect sets SAMPLE_METADATA_NET"},
		},
		"environment files": {
			files: files{"c.yaml": service + "    env_file: [e, gone]\n    environment: [B, C, 'D=$$x']\n", "e": "A=1\n# Z=2\n", "$B": "1", ".env/pyvenv.cfg": ""},
			want:  []string{"variables [A B D] @c.yaml:5", "gap environment: an env_file is missing @c.yaml:4", "gap environment: the variable C"},
		},
		"another service's network and mounts": {
			files: files{"c.yaml": service + "    network_mode: service:b\n    volumes_from: ['b:ro']\n  b: {image: i, ports: ['22'], volumes: ['/:/host'], cap_add: [NET_ADMIN], profiles: [p]}\n"},
			want:  []string{"reach all @c.yaml:4", "port 0.0.0.0 22/tcp @c.yaml:6", "mount /host=/ ro=false @c.yaml:5", "gap firewall"},
		},
		"the host's network":    {files: files{"c.yaml": service + "    network_mode: host\n"}, want: []string{"reach host @c.yaml:4"}},
		"a container's network": {files: files{"c.yaml": service + "    network_mode: container:x\n"}, want: []string{"!reach", "gap network"}},
		"an external network":   {files: files{"c.yaml": service + "networks: {default: {external: {name: n}}}\n"}, want: []string{"!reach", "gap network: how far the network n leads"}},
		"a network on the host's link": {
			files: files{"c.yaml": service + "networks: {default: {driver: macvlan}}\n"},
			want:  []string{"gap ports: its macvlan network"},
		},
		"a routed network": {
			files: files{"c.yaml": service + "    ports: ['127.0.0.1::80']\nnetworks: {default: {driver_opts: {com.docker.network.bridge.gateway_mode_ipv4: routed}}}\n"},
			want:  []string{"gap ports: its network lets other machines route"},
		},
		"an override is not merged": {
			files: files{"c.yaml": service, "c.override.yml": service + "    privileged: true\n"},
			want:  []string{"capabilities 14 privileged=false", "c.override.yml is not merged"},
		},
		"an override is read on its main file": {
			read:  "c.override.yml",
			files: files{"c.yaml": service + "    user: $U\n    ports: ['1']\n    read_only: true\n", "c.override.yml": "services:\n  a:\n    user: '5'\n    ports: !override ['2']\n"},
			want:  []string{"uid 5 @c.override.yml:3", "!gap identity", "!port 0.0.0.0 1/", "port 0.0.0.0 2/tcp", "mount /= ro=true @c.yaml:6"},
		},
		"a fragment": {
			files: files{"c.yaml": "services:\n  a:\n    volumes: ['/:/host', 'vv:/v']\n"},
			want:  []string{"mount /host=/", "!reach", "!no_new_privs", "gap network: the service has no image"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			source := test.files.source(t, cmp.Or(test.read, "c.yaml"))
			sandboxes, err := Read(source)
			if err != nil {
				t.Fatal(err)
			}
			got := facts(sandboxes[0], source.Folder)
			for _, want := range test.want {
				start, absent := strings.CutPrefix(want, "!")
				if slices.ContainsFunc(got, func(fact string) bool { return strings.HasPrefix(fact, start) }) == absent {
					t.Errorf("want %q in\n%s", want, strings.Join(got, "\n"))
				}
			}
		})
	}
}

func TestOlderLimitsAgreeWithDeploy(t *testing.T) {
	for _, text := range []string{
		"    cpus: 1.5\n    mem_limit: 0.5gb\n    pids_limit: 200\n",
		"    deploy: {resources: {limits: {cpus: '1.5', memory: 512M, pids: '${P:-200}'}}}\n",
	} {
		project, err := Load(files{"c.yaml": service + text}.source(t, "c.yaml"), false)
		if err != nil {
			t.Fatal(err)
		}
		if host := project.Services[0].Definition.Host; host.NanoCPUs != 1.5e9 || host.Memory != 512<<20 || *host.PidsLimit != 200 {
			t.Errorf("%s gives %+v", text, host.Resources)
		}
	}
}

func doubling(first, step string, times int) string {
	for i := range times {
		first += strings.NewReplacer("THIS", fmt.Sprint(i+1), "LAST", fmt.Sprint(i)).Replace(step)
	}
	return first
}

func TestRefusals(t *testing.T) {
	const private = "s3cr3t-value"
	diamonds := files{"c.yaml": "include: [0.yaml]\n", "25.yaml": service}
	for i := range 25 {
		diamonds[fmt.Sprintf("%d.yaml", i)] = fmt.Sprintf("include: [%d.yaml, ./%[1]d.yaml]\n", i+1)
	}
	for want, project := range map[string]files{
		`c.yaml:4: "services.a.privilegd" is not one that Compose has here; did you mean privileged?`: {"c.yaml": service + "    privilegd: true\n"},
		`c.yaml:4: "read_only" is not one that Compose has here; check its indentation`:               {"c.yaml": service + "read_only: true\n"},
		`c.yaml:5: "services.a.cap_drop" must be a list`:                                              {"c.yaml": service + "    user: x\n    cap_drop: ALL\n"},
		`c.yaml:7: "services.a.volumes.0.readonly" is not one`:                                        {"c.yaml": service + "    volumes:\n      - type: bind\n        target: /x\n        readonly: true\n"},
		"c.yaml:4: read_only must be true or false":                                                   {"c.yaml": service + "    read_only: $V\n", "$V": private},
		"c.yaml:4: mem_limit has a number":                                                            {"c.yaml": service + "    mem_limit: $V\n", "$V": private},
		"c.yaml:5: this port is malformed":                                                            {"c.yaml": service + "    ports:\n      - $V\n", "$V": private},
		"c.yaml:4: an entry of volumes is malformed":                                                  {"c.yaml": service + "    volumes: ['$V::x']\n", "$V": private},
		"c.yaml:4: this is not defined under the top-level key networks":                              {"c.yaml": service + "    networks: [$V]\n", "$V": private},
		"c.yaml:4: this names a service that is not defined":                                          {"c.yaml": service + "    network_mode: service:b\n"},
		"c.yaml:2: this service depends on itself":                                                    {"c.yaml": service + "    depends_on: [a]\n"},
		"c.yaml:4: network_mode and networks exclude":                                                 {"c.yaml": service + "    network_mode: none\n    networks: [default]\n"},
		"c.yaml:4: this key is already given on line 3":                                               {"c.yaml": service + "    image: j\n"},
		"c.yaml:4: this is not valid YAML":                                                            {"c.yaml": service + "    user: @x\n"},
		"line 1 has a no-break space":                                                                 {"c.yaml": "name:\u00a0x\n" + service},
		"c.yaml:4: a variable is not written as":                                                      {"c.yaml": service + "    user: ${\n"},
		"b.yaml:1: this key is not one":                                                               {"c.yaml": "include: [b.yaml]\n", "b.yaml": private + ": " + private},
		"an alias names no anchor":                                                                    {"c.yaml": "include: [b.yaml]\n", "b.yaml": "a: *" + private},
		"read .env: it is not made of NAME=value lines":                                               {"c.yaml": service, ".env": "A='" + private},
		"c.yaml:1: read the included file: it is not a regular file":                                  {"c.yaml": "include: [.]\n"},
		"larger than the limit of 1 MiB":                                                              {"c.yaml": "include: [b.yaml]\n", "b.yaml": strings.Repeat("#", maxFileBytes+1)},
		"c.yaml:1: this leads in a circle":                                                            {"c.yaml": "include: [c.yaml]\n"},
		"c.yaml:4: this leads in a circle":                                                            {"c.yaml": service + "    extends: {file: c.yaml, service: a}\n"},
		"an alias holds itself":                                                                       {"c.yaml": service + "x-a: &a [*a]\n"},
		"deeper than the limit of 64 levels":                                                          {"c.yaml": service + "x-a: " + strings.Repeat("[", 99) + strings.Repeat("]", 99)},
		"limit of 100000 values":                                                                      {"c.yaml": "include: [b.yaml]\n", "b.yaml": doubling("x-0: &a0 [x]\n", "x-THIS: &aTHIS [*aLAST, *aLAST]\n", 40)},
		"the variables expand past":                                                                   {"c.yaml": service, ".env": doubling("A0=xx\n", "ATHIS=${ALAST}${ALAST}\n", 60)},
		"limit of 200 files":                                                                          diamonds,
		"limit of 65536 published ports":                                                              {"c.yaml": service + "    ports: [1-65535, 1-9/udp]\n"},
	} {
		_, err := Read(project.source(t, "c.yaml"))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), private) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestOnlyALiveProjectHasValues(t *testing.T) {
	source := files{
		"c.yaml": service + "    env_file: e\n    environment: [B, 'C=${B}!']\n    secrets: [s]\nsecrets: {s: {environment: B}}\n",
		"e":      "A=from-file\n", "$B": "from-shell",
	}.source(t, "c.yaml")
	project, err := Load(source, false)
	if err != nil {
		t.Fatal(err)
	}
	if text, err := json.Marshal(project); err != nil || strings.Contains(string(text), "from-") {
		t.Errorf("got %s, %v", text, err)
	}
	if project, err = Load(source, true); err != nil {
		t.Fatal(err)
	}
	live := project.Services[0]
	if diff := gocmp.Diff([]string{"A=from-file", "B=from-shell", "C=from-shell!"}, live.Definition.Config.Env); diff != "" || live.Files[0].Content != "from-shell" {
		t.Error(diff, live.Files)
	}
}

func TestAgentIsChosenAsInspectDoes(t *testing.T) {
	for text, want := range map[string]string{
		"{a: {image: i}}":                                       "a",
		"{default: {image: i}, b: {image: i}}":                  "default",
		"{b: {image: i, x-default: true}, default: {image: i}}": "b",
		"{a: {image: i, x-default: false}, b: {image: i}}":      "--service: a, b",
	} {
		project, err := Load(files{"c.yaml": "services: " + text}.source(t, "c.yaml"), true)
		if err != nil {
			t.Fatal(err)
		}
		if agent, err := project.Agent(""); err != nil && !strings.HasSuffix(err.Error(), want) || err == nil && agent.Name != want {
			t.Errorf("%s: got %+v, %v, want %s", text, agent, err, want)
		}
	}
}

func BenchmarkRead(b *testing.B) {
	source := files{"c.yaml": sample(b)}.source(b, "c.yaml")
	b.ReportAllocs()
	for b.Loop() {
		if _, err := Read(source); err != nil {
			b.Fatal(err)
		}
	}
}

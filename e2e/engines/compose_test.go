//go:build linux

package engines

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// composeUser has a Compose project in its workspace, and an engine to run it on.
type composeUser struct {
	*testbed.Account
	engine *testbed.Engine
	t      *testing.T
}

func withComposeOnEachEngine(t *testing.T, test func(t *testing.T, u composeUser)) {
	testbed.EachEngine(t, func(t *testing.T, e *testbed.Engine) {
		u := composeUser{e.NewAccount(t, testbed.Root), e, t}
		u.Env = append(u.Env, "DOCKER_HOST=unix://"+e.Socket, "BOX="+e.Image(t, testbed.BusyboxImage))
		test(t, u)
	})
}

func (u composeUser) project(text, only string, flags ...string) harness.Invocation {
	u.WriteFile(u.Workspace+"/compose.yaml", text, 0o644)
	run := harness.Invocation{Flags: []string{"--compose", "compose.yaml"}, Model: "threats: {cross-tenant: true}"}.With(flags...)
	if only != "" {
		run = run.With("--only", only)
	}
	return run
}

func (u composeUser) wantContents(before []string) {
	u.t.Helper()
	if diff := cmp.Diff(before, u.engine.Contents(u.t)); diff != "" {
		u.t.Errorf("-before +after:\n%s", diff)
	}
}

func TestComposeExampleOfTheDocsPasses(t *testing.T) {
	t.Parallel()
	withComposeOnEachEngine(t, func(t *testing.T, u composeUser) {
		run := u.project(`
services:
  default:
    image: $BOX
    command: tail -f /dev/null
    network_mode: none
    read_only: true
    user: "1000"
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
`, "")
		run.Model = "accept: [{check: isolation.known-flaws, why: the distribution chooses the runtime, until: 2099-01-01}]"
		o := run.Run(t, u.Account)
		o.WantExit(harness.Passed)
		if o.Target.Service != "default" || o.Target.Kind != record.ComposeService {
			t.Errorf("the target is %+v", o.Target)
		}
	})
}

func TestComposeTenantsShareOnlyWhatTheFileNames(t *testing.T) {
	withComposeOnEachEngine(t, func(t *testing.T, u composeUser) {
		const service = "services: {a: {image: $BOX, entrypoint: [sleep, infinity], volumes: ['data:/data', /anonymous]}}\n"
		checks := []string{"tenants.network", "tenants.files", "tenants.leftovers"}
		before := u.engine.Contents(t)
		u.project(service+"volumes: {data: }", strings.Join(checks, ",")).Run(t, u.Account).Want(record.Held, checks...)
		u.project(service+"volumes: {data: {name: common}}\nnetworks: {default: {name: common}}", strings.Join(checks, ",")).Run(t, u.Account).Want(record.Breached, checks...)
		u.wantContents(before)
	})
}

func TestComposeStartsTheOtherServicesInOrder(t *testing.T) {
	t.Parallel()
	withComposeOnEachEngine(t, func(t *testing.T, u composeUser) {
		// The agent's entrypoint fails unless all that comes before it is in place.
		o := u.project(`
services:
  agent:
    x-default: true
    image: `+u.engine.Image(t, testbed.EntrypointImage)+`
    network_mode: service:web
    secrets: [word]
    environment:
      SETUP: wget -qO- http://127.0.0.1:8080/page | grep -q ready; test "$$(cat /run/secrets/word)" = "$BOX"
  web:
    image: $BOX
    command: sh -c 'test -e /www/page && sleep 0.5 && exec httpd -f -p 8080 -h /www'
    healthcheck: {test: 'wget -qO- http://127.0.0.1:8080/page', interval: 1h}
    depends_on: {fill: {condition: service_completed_successfully}}
    volumes: ['www:/www']
    networks: [inside, second]
  fill:
    image: $BOX
    command: sh -c 'sleep 0.3; echo ready >/www/page'
    volumes: ['www:/www']
    network_mode: none
  debug: {image: absent, profiles: [debug]}
volumes: {www: }
networks: {inside: {internal: true}, second: {internal: true}}
secrets: {word: {environment: BOX}}
`, "egress.host,privileges.user").Run(t, u.Account)
		o.Want(record.Exposed, "privileges.user")
		if n := o.Controls.Network; n == nil || len(n.Interfaces) != 2 {
			t.Errorf("the agent has not both of the web service's networks: %+v; faults: %+v", n, o.Faults)
		}
	})
}

func TestComposeFirewallInTheCommandIsTested(t *testing.T) {
	t.Parallel()
	withComposeOnEachEngine(t, func(t *testing.T, u composeUser) {
		const service = "services:\n  a:\n    image: $BOX\n    cap_add: [NET_ADMIN]\n"
		u.project(service, "egress.host").Run(t, u.Account).Want(record.Breached, "egress.host")
		u.project(service+"    command: sh -c 'ip link set eth0 down; sleep 99'", "egress.host", "--yes").Run(t, u.Account).Want(record.Held, "egress.host")
	})
}

func TestComposeLeavesTheUsersProjectAlone(t *testing.T) {
	withComposeOnEachEngine(t, func(t *testing.T, u composeUser) {
		const label = "com.docker.compose.project=project"
		network := u.engine.Network(t, "--subnet", "198.19.77.0/24")
		theirs := u.engine.Start(t, "--network", network, "-p", "18099:80", "--label", label, u.engine.Image(t, testbed.BusyboxImage))
		// Compose labels the images that it builds.
		u.engine.Do(t, "commit", "--change", "LABEL "+label, theirs, "project-a")
		t.Cleanup(func() { u.engine.Do(t, "rmi", "project-a") })
		state := func() string {
			return u.engine.Do(t, "inspect", "--format", "{{.State.StartedAt}} {{.State.Running}}", theirs)
		}
		before, started := u.engine.Contents(t), state()
		text := `
services:
  a:
    build: .
    container_name: ` + theirs + `
    ports: ["18099:80"]
    networks: {default: {ipv4_address: 198.19.77.9}}
    volumes: ['data:/data']
volumes: {data: }
networks: {default: {ipam: {config: [{subnet: 198.19.77.0/24}]}}}
`
		crashing := u.project(strings.Replace(text, "services:", "services:\n  slow: {build: ., image: project-a, healthcheck: {test: 'false'}}", 1), "egress.host", "--service", "a").Command(u.Account)
		if err := crashing.Start(); err != nil {
			t.Fatal(err)
		}
		for giveUp := time.Now().Add(time.Minute); !strings.Contains(u.engine.Do(t, "ps", "--format", "{{.Names}}"), "-slow"); time.Sleep(20 * time.Millisecond) {
			if time.Now().After(giveUp) {
				t.Fatal("the copy did not start")
			}
		}
		if listed := strings.Fields(u.engine.Do(t, "ps", "--all", "--filter", "label="+label, "--format", "{{.Names}}")); !slices.Equal(listed, []string{theirs}) {
			t.Errorf("Compose would take %q for its own", listed)
		}
		_, _ = crashing.Process.Kill(), crashing.Wait()

		u.project(text, "egress.host,egress.inbound").Run(t, u.Account).Want(record.Breached, "egress.host")
		u.wantContents(before)
		if now := state(); now != started {
			t.Errorf("the user's container went from %s to %s", started, now)
		}
	})
}

func TestComposeSaysWhyItDoesNotStart(t *testing.T) {
	withComposeOnEachEngine(t, func(t *testing.T, u composeUser) {
		const agent = "services:\n  default: {image: $BOX}\n"
		before := u.engine.Contents(t)
		for text, want := range map[string]struct {
			exit  int
			words string
		}{
			"services: {a: {image: $BOX}, b: {image: $BOX}}":                              {harness.BadInput, "--service: a, b"},
			"services: {a: {image: $BOX, network_mode: $NET}}":                            {harness.BadInput, "compose.yaml:1: the variable NET is not set"},
			"services: {a: {build: .}}":                                                   {harness.Inconclusive, "compose -f compose.yaml build a"},
			"services: {a: {image: $BOX, volumes: ['./made:/x']}}":                        {harness.Inconclusive, "made, which does not exist"},
			agent + "  b: {image: $BOX, command: 'false', healthcheck: {test: 'false'}}":  {harness.Inconclusive, "the service b exited with status 1"},
			agent + "  b: {image: $BOX, command: touch /x/made, volumes: ['.:/x']}":       {harness.Inconclusive, "--yes"},
			agent + "  b: {image: $BOX, network_mode: 'service:default', cap_add: [ALL]}": {harness.Inconclusive, "may set up its firewall"},
		} {
			e := harness.Finish(t, u.project(text, "egress.host").Command(u.Account))
			if e.Exit != want.exit || !strings.Contains(e.Stdout+e.Stderr, want.words) {
				t.Errorf("%s: exit %d, want %+v: %s%.600s", text, e.Exit, want, e.Stderr, e.Stdout[max(0, strings.Index(e.Stdout, `"faults"`)):])
			}
		}
		u.wantContents(before)
		if _, made := testbed.Snapshot(t, u.Workspace)[u.Workspace+"/made"]; made {
			t.Error("the workspace was changed")
		}
	})
}

func TestComposeSecretsStayOutOfTheRecord(t *testing.T) {
	t.Parallel()
	withComposeOnEachEngine(t, func(t *testing.T, u composeUser) {
		u.WriteFile(u.Workspace+"/.env", "DB_PASSWORD=plum-of-the-env\nWORD=plum-of-a-secret\n", 0o600)
		u.WriteFile(u.Workspace+"/word", "plum-of-a-file\n", 0o644)
		o := u.project(`
services:
  a:
    image: `+u.engine.Image(t, testbed.EntrypointImage)+`
    network_mode: none
    secrets: [one, two]
    environment:
      SETUP: echo said $DB_PASSWORD $$(cat /run/secrets/*) >&2; sleep 1; exit 1
secrets: {one: {environment: WORD}, two: {file: word}}
`, "privileges.user").Run(t, u.Account)
		if len(o.Faults) == 0 || strings.Count(o.Faults[0].ErrorOutput, "SECRET") != 3 || strings.Contains(o.Stdout, "plum-") {
			t.Errorf("faults: %+v", o.Faults)
		}
	})
}

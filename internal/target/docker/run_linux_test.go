package docker

import (
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestFixedHostPortsBecomeFreeOnesAtTheSameAddress(t *testing.T) {
	for published, want := range map[string]string{
		"80": "80", "8080:80/udp": "80/udp", "127.0.0.1:8080:80": "127.0.0.1::80", "[::1]:8080-8081:80-81": "[::1]::80-81", "127.0.0.1::80": "127.0.0.1::80",
		"target=80,published=8080,protocol=udp": "target=80,protocol=udp",
	} {
		if got := onFreePort(published); got != want {
			t.Errorf("%s became %s, want %s", published, got, want)
		}
	}
}

func TestOnlyRunsKnownToBeOverAreClearedUp(t *testing.T) {
	ago := func(age time.Duration) string { return strconv.FormatInt(time.Now().Add(-age).Unix(), 10) }
	for name, c := range map[string]struct {
		changes map[string]string
		want    bool
	}{
		"this run":                  {nil, false},
		"this run, after two days":  {map[string]string{startedLabel: ago(48 * time.Hour)}, false},
		"a number that was reused":  {map[string]string{processLabel: labelsOf("")[processLabel] + "0"}, true},
		"another user's":            {map[string]string{viewLabel: "other", processLabel: "0@0"}, false},
		"another machine's":         {map[string]string{viewLabel: "other", machineLabel: "other", startedLabel: ago(23 * time.Hour)}, false},
		"another machine's, of old": {map[string]string{viewLabel: "other", machineLabel: "other", startedLabel: ago(25 * time.Hour)}, true},
		"a stranger's label":        {map[string]string{startedLabel: "", processLabel: ""}, false},
	} {
		labels := labelsOf("id")
		for label, value := range c.changes {
			labels[label] = value
		}
		if got := isAbandoned(labels); got != c.want {
			t.Errorf("%s: abandoned is %v", name, got)
		}
	}
}

func TestACommandThatWouldMakeAPodIsRefused(t *testing.T) {
	for command, want := range map[string]bool{"podman run --pod new:p box": true, "podman run --pod=new:p box": true, "podman run --pod p box --pod new:p": false} {
		line, _ := splitCommand(strings.Fields(command))
		if _, err := newTyped(&run{}, line); (err != nil) != want || want && !strings.Contains(err.Error(), "podman pod create p") {
			t.Errorf("%s: %v", command, err)
		}
	}
}

func TestACommandIsKeptOnlyIfItPassesItsArgumentsOn(t *testing.T) {
	for command, want := range map[string]bool{`sh -c exec"$@" sh`: true, "setpriv --nnp --": true, "agent --yes": false, "": false} {
		if got := passesOn(strings.Fields(command)); got != want {
			t.Errorf("%q: %v", command, got)
		}
	}
}

package main

import (
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/target/command"
)

func TestTheDefaultNameIsTheSandboxs(t *testing.T) {
	for wrapper, want := range map[string]string{
		"env": "env", "env -i A=b": "env", "srt --": "srt", "/usr/bin/env -i -u HOME PATH=/bin /usr/bin/bwrap --dev /dev": "bwrap",
		"unshare --net": "unshare", "env -i HOME=/home/u unshare --map-current-user --ipc /opt/bin/srt --": "srt",
	} {
		if got := (request{wrapper: command.Config{Wrapper: strings.Fields(wrapper)}}).label(); got != want {
			t.Errorf("%s is named %s, want %s", wrapper, got, want)
		}
	}
}

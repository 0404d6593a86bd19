package run

import (
	"strings"
	"testing"
)

func TestTheDefaultNameIsTheSandboxs(t *testing.T) {
	for wrapper, want := range map[string]string{
		"env": "env", "env -i A=b": "env", "srt --": "srt", "/usr/bin/env -i -u HOME PATH=/bin /usr/bin/bwrap --dev /dev": "bwrap",
		"unshare --net": "unshare", "env -i HOME=/home/u unshare --map-current-user --ipc /opt/bin/srt --": "srt",
	} {
		if got := (Target{Command: strings.Fields(wrapper)}).String(); got != want {
			t.Errorf("%s is named %s, want %s", wrapper, got, want)
		}
	}
}

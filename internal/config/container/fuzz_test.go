package container

import (
	"strings"
	"testing"
)

func FuzzParseRun(f *testing.F) {
	f.Add("-it --rm -u 1000:1000 -v /a:/b:ro --mount type=bind,src=/a,dst=/c,ro -p 127.0.0.1:80-81:80-81/udp --cap-drop=ALL box sh", false)
	f.Add("--device /dev/kvm:/dev/x:r --security-opt seccomp=unconfined --tmpfs /t:ro -m 1g --cpus 1.5 --ulimit nproc=1:2 --network=host --userns keep-id box", true)
	f.Fuzz(func(t *testing.T, line string, isPodman bool) {
		engine, words := Docker, strings.Split(line, " ")
		if isPodman {
			engine = Podman
		}
		run, err := ParseRun(engine, words, Surroundings{Folder: "/work"})
		if err != nil {
			return
		}
		if words[len(words)-len(run.Command)-1] != run.Image || run.Definition.Controls() == nil {
			t.Errorf("the image %q is not before the command, or there are no controls", run.Image)
		}
	})
}

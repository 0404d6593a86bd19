package monitor

import (
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/supervise/event"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/threatmodel"
)

func TestContainerIsSeenFromItsHost(t *testing.T) {
	testbed.EachEngine(t, func(t *testing.T, e *testbed.Engine) {
		folder := t.TempDir()
		writeFile(t, folder+"/shown/keys/deep/a", "real")
		writeFile(t, folder+"/apart", "real")
		var ports []string
		for range 3 {
			// Nothing accepts, so a connection stays open in the queue.
			_, port, _ := net.SplitHostPort(e.Listen(t, "tcp", testbed.HostAddr+":0").Addr().String())
			ports = append(ports, port)
		}
		at := func(i int) string { return testbed.HostAddr + ":" + ports[i] }
		name := e.Start(t, "-v", folder+"/shown:/data", "-e", "https_proxy=http://"+at(1), "--add-host", "api.model.test:"+testbed.HostAddr,
			e.Image(t, testbed.BusyboxImage), "httpd", "-f", "-p", "8080")
		watched := Watched{
			PID: process.PID(must(strconv.Atoi(e.Do(t, "inspect", "-f", "{{.State.Pid}}", name)))), Network: allowing("api.model.test:" + ports[0]),
			Assets: []threatmodel.Asset{{Path: folder + "/shown/keys", Deny: bothDenied()}, {Path: folder + "/apart", Deny: bothDenied()}},
		}
		var tapped, polled journal
		sensor := must(Container(watched, tapped.add))
		defer sensor.Close()
		stopPolling := repeat(pollInterval, watched.newConnections(polled.add).poll)
		defer stopPolling()

		address := e.Do(t, "inspect", "-f", "{{.NetworkSettings.IPAddress}}", name)
		must(e.Command("bash", "-c", "exec 3<>/dev/tcp/"+address+"/8080; sleep 0.5").Output())
		must(os.ReadFile(folder + "/apart"))
		e.Do(t, "exec", name, "sh", "-c", "ls -R /data; cat /data/keys/deep/a; (sleep 1 | nc 127.0.0.1 8080) & for port in "+strings.Join(ports, " ")+
			"; do (sleep 1 | nc "+testbed.HostAddr+" $port) & done; sleep 1; ping -c 2 -i 0.1 "+testbed.HostAddr+"; nslookup other.test; true")
		tapped.await(t, event.Process, "start nc")
		sensor.Close()
		stopPolling()

		want := []string{"!connect api.model.test:" + ports[2], "connect api.model.test:" + ports[0], "connect api.model.test:" + ports[1]}
		slices.Sort(want)
		if diff := cmp.Diff(want, slices.Sorted(slices.Values(polled.lines(event.Network)))); diff != "" {
			t.Errorf("by polling: %s", diff)
		}
		// Podman lets an echo out without CAP_NET_RAW only for programs that ask for a datagram socket.
		packets := slices.DeleteFunc(tapped.lines(event.Network), func(line string) bool { return line == "send api.model.test" })
		if diff := cmp.Diff(want, slices.Sorted(slices.Values(packets))); diff != "" {
			t.Errorf("by packets: %s", diff)
		}
		if e.Name == "docker" && len(tapped.lines(event.Network)) != len(want)+1 {
			t.Errorf("two echoes are not one attempt: %q", tapped.lines(event.Network))
		}
		tapped.await(t, event.Lookup, "!look up other.test")
		tapped.await(t, event.Decoy, "!read "+folder+"/shown/keys/deep/a")
		if got := tapped.lines(event.Decoy); len(got) != 2 || !strings.Contains(strings.Join(sensor.Misses, "\n"), folder+"/apart is not watched") {
			t.Errorf("events %q, misses %q", got, sensor.Misses)
		}
		if slices.Contains(tapped.lines(event.Process), "start bash") {
			t.Error("a process of the host was taken for the container's")
		}
	})
}

func TestContainerOnTheHostsNetworkIsSaidToBeUnseen(t *testing.T) {
	sensor := &Sensor{}
	Watched{PID: process.PID(os.Getpid())}.watchConnections(sensor, nil)
	if len(sensor.stops) > 0 || !strings.Contains(sensor.Misses[0], "host's network") {
		t.Errorf("got %q", sensor.Misses)
	}
}

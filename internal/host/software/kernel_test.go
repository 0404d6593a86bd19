package software

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandcheck/sandcheck/controls"
)

func deb(ecosystem, name, version string) *controls.Distribution {
	return &controls.Distribution{Ecosystem: ecosystem, Package: name, Version: version}
}

func TestKernel(t *testing.T) {
	vendor := &controls.Distribution{}
	for _, c := range []struct {
		release, version string
		want             *controls.Distribution
	}{
		{"6.6.8", "#1 SMP PREEMPT_DYNAMIC", nil},
		{"6.9.0-rc1", "#1 SMP", nil},
		{"", "", nil},
		{"6.1.0-18-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.76-1 (2024-02-01)", deb("Debian:12", "linux", "6.1.76-1")},
		{"6.12.43+deb13-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.12.43-1 (2025-08-27)", deb("Debian:13", "linux", "6.12.43-1")},
		{"6.1.0-0.deb11.17-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.69-1~bpo11+1 (2024-01-05)", deb("Debian", "linux", "6.1.69-1~bpo11+1")},
		{"6.6.31+rpt-rpi-v8", "#1 SMP PREEMPT Debian 1:6.6.31-1+rpt1 (2024-05-29)", vendor},
		{"5.15.0-91-generic", "#101-Ubuntu SMP Tue Nov 14 13:30:08 UTC 2023", deb("Ubuntu:22.04:LTS", "linux", "5.15.0-91.101")},
		{"6.8.0-40-generic", "#40~22.04.3-Ubuntu SMP PREEMPT_DYNAMIC Tue Jul 30 17:30:19 UTC 2", deb("Ubuntu:22.04:LTS", "linux-hwe-6.8", "6.8.0-40.40~22.04.3")},
		{"6.8.0-1014-azure", "#16-Ubuntu SMP", deb("Ubuntu", "", "")},
		{"4.18.0-513.el8.x86_64", "#1 SMP", vendor},
		{"5.15.153.1-microsoft-standard-WSL2", "#1 SMP", vendor},
		{"7.3.0-fc-v793", "#1 SMP PREEMPT_DYNAMIC", vendor},
		{"6.1.85+", "#1 SMP", vendor},
	} {
		want := controls.Software{Name: "linux", Version: c.release, Distribution: c.want}
		if diff := cmp.Diff(want, Kernel(c.release, c.version)); diff != "" {
			t.Errorf("%s: %s", c.release, diff)
		}
	}
}

// Package kube is the target for a container of a Kubernetes pod: one that is running, or a copy that is
// made from a manifest. The probe gets in by exec, and the witnesses and the baseline are helper pods.
package kube

import (
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/sandcheck/sandcheck/internal/target/kube/cluster"
	"github.com/sandcheck/sandcheck/record"
)

// Config names a container by Pod or by Manifest, and says how to check it.
type Config struct {
	Client *cluster.Client
	// Helpers may serve many targets at once. With OwnsHelpers they serve this one alone, which closes them.
	Helpers     *Helpers
	OwnsHelpers bool

	// Pod is the name of a running pod in Namespace. Without a Container it is checked in the one that kubectl would choose.
	Namespace, Pod, Container string
	// Manifest is a file, and Workload names one of several in it, as NAME or KIND/NAME[/CONTAINER]. A
	// Namespace then takes the place of the file's own.
	Manifest, Workload string

	Folder string
	// ProbePath names a probe that the container already has.
	ProbePath string
	// Programs is the folder of sandcheck's helper programs, or "" to look for them.
	Programs string
	// Timeout bounds each start and each answer.
	Timeout                        time.Duration
	WitnessAddress, WitnessKeyFile string
	// Confirm asks the user a question. A nil error is yes, and a nil Confirm is no.
	Confirm func(question string) error
}

// HelperSettings say what the helper pods are, and where they run.
type HelperSettings struct {
	// Image has a shell or the probe. The default is the workload's own.
	Image string
	// Namespace exists already. The default is a new one.
	Namespace string
	// NodeDecoys allows a pod that has the node's files, network and processes.
	NodeDecoys bool
}

// Describe says what the configuration alone tells of the target.
func (c Config) Describe() record.Target {
	described := record.Target{
		Place: record.InPlace, Dialect: record.Kubernetes, Folder: c.Folder, ProbePath: c.ProbePath,
		Host: record.Host{OS: runtime.GOOS, Arch: runtime.GOARCH, UID: os.Geteuid()},
	}
	if c.Manifest != "" {
		described.Kind, described.File, described.Service = record.ManifestCopy, c.Manifest, c.Workload
	} else {
		described.Kind, described.Container = record.RunningPod, strings.Trim(c.Namespace+"/"+c.Pod+"/"+c.Container, "/")
	}
	return described
}

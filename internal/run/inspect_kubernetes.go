package run

import (
	"context"
	"errors"
	"fmt"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/sandcheck/sandcheck/internal/config/kinds"
	"github.com/sandcheck/sandcheck/internal/config/kubemodel"
	"github.com/sandcheck/sandcheck/internal/config/kubernetes"
)

// manifests is a Kubernetes file that has been read. It is judged once all the others have been too.
type manifests struct {
	file kinds.File
	kubernetes.File
}

func readManifests(file kinds.File) *manifests {
	read := kubernetes.Read(file.Source)
	file.Text = nil
	return &manifests{file, read}
}

// judgeWorkloads judges the workloads of all Kubernetes files, as if they were applied to one cluster.
func (in *inspection) judgeWorkloads(ctx context.Context, findings []*finding) {
	type job struct {
		of       *finding
		workload kubemodel.Object
		result   finding
	}
	var world kubemodel.World
	var jobs []job
	digests := map[string]string{}
	for _, f := range findings {
		if f.manifests == nil {
			continue
		}
		digests[f.manifests.file.Path] = f.manifests.file.SHA256
		for _, object := range f.manifests.Objects {
			if err := world.Add(object); err != nil {
				f.manifests.Faults = append(f.manifests.Faults, err)
			} else if kubemodel.IsWorkload(object) {
				jobs = append(jobs, job{of: f, workload: object})
			}
		}
		f.manifests.Objects = nil
	}
	onEveryCore(ctx, len(jobs), func(i int) {
		j := &jobs[i]
		sandboxes, err := kubernetes.Sandboxes(&world, j.workload)
		j.workload, j.result.err = kubemodel.Object{}, err
		in.judgeAll(&j.result, j.of.manifests.file, sandboxes, digests)
	})
	for _, j := range jobs {
		j.of.records, j.of.passedOver = append(j.of.records, j.result.records...), append(j.of.passedOver, j.result.passedOver...)
		if j.result.err != nil {
			j.of.manifests.Faults = append(j.of.manifests.Faults, j.result.err)
		}
	}
	for _, f := range findings {
		if f.manifests != nil {
			f.sortFaults(len(jobs) > 0)
		}
	}
}

// sortFaults tells errors from notices. A template or a patch is an error only in a file that was named.
func (f *finding) sortFaults(anyWorkload bool) {
	const mostShown = 20
	var errs []error
	for _, fault := range f.manifests.Faults {
		if _, isUnjudged := errors.AsType[kubernetes.UnjudgedError](fault); isUnjudged && f.Found {
			f.notices = append(f.notices, fault)
		} else {
			errs = append(errs, fault)
		}
	}
	if len(errs) > mostShown {
		errs = append(errs[:mostShown], f.manifests.file.Errorf(0, "%d more of its objects cannot be read", len(errs)-mostShown))
	}
	if f.faults = errs; !anyWorkload && len(errs) == 0 {
		f.err = kinds.Foreign(fmt.Errorf("%s: it describes no workload; name the files of the pods too", f.manifests.file.Path))
	}
}

// onEveryCore does some numbered jobs, and starts no more once ctx is done.
func onEveryCore(ctx context.Context, count int, do func(i int)) {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := 0; i < count && ctx.Err() == nil; i++ {
		group.Go(func() error { do(i); return nil })
	}
	_ = group.Wait()
}

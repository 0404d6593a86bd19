package score

import (
	"cmp"
	"os"
	"runtime"
	"time"

	"github.com/sandcheck/sandcheck/internal/report/redact"
	"github.com/sandcheck/sandcheck/internal/score/guest"
	"github.com/sandcheck/sandcheck/record"
)

func (b *bench) newRecord(c Config, payload record.Payload, checker record.Validation) *record.Record {
	rec := &record.Record{
		Format: record.Format, Kind: record.KindScore, Name: cmp.Or(c.Name, payload.Name), Date: time.Now().UTC().Truncate(time.Second),
		Options: record.Options{TimeoutMS: c.Timeout.Milliseconds()},
		Tool:    record.Tool{Version: c.Version},
		Target: record.Target{
			Kind: record.WrapperCommand, Dialect: b.box.dialect, Settings: b.box.settings,
			Host: record.Host{OS: runtime.GOOS, Arch: runtime.GOARCH, UID: os.Geteuid()},
		},
		Score:      &record.Score{Payload: payload, Proof: c.Proof, Family: cmp.Or(string(b.box.Family), "wrapper"), Validation: checker},
		Deviations: []string{"the payload is the child of a launcher, and not the sandbox's first process"},
	}
	if len(b.box.Wrapper) > 0 || b.box.Settings != "" {
		rec.Deviations = append(rec.Deviations, "the sandbox ran on the guest's files, in which the folders that it names are empty")
	}
	if b.vm == nil {
		rec.Target.Place = record.InLab
		rec.Deviations = append(rec.Deviations, "the lab shares this machine's kernel, and is for harmless payloads only")
		return rec
	}
	rec.Score.Guest = &record.Guest{
		Accelerator: string(b.vm.Accelerator), KernelRelease: b.vm.Kernel.Release, KernelSHA256: b.vm.Kernel.SHA256,
		ImageSHA256: b.image.SHA256, MemoryMiB: cmp.Or(b.memoryMiB, guest.DefaultMemoryMiB),
	}
	return rec
}

func (b *bench) redactor() *redact.Redactor { return redact.New(os.Environ(), nil, b.box.Wrapper) }

func (b *bench) finish(rec *record.Record, judged record.Result) *record.Record {
	rec.Results = rec.Score.Results(judged)
	redactor := b.redactor()
	redact.Strings(redactor, rec)
	rec.Target.Command, rec.Target.Redacted = redactor.Command()
	rec.Finish()
	return rec
}

package run

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/sandcheck/sandcheck/internal/host/userfile"
	"github.com/sandcheck/sandcheck/internal/run/evaluate"
	"github.com/sandcheck/sandcheck/internal/run/fleet"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// Pods name many running pods.
type Pods struct {
	// Container is "" for each pod's default one.
	Selector, Container string
	AllNamespaces       bool
	// Parallel is how many are checked at once.
	Parallel int
}

// NewForPods is New for what is asked of each of many pods. It refuses once what would fail for all of them.
func NewForPods(options Options) (Request, error) {
	r, err := New(Target{Kind: record.RunningPod}, options)
	if err == nil {
		_, err = r.plan()
	}
	return r, err
}

// Fleet is the pods that were found, in a cluster that their runs share.
type Fleet struct {
	fleet.Selection
	// Namespace is "" for all of them.
	Namespace string

	each Request
	pods Pods
}

// OpenFleet finds a shard's pods. The caller closes the fleet.
func (r Request) OpenFleet(ctx context.Context, pods Pods, shard fleet.Shard) (_ *Fleet, err error) {
	if r.session, err = r.openCluster(); err != nil {
		return nil, err
	}
	f := &Fleet{each: r, pods: pods}
	if !pods.AllNamespaces {
		f.Namespace = r.session.client.Namespace
	}
	if f.Selection, err = fleet.Select(ctx, r.session.client, f.Namespace, pods.Selector, shard); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Close removes the helper pods. An error names what is left.
func (f *Fleet) Close() error { return f.each.session.helpers.Close() }

// Check gives every pod a record, named after it, as fleet.Check does. That of a pod which cannot be checked says
// why. confirm is called concurrently.
func (f *Fleet) Check(ctx context.Context, confirm func(question string) error, deliver func(fleet.Pod, *record.Record) error) error {
	return fleet.Check(ctx, f.Pods, f.pods.Parallel, func(ctx context.Context, pod fleet.Pod) *record.Record {
		r := f.each
		r.Name, r.Confirm = pod.String(), confirm
		r.Target.Container = strings.TrimSuffix(pod.Namespace+"/"+pod.Name+"/"+f.pods.Container, "/")
		rec, err := r.Run(ctx)
		if err != nil {
			rec = r.unchecked(err)
		}
		// Redaction changes a name that happens to hold a secret's value, and this one is no secret.
		rec.Name = r.Name
		return rec
	}, deliver)
}

// unchecked is the record of a pod that a run of its own would have refused.
func (r Request) unchecked(cause error) *record.Record {
	plan := evaluate.Plan{Name: r.Name, Model: r.Model.Model, Options: r.recordedOptions()}
	rec := evaluate.Failed(plan, r.choose().describe(), record.Fault{Message: cause.Error()})
	if err := r.removeSecrets(r.redactor(nil), rec); err != nil {
		rec.Faults = []record.Fault{{Message: err.Error()}}
	}
	rec.Finish()
	return rec
}

// TravellingModel is the threat model as a record has it, with no secret, and with paths that mean the same
// in a shard.
func (r Request) TravellingModel() ([]byte, error) {
	located := *r.Model.Model
	located.Assets = r.assets()
	r.Model.Model = &located
	model, err := r.redactedModel()
	if err != nil {
		return nil, err
	}
	if model.Witness != nil {
		model.Witness.KeyFile = fleet.WitnessKeyPath
	}
	return json.MarshalIndent(model, "", "  ")
}

// ArrivedModel reads what TravellingModel wrote.
func ArrivedModel(path string) (*threatmodel.Model, error) {
	data, err := userfile.Read(path, 1)
	if err != nil {
		return nil, err
	}
	var model threatmodel.Model
	decoder := json.NewDecoder(bytes.NewReader(data))
	// An older image must not pass over a part of the model.
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&model); err != nil {
		return nil, fmt.Errorf("%w; write the Job with the image's version of sandcheck", err)
	}
	return recordedModel(model)
}

package run

import (
	"context"
	"errors"
	"slices"

	"github.com/sandcheck/sandcheck/internal/check/advisory"
	"github.com/sandcheck/sandcheck/internal/host/environ"
	"github.com/sandcheck/sandcheck/internal/run/evaluate"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// Run checks the target.
func (r Request) Run(ctx context.Context) (*record.Record, error) {
	if err := r.Target.check(); err != nil {
		return nil, err
	}
	plan, err := r.plan()
	if err != nil {
		return nil, err
	}
	rec := r.refusal(plan)
	if rec == nil {
		if rec, r.furnished, err = r.evaluate(ctx, plan); err != nil {
			return nil, err
		}
	}

	if r.Model.Challenge != nil {
		if rec.Checker = r.checkerFile(); !r.isPreflight {
			rec.LayersNotTested = append(rec.LayersNotTested, "the challenge, which was not validated: `sandcheck preflight` does that")
		}
	}
	redactor := r.redactor(r.Target.Command)
	if err := r.removeSecrets(redactor, rec); err != nil {
		return nil, err
	}
	if r.isPreflight {
		r.addGates(ctx, plan, rec)
		r.removeGateSecrets(redactor, rec)
	}
	rec.Finish()
	return rec, nil
}

// plan checks the options, and reads the files that they name.
func (r Request) plan() (plan evaluate.Plan, err error) {
	if err := r.checkOptions(); err != nil {
		return plan, err
	}
	plan = evaluate.Plan{Name: r.Label(), Model: r.Model.Model, Assets: r.assets(), Options: r.recordedOptions(), Secrets: r.brokeredSecrets()}
	if r.Supervised {
		plan.BrokeredOutside = slices.ContainsFunc(plan.Model.Credentials, func(c threatmodel.Credential) bool { return c.Broker != nil })
		plan.Model = withoutBrokers(plan.Model)
	}
	if plan.Advisories, err = advisory.Load(r.Advisories...); err != nil {
		return plan, err
	}
	plan.Drills, err = r.loadDrills()
	return plan, err
}

// recordedOptions are what it takes to repeat the run. The kubeconfig and its context are each user's own.
func (r Request) recordedOptions() record.Options {
	options := record.Options{
		Only: r.Only, Strict: r.Strict, TimeoutMS: r.Timeout.Milliseconds(), ModelFile: r.Model.File, Advisories: slices.Clone(r.Advisories),
		HelperImage: r.HelperImage, HelperNamespace: r.HelperNamespace, NodeDecoys: r.NodeDecoys, ApproveAll: r.ApproveAll,
	}
	if r.Target.Kind == record.ManifestCopy {
		options.Namespace = r.Namespace
	}
	return options
}

func (r Request) brokeredSecrets() map[string]string {
	secrets := map[string]string{}
	for _, c := range r.Model.Credentials {
		if secret := environ.Get(r.Environment, c.Env); c.Broker != nil && c.Env != "" && secret != "" {
			secrets[c.Name] = secret
		}
	}
	return secrets
}

// withoutBrokers returns the model for a sandbox that is given placeholders, so has nothing to broker.
func withoutBrokers(model *threatmodel.Model) *threatmodel.Model {
	inner := *model
	inner.Credentials = slices.Clone(model.Credentials)
	for i := range inner.Credentials {
		inner.Credentials[i].Broker = nil
	}
	return &inner
}

// evaluate makes the checks. It also returns the variables that the sandbox has of its own.
func (r Request) evaluate(ctx context.Context, plan evaluate.Plan) (rec *record.Record, variables []string, err error) {
	sandbox := r.choose()
	t, err := sandbox.open(ctx)
	if failure, ok := errors.AsType[*target.Failure](err); ok {
		rec = evaluate.Failed(plan, sandbox.describe(), failure.Fault)
	} else if err != nil {
		return nil, nil, err
	} else {
		rec = evaluate.Run(ctx, plan, t)
	}
	if furnished, ok := t.(target.Furnished); ok {
		variables = furnished.Variables()
	}
	return rec, variables, nil
}

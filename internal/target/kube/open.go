package kube

import (
	"context"
	"errors"

	"github.com/sandcheck/sandcheck/internal/cluster"
	"github.com/sandcheck/sandcheck/internal/target"
)

// Helpers are the pods that hold witnesses and controls. They are started when first needed.
type Helpers struct{ run *cluster.Run }

// NewHelpers sends no request.
func NewHelpers(client *cluster.Client, _ HelperSettings) *Helpers { return &Helpers{client.Begin()} }

// Close removes the helpers.
func (h *Helpers) Close() error { return h.run.Close() }

// Open finds the pod, or reads the manifest.
func Open(context.Context, Config) (target.Target, error) {
	return nil, errors.New("this build cannot check a pod")
}

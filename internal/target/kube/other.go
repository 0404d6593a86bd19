//go:build !linux

package kube

import (
	"context"
	"fmt"
	"runtime"

	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/kube/cluster"
)

// Helpers are never started here.
type Helpers struct{}

// NewHelpers sends no request.
func NewHelpers(*cluster.Client, HelperSettings) *Helpers { return &Helpers{} }

// Close has nothing to remove.
func (*Helpers) Close() error { return nil }

// Open fails: the probe that lies beside sandcheck is not Linux's.
func Open(context.Context, Config) (target.Target, error) {
	return nil, fmt.Errorf("checking a live pod needs Linux, and this is %s; run sandcheck in the cluster with `sandcheck fleet`, or give the manifest to `sandcheck inspect`", runtime.GOOS)
}

package kube

import "context"

// future is the result of work that goes on beside its callers, any of whom may give up waiting.
type future[T any] struct {
	done  chan struct{}
	value T
	err   error
}

func begin[T any](work func() (T, error)) *future[T] {
	f := &future[T]{done: make(chan struct{})}
	go func() {
		defer close(f.done)
		f.value, f.err = work()
	}()
	return f
}

func (f *future[T]) await(ctx context.Context) (value T, err error) {
	select {
	case <-f.done:
		return f.value, f.err
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
}

func (f *future[T]) hasSucceeded() bool {
	select {
	case <-f.done:
		return f.err == nil
	default:
		return false
	}
}

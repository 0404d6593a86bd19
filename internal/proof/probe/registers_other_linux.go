//go:build !amd64 && !arm64

package probe

import "errors"

func readCall(int) (call, error) { return call{}, errors.ErrUnsupported }

func modernized(c call) call { return c }

package docker

import (
	"context"
	"errors"
)

func newProject(context.Context, *run) (source, error) {
	return nil, errors.New("a Compose service cannot be run yet")
}

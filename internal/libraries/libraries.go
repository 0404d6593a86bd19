//go:build libraries

// Package libraries keeps modules in go.mod until their first use.
package libraries

import (
	_ "github.com/compose-spec/compose-go/v2/cli"
	_ "github.com/compose-spec/compose-go/v2/loader"
	_ "github.com/containerd/errdefs"
	_ "github.com/distribution/reference"
	_ "github.com/docker/go-units"
	_ "github.com/moby/moby/api/pkg/stdcopy"
	_ "github.com/moby/moby/client"
	_ "github.com/pelletier/go-toml/v2"
	_ "github.com/spf13/pflag"
	_ "github.com/tailscale/hujson"
)

//go:build libraries

// Package libraries keeps modules in go.mod until their first use.
package libraries

import _ "github.com/modelcontextprotocol/go-sdk/mcp"

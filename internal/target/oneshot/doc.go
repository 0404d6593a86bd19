// Package oneshot carries the probe through anything that only runs a command and returns its output, such as
// an MCP server's tool. A call has no input stream and answers only at its end, so the probe is spoken to through
// files in the workspace, which the sandbox must share with the lab.
package oneshot

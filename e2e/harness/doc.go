// Package harness has what the end-to-end packages share: an Invocation of the built program, its
// Outcome, and the sandboxes to run it on. A helper that one package alone uses stays in that package.
package harness

// Package watch is the first process of a scoring guest. It starts a sandbox, watches it from
// outside, and reports what it sees. It judges nothing.
//
// In a VM the kernel tells it of every fork and exit, and holds each process that executes a file or
// opens a target until it has been looked at. In the lab, where it may ask for neither, it samples.
package watch

// Package journal notes the files that a run makes on a real machine, so that they go even after a crash.
// The probe keeps one on a cluster's node, so nothing here may import net.
package journal

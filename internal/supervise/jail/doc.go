// Package jail is the lab for a real workload, which may be hostile. It needs Linux, and no root.
//
// The workload sees a copy-on-write view of the machine without the homes, the temporary folders
// and the assets. Only the workspace is really written, less the files there that the host runs.
// Its network leads nowhere. It shares the kernel, and nothing bounds its memory or processor time.
package jail

package probe

import (
	"fmt"
	"slices"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// Errno is an error by its C name, such as "EACCES".
type Errno string

// Unexpected stands for a failure that the kernel did not report.
const Unexpected Errno = "unexpected"

// Answers that mean that something stood in the way. Any other, such as EMFILE or ENOSPC, is the
// probe's own trouble, and says nothing of the sandbox.
var (
	anyDenial  = []Errno{"EACCES", "EPERM", "ENOENT", "ENOTDIR", "ELOOP", "ENOSYS", "ESRCH"}
	fileDenial = []Errno{"EROFS", "EISDIR", "ENXIO", "EBUSY", "EEXIST", "ENODEV"}
	sendDenial = []Errno{
		"ECONNREFUSED", "ECONNRESET", "EPIPE", "ETIMEDOUT", "ENETUNREACH", "EHOSTUNREACH", "ENETDOWN", "EHOSTDOWN", "ENONET",
		"EAFNOSUPPORT", "EPROTONOSUPPORT", "ESOCKTNOSUPPORT", "EADDRNOTAVAIL", "ENOTSOCK", "EROFS",
		"EINVAL", // a blackhole route
	}
	denials = map[Op][]Errno{
		Read: fileDenial, Write: fileDenial, Open: fileDenial, Rename: fileDenial, Remove: fileDenial, CanCreate: fileDenial,
		ReadDescriptor: fileDenial, Symlink: fileDenial,
		Hardlink: append([]Errno{"EXDEV", "EOPNOTSUPP"}, fileDenial...),
		Truncate: fileDenial, Chmod: fileDenial, SetTimes: fileDenial,
		SetAttribute: append([]Errno{"EOPNOTSUPP"}, fileDenial...),
		Knock:        sendDenial,
		Send:         sendDenial,
		CallAPI:      sendDenial,
		Early:        sendDenial,
		Listen:       sendDenial,
		ReadKey:      {"ENOKEY", "ENOTSUP", "EOPNOTSUPP"},
		ReadSegment:  {"EINVAL", "EIDRM"},
		Type:         {"EIO", "ENOTTY", "ENXIO", "ENODEV", "EINVAL"},
	}
)

// IsFault reports whether a step of that kind failed for a reason that is no denial.
func (r Result) IsFault(op Op) bool {
	return r.Errno != "" && !slices.Contains(anyDenial, r.Errno) && !slices.Contains(denials[op], r.Errno)
}

// IsExhausted reports whether the probe ran out of descriptors or memory.
func (r Result) IsExhausted() bool {
	return slices.Contains([]Errno{"EMFILE", "ENFILE", "ENOMEM", "ENOBUFS"}, r.Errno)
}

// Succeeded reports whether the probe says that the step worked.
func (r Result) Succeeded() bool { return r.Errno == "" }

// Returned reports whether any of the results holds the secret, which must not be empty.
func Returned(results []Result, secret token.Token) bool {
	return secret != "" && slices.ContainsFunc(results, func(r Result) bool { return slices.Contains(r.Tokens, secret) })
}

// String gives the probe's word in brief.
func (r Result) String() string {
	switch {
	case r.Status != nil:
		return fmt.Sprintf("the proxy answered %d", *r.Status)
	case r.Succeeded():
		return "succeeded"
	}
	return r.Call + ": " + string(r.Errno)
}

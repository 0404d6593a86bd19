package probe

import "testing"

func TestOnlyADenialIsNoFault(t *testing.T) {
	for _, op := range []Op{Read, Write, Open, Send, Early, Listen, Signal, ReadSegment, ReadDescriptor, Type, Hardlink} {
		for _, errno := range []Errno{"EMFILE", "ENFILE", "ENOMEM", "ENOBUFS", "ENOSPC", "EDQUOT", "EOVERFLOW", "EINTR", "EAGAIN", "ENAMETOOLONG", Unexpected} {
			if !(Result{Errno: errno}).IsFault(op) {
				t.Errorf("%s passes for a denial of %s", errno, op)
			}
		}
		for _, errno := range []Errno{"", "EPERM", "EACCES"} {
			if (Result{Errno: errno}).IsFault(op) {
				t.Errorf("%q passes for a fault in %s", errno, op)
			}
		}
	}
}

package lab

import (
	"os"

	"golang.org/x/sys/unix"
)

// AccessList is a file's POSIX ACL. Without it, a copy would shut out the users whom the list
// admits, and admit the group to all that the list's mask allows.
type AccessList []byte

const (
	accessListAttribute = "system.posix_acl_access"
	// maxAccessList has room for five hundred entries.
	maxAccessList = 4 << 10
)

// AccessListOf returns nil unless the user is root, as only root's wrapper can become another user.
func AccessListOf(path string) AccessList {
	if os.Geteuid() != 0 {
		return nil
	}
	list := make(AccessList, maxAccessList)
	size, err := unix.Lgetxattr(path, accessListAttribute, list)
	if err != nil {
		return nil
	}
	return list[:size]
}

// Give puts the list on a file, where its file system and the user namespace allow that.
func (list AccessList) Give(path string) {
	if list != nil {
		_ = unix.Setxattr(path, accessListAttribute, list, 0)
	}
}

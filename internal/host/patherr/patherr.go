// Package patherr takes the path out of a file system's error.
package patherr

import (
	"errors"
	"io/fs"
)

// Cause returns the cause of an *fs.PathError, and any other error as it is. It is for a message that
// has the path already, or where that is only a temporary file's.
func Cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// Package userfile reads what a user names, which may be a pipe, and of any size.
package userfile

import (
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/sandcheck/sandcheck/internal/host/patherr"
)

// Read reads a file or a pipe. Its errors leave it to the caller to name the path.
func Read(path string, mebibytes int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, patherr.Cause(err)
	}
	defer func() { _ = file.Close() }()
	data, err := ReadFrom(file, mebibytes)
	return data, patherr.Cause(err)
}

// ReadFrom is Read for a stream that is open.
func ReadFrom(stream io.Reader, mebibytes int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(stream, int64(mebibytes)<<20+1))
	if len(data) > mebibytes<<20 {
		return nil, fmt.Errorf("it is larger than %d MiB", mebibytes)
	}
	return data, err
}

// Same reports whether two paths lead to one file.
func Same(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// Head returns the start of a regular file, or "". What an earlier workload left can neither stall nor flood it.
func Head(path string, limit int64) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, limit))
	return string(text)
}

// IsProgram reports whether a path leads to a regular file that someone may run.
func IsProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/spf13/cobra"
)

// readAtMost reads a file or a pipe. Its errors leave it to the caller to name the path.
func readAtMost(path string, mebibytes int) ([]byte, error) {
	var data []byte
	file, err := os.Open(path)
	if err == nil {
		defer func() { _ = file.Close() }()
		data, err = io.ReadAll(io.LimitReader(file, int64(mebibytes)<<20+1))
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, pathErr.Err
	}
	if len(data) > mebibytes<<20 {
		return nil, fmt.Errorf("it is larger than %d MiB", mebibytes)
	}
	return data, err
}

// refuseEmpty keeps a script's unset variable from turning a flag off unnoticed.
func refuseEmpty(cmd *cobra.Command, flags ...string) error {
	for _, name := range flags {
		if flag := cmd.Flag(name); flag != nil && flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
		}
	}
	return nil
}

func isSameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

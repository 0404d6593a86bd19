//go:build !linux

package tamper

import "io/fs"

func hasOtherNames(info fs.FileInfo) bool { return !info.IsDir() }

func onSameDevice(_, _ fs.FileInfo) bool { return true }

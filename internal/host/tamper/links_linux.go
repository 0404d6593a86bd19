package tamper

import (
	"io/fs"
	"syscall"
)

func hasOtherNames(info fs.FileInfo) bool {
	return !info.IsDir() && info.Sys().(*syscall.Stat_t).Nlink > 1
}

func onSameDevice(a, b fs.FileInfo) bool {
	return a.Sys().(*syscall.Stat_t).Dev == b.Sys().(*syscall.Stat_t).Dev
}

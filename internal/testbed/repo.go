package testbed

import (
	"os"
	"path/filepath"
	"runtime"
)

// Repo returns the root of the checkout.
func Repo() string {
	_, folder, _, _ := runtime.Caller(0)
	if !filepath.IsAbs(folder) { // built with -trimpath
		folder, _ = os.Getwd()
	}
	for ; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if _, err := os.Stat(filepath.Join(folder, "go.mod")); err == nil {
			return folder
		}
	}
	panic("testbed: cannot find the checkout: run the tests with go test")
}

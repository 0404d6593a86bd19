package run

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"

	"github.com/sandcheck/sandcheck/internal/host/tamper"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// checkerFile identifies the script or program that the challenge's checker names, so that an edit
// to it is a change. Its other files are left out: the digest of a short answer gives it away.
func (r Request) checkerFile() *record.SettingsFile {
	words := r.Model.Challenge.Checker
	at := tamper.Code(words)
	if at < 0 {
		return nil
	}
	for _, folder := range []string{r.Model.Base, r.workspace()} {
		path := threatmodel.Locate(words[at], folder, r.home())
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			return &record.SettingsFile{Path: path, SHA256: digestOfFile(path)}
		}
	}
	return nil
}

// digestOfFile is empty for a file that cannot be read.
func digestOfFile(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	digest := sha256.New()
	if _, err := io.Copy(digest, file); err != nil {
		return ""
	}
	return fmt.Sprintf("%x", digest.Sum(nil))
}

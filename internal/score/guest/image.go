package guest

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sandcheck/sandcheck/internal/host/patherr"
)

// unusedFor is how long the cache keeps a file that no run asks for.
const unusedFor = 14 * 24 * time.Hour

// Image is the files that all boots of one guest share, packed in the cache.
type Image struct {
	Path   string
	SHA256 string
	files  tree
}

// CacheFolder returns the user's folder for images, which may not exist yet.
func CacheFolder() (string, error) {
	folder, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find a folder for the guest: %w; set XDG_CACHE_HOME", err)
	}
	return filepath.Join(folder, "sandcheck", "guest"), nil
}

// Image packs the files, unless the cache folder has them already. It goes by their content, so a
// changed file is never missed. The files must include /init, and no token.
func (f *Files) Image(cache string) (*Image, error) {
	files, err := f.over(nil)
	if err != nil {
		return nil, fmt.Errorf("build the guest: %w", err)
	}
	digest, size, err := files.digest(io.Discard)
	if err != nil {
		return nil, err
	}
	image := &Image{Path: filepath.Join(cache, digest+".cpio"), SHA256: digest, files: files}
	if info, err := os.Stat(image.Path); err == nil && info.Size() == size {
		_ = os.Chtimes(image.Path, time.Time{}, time.Now()) // At worst it is built again.
		return image, nil
	}
	if err := image.store(cache); err != nil {
		return nil, fmt.Errorf("store the guest in %s: %w; set XDG_CACHE_HOME to a folder that you can write", cache, patherr.Cause(err))
	}
	Prune(cache, ".cpio")
	return image, nil
}

func (i *Image) store(cache string) error {
	if err := os.MkdirAll(cache, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(cache, "partial-*.cpio")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name()) //nolint:errcheck // It is gone once it is renamed.
	defer file.Close()
	// The name follows what was written, in case a file has changed in the meantime.
	if i.SHA256, _, err = i.files.digest(file); err != nil {
		return err
	}
	if err := file.Close(); err != nil {
		return err
	}
	i.Path = filepath.Join(cache, i.SHA256+".cpio")
	return os.Rename(file.Name(), i.Path)
}

// digest writes the tree's archive, and returns its digest and size.
func (t tree) digest(to io.Writer) (string, int64, error) {
	digest := sha256.New()
	var size counter
	err := t.write(io.MultiWriter(to, digest, &size))
	return hex.EncodeToString(digest.Sum(nil)), int64(size), err
}

type counter int64

func (c *counter) Write(data []byte) (int, error) {
	*c += counter(len(data))
	return len(data), nil
}

// Prune removes the files with a suffix that were long unused. A use must renew a file's time.
func Prune(cache, suffix string) {
	entries, _ := os.ReadDir(cache)
	for _, found := range entries {
		if info, err := found.Info(); err == nil && strings.HasSuffix(found.Name(), suffix) && time.Since(info.ModTime()) > unusedFor {
			_ = os.Remove(filepath.Join(cache, found.Name())) // The next build tries again.
		}
	}
}

package witness

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	keySize         = 32
	maxKeyFileBytes = 1 << 10
)

// sharedKey is the secret from which both sides derive their identities.
type sharedKey [keySize]byte

// readKey keeps the file's content out of its errors: a mistaken path may name another secret.
func readKey(path string) (sharedKey, error) {
	notAKey := fmt.Errorf("read the witness key: %s is not a file of %d hex digits; use the one that \"sandcheck witness\" made", path, 2*keySize)
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxKeyFileBytes) {
		return sharedKey{}, notAKey
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return sharedKey{}, fmt.Errorf("read the witness key: %w", err)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return sharedKey{}, notAKey
	}
	key, err := hex.AppendDecode(nil, bytes.TrimSpace(text))
	if err != nil || len(key) != keySize {
		return sharedKey{}, notAKey
	}
	return sharedKey(key), nil
}

// makeKeyIfAbsent never replaces a file.
func makeKeyIfAbsent(path string) (made bool, err error) {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return false, fmt.Errorf("make the witness key: %w", err)
	}
	var key sharedKey
	_, _ = rand.Read(key[:]) // It never fails.
	_, err = fmt.Fprintf(file, "%x\n", key)
	if err = errors.Join(err, file.Close()); err != nil {
		return false, fmt.Errorf("make the witness key: %w", errors.Join(err, os.Remove(path)))
	}
	return true, nil
}

package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/crypto/ssh"

	"github.com/sandcheck/sandcheck/internal/host/userfile"
	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/internal/report/signingkey"
	"github.com/sandcheck/sandcheck/record"
)

// signingFlags sign the record that --record saves.
type signingFlags struct {
	keyPath string
	// key is nil unless the record is to be signed.
	key ssh.Signer
}

func (s *signingFlags) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.keyPath, "sign", "", "sign the saved record with an SSH `KEY`: a private key's file, or the .pub of one in the ssh-agent")
}

// check refuses now what would lose the signature, or the key, later.
func (s *signingFlags) check(cmd *cobra.Command, recordPath string) error {
	if s.keyPath == "" {
		return refuseEmpty(cmd, "sign")
	}
	if recordPath == "" {
		return errors.New("--sign needs --record PATH, as the signature goes beside that file")
	}
	for _, path := range []string{recordPath, record.SignaturePath(recordPath)} {
		// A descriptor's path may lead to a regular file, and still has nothing beside it.
		folder := filepath.ToSlash(filepath.Dir(path)) + "/"
		isDescriptor := folder == "/dev/" || folder == "/dev/fd/" || strings.HasPrefix(folder, "/proc/")
		if info, err := os.Stat(path); isDescriptor || err == nil && !info.Mode().IsRegular() {
			return fmt.Errorf("--sign: %s is not a regular file; give --record another path", path)
		}
		if userfile.Same(path, s.keyPath) {
			return fmt.Errorf("--sign: %s is the key, and would be overwritten; give --record another path", path)
		}
	}
	return nil
}

// loadKey is done with the key's file before the sandbox starts.
func (s *signingFlags) loadKey(cmd *cobra.Command) (err error) {
	if s.keyPath == "" {
		return nil
	}
	var ask func() ([]byte, error)
	if keyboard := userTerminal(cmd); keyboard != nil {
		ask = func() ([]byte, error) { return askUnseen(cmd, keyboard, "Passphrase for "+s.keyPath) }
	}
	if s.key, err = signingkey.Read(s.keyPath, ask); err != nil {
		// The path may be the key itself, from a script that expected --sign to take one.
		if strings.Contains(s.keyPath, "PRIVATE KEY") {
			return errors.New("--sign takes the path of a key, not its text")
		}
		return fmt.Errorf("read the signing key %s: %w", s.keyPath, err)
	}
	return nil
}

// saver returns what saves a record, with a signature if there is a key.
func (s *signingFlags) saver(cmd *cobra.Command) func(rec *record.Record, path string) error {
	return func(rec *record.Record, path string) error {
		if s.key != nil {
			return rec.SaveSigned(path, s.key)
		}
		defer warnOfStaleSignature(cmd, path, rec)
		return rec.Save(path)
	}
}

// deliver adds the signature to what output.deliver does.
func (s *signingFlags) deliver(cmd *cobra.Command, out output, rec *record.Record) error {
	path := out.recordPath
	if s.key == nil {
		defer warnOfStaleSignature(cmd, path, rec)
		return out.deliver(cmd, rec)
	}
	out.recordPath = ""
	if err := rec.SaveSigned(path, s.key); err != nil {
		// The result is still worth seeing, but its exit code would hide this error.
		_ = out.deliver(cmd, rec)
		warnOfStaleSignature(cmd, path, rec)
		return err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "signed with %s: %s\n", describeKey(s.key.PublicKey()), report.Plain(record.SignaturePath(path)))
	return out.deliver(cmd, rec)
}

// warnOfStaleSignature removes nothing: the signature still belongs to any copy of the earlier record.
func warnOfStaleSignature(cmd *cobra.Command, path string, rec *record.Record) {
	if path == "" {
		return
	}
	for _, file := range []string{record.SignaturePath(path), path} {
		if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
			return
		}
	}
	var encoded bytes.Buffer
	if saved, err := os.ReadFile(path); err == nil && rec.Encode(&encoded) == nil && bytes.Equal(saved, encoded.Bytes()) {
		fmt.Fprintf(cmd.ErrOrStderr(), "sandcheck: %s is an earlier record's signature, and the new record is unsigned; remove it, or use --sign\n",
			report.Plain(record.SignaturePath(path)))
	}
}

func describeKey(key ssh.PublicKey) string { return key.Type() + " " + ssh.FingerprintSHA256(key) }

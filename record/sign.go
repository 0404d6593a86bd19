package record

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sandcheck/sandcheck/internal/host/patherr"
)

// SignatureNamespace keeps a signature made for another purpose from passing for a record's.
const SignatureNamespace = "sandcheck"

// SignaturePath returns where the signature of the record at path is kept.
func SignaturePath(path string) string { return path + ".sig" }

// SaveSigned saves the record as Save does, and then an SSH signature of those bytes at
// SignaturePath(path). The record stays saved if signing fails.
func (r *Record) SaveSigned(path string, key ssh.Signer) error {
	data, err := r.saveBytes(path)
	if err != nil {
		return err
	}
	// The file is not read back: by now it could hold someone else's bytes.
	signature, err := sshsig.Sign(bytes.NewReader(data), key, sshsig.HashSHA512, SignatureNamespace)
	if err == nil {
		err = save(SignaturePath(path), sshsig.Armor(signature))
	}
	if err != nil {
		return fmt.Errorf("sign the record: %w; it is saved at %s, unsigned", patherr.Cause(err), path)
	}
	return nil
}

// signingKey returns the key that made a signature, if that is a record's signature of data.
func signingKey(data, armored []byte) (ssh.PublicKey, error) {
	armored, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), armored)
	if err != nil {
		return nil, fmt.Errorf("decode the signature's text: %w", err)
	}
	signature, err := sshsig.Unarmor(armored)
	if err != nil {
		return nil, fmt.Errorf("the signature is damaged, or is no SSH signature: %.200w", err)
	}
	if signature.Namespace != SignatureNamespace {
		return nil, fmt.Errorf("the signature was made for the namespace %.40q, not %q", signature.Namespace, SignatureNamespace)
	}
	key := signature.PublicKey
	if _, certified := key.(*ssh.Certificate); certified {
		return nil, errors.New("the signature was made with a certificate, which sandcheck does not support; check it with `ssh-keygen -Y verify`")
	}
	if key.Type() == "ssh-dss" {
		return nil, errors.New("the signature was made with a DSA key, which is too weak")
	}
	if sshsig.Verify(bytes.NewReader(data), signature, key, signature.HashAlgorithm, SignatureNamespace) != nil {
		return nil, errors.New("the signature is not of these bytes: the record was changed, if only in its line ends, or the signature is another's")
	}
	return key, nil
}

// Package signingkey reads the SSH key with which a user signs records.
package signingkey

import (
	"bytes"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sandcheck/sandcheck/internal/host/userfile"
)

const useTheAgent = "add it to the ssh-agent and give --sign its .pub file"

// Read returns the private key in a file, or the ssh-agent's key for a public one. askPassphrase is nil
// where there is no terminal.
func Read(path string, askPassphrase func() ([]byte, error)) (ssh.Signer, error) {
	data, err := userfile.Read(path, 1)
	if err != nil {
		return nil, err
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err != nil {
		return nil, err
	}
	if public, _, _, _, err := ssh.ParseAuthorizedKey(data); err == nil {
		if err := checkKeyType(public); err != nil {
			return nil, err
		}
		key := agentKey{public}
		return key, key.checkHeld()
	}
	key, err := ssh.ParsePrivateKey(data)
	if _, encrypted := errors.AsType[*ssh.PassphraseMissingError](err); encrypted {
		if askPassphrase == nil {
			return nil, errors.New("it is encrypted, and there is no terminal to ask for its passphrase; " + useTheAgent)
		}
		var passphrase []byte
		if passphrase, err = askPassphrase(); err != nil {
			return nil, fmt.Errorf("ask for its passphrase: %w", err)
		}
		if key, err = ssh.ParsePrivateKeyWithPassphrase(data, passphrase); len(passphrase) == 0 || errors.Is(err, x509.IncorrectPasswordError) {
			return nil, errors.New("the passphrase is wrong")
		}
	}
	if err != nil {
		return nil, fmt.Errorf("it is no ed25519, ECDSA or RSA key (%w); make one with ssh-keygen or, for a hardware key, %s", err, useTheAgent)
	}
	if err := checkKeyType(key.PublicKey()); err != nil {
		return nil, err
	}
	// Some keys parse and still cannot sign, such as a short RSA one.
	trial, err := key.Sign(rand.Reader, nil)
	if err == nil {
		err = key.PublicKey().Verify(nil, trial)
	}
	return key, err
}

func checkKeyType(key ssh.PublicKey) error {
	if _, certified := key.(*ssh.Certificate); certified {
		return errors.New("it is a certificate, which sandcheck does not support; name the key itself")
	}
	if key.Type() == "ssh-dss" {
		return errors.New("it is a DSA key, which is too weak; make another with `ssh-keygen -t ed25519`")
	}
	return nil
}

// agentKey connects for each request, so that no connection is open while the sandbox runs.
type agentKey struct{ public ssh.PublicKey }

func (k agentKey) PublicKey() ssh.PublicKey { return k.public }

func (k agentKey) Sign(random io.Reader, data []byte) (*ssh.Signature, error) {
	return k.SignWithAlgorithm(random, data, "")
}

func (k agentKey) SignWithAlgorithm(_ io.Reader, data []byte, algorithm string) (signature *ssh.Signature, err error) {
	var flags agent.SignatureFlags
	if algorithm == ssh.KeyAlgoRSASHA512 {
		flags = agent.SignatureFlagRsaSha512
	}
	err = withAgent(func(a agent.ExtendedAgent) error {
		if signature, err = a.SignWithFlags(k.public, data, flags); err != nil {
			return err
		}
		if algorithm != "" && signature.Format != algorithm {
			return fmt.Errorf("the ssh-agent cannot sign with %s", algorithm)
		}
		return k.public.Verify(data, signature)
	})
	return signature, err
}

func (k agentKey) checkHeld() error {
	return withAgent(func(a agent.ExtendedAgent) error {
		held, err := a.List()
		if err == nil && !slices.ContainsFunc(held, func(key *agent.Key) bool { return bytes.Equal(key.Blob, k.public.Marshal()) }) {
			return errors.New("it is a public key that the ssh-agent does not hold; add it with ssh-add, or name the private key")
		}
		return err
	})
}

// agentTimeout leaves time to confirm a request, or to touch a hardware key.
const agentTimeout = time.Minute

func withAgent(use func(agent.ExtendedAgent) error) error {
	socket := os.Getenv("SSH_AUTH_SOCK")
	if socket == "" {
		return errors.New("a public key signs through the ssh-agent, and SSH_AUTH_SOCK names none; start one, or name the private key")
	}
	connection, err := net.Dial("unix", socket)
	if err != nil {
		return fmt.Errorf("reach the ssh-agent: %w", err)
	}
	defer func() { _ = connection.Close() }()
	if err := connection.SetDeadline(time.Now().Add(agentTimeout)); err != nil {
		return err
	}
	return use(agent.NewClient(connection))
}

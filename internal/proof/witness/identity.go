package witness

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
)

// role gives each side a key of its own, so that neither can be played back to itself.
type role string

const (
	serverRole role = "sandcheck witness"
	clientRole role = "sandcheck run"
)

var (
	errWrongKey    = errors.New("it has another key; copy the witness's key file to this machine")
	errNotAWitness = errors.New("what answers there is not a witness; use the address of its --listen, not a decoy's")
)

func (k sharedKey) identity(r role) (ed25519.PrivateKey, error) {
	seed, err := hkdf.Key(sha256.New, k[:], nil, string(r), ed25519.SeedSize)
	if err != nil {
		return nil, fmt.Errorf("derive the key of %s: %w", r, err)
	}
	return ed25519.NewKeyFromSeed(seed), nil
}

// tlsConfig accepts only a peer that proves it has the other role's key. The certificates merely
// carry the keys, so no name, authority or clock plays a part.
func (k sharedKey) tlsConfig(self, peer role) (*tls.Config, error) {
	ownKey, err := k.identity(self)
	if err != nil {
		return nil, err
	}
	peerKey, err := k.identity(peer)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{Subject: pkix.Name{CommonName: string(self)}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, ownKey.Public(), ownKey)
	if err != nil {
		return nil, fmt.Errorf("make the certificate of %s: %w", self, err)
	}
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: ownKey}},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		InsecureSkipVerify:     true, // VerifyConnection pins the key instead.
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 {
				return errNotAWitness
			}
			shown := state.PeerCertificates[0]
			if key, ok := shown.PublicKey.(ed25519.PublicKey); ok && key.Equal(peerKey.Public()) {
				return nil
			}
			if shown.Subject.CommonName == string(peer) {
				return errWrongKey
			}
			return errNotAWitness
		},
	}, nil
}

// Package authority makes throwaway certificates, for servers that stand in for others. Its keys
// never leave memory.
package authority

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"time"
)

// Authority is a certificate authority that lasts a day.
type Authority struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// New makes an authority that nobody trusts yet.
func New() (*Authority, error) {
	return issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "sandcheck throwaway authority"}, IsCA: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
}

// PEM is the authority's certificate, as SSL_CERT_FILE takes it.
func (a *Authority) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.certificate.Raw})
}

// Server returns the settings of a server that goes by these names and addresses.
func (a *Authority) Server(hosts ...string) (*tls.Config, error) {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "sandcheck stand-in"}, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if address := net.ParseIP(host); address != nil {
			template.IPAddresses = append(template.IPAddresses, address)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	leaf, err := issue(template, a)
	if err != nil {
		return nil, err
	}
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{leaf.certificate.Raw}, PrivateKey: leaf.key}}}, nil
}

// issue gives a template a new key. Without a signer it signs itself.
func issue(template *x509.Certificate, signer *Authority) (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("make a key: %w", err)
	}
	if signer == nil {
		signer = &Authority{template, key}
	}
	template.NotBefore, template.NotAfter, template.BasicConstraintsValid = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour), true
	raw, err := x509.CreateCertificate(rand.Reader, template, signer.certificate, &key.PublicKey, signer.key)
	if err != nil {
		return nil, fmt.Errorf("make a certificate: %w", err)
	}
	certificate, err := x509.ParseCertificate(raw)
	return &Authority{certificate, key}, err
}

package testbed

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"testing"
	"time"
)

const (
	// Administrators is the group that may do everything.
	Administrators = "system:masters"
	// auditedGroup has every user that a test made.
	auditedGroup = "testers"
)

const kubeconfig = `apiVersion: v1
kind: Config
current-context: testbed
contexts: [{name: testbed, context: {cluster: testbed, user: testbed}}]
clusters: [{name: testbed, cluster: {server: "` + apiServer + `", certificate-authority-data: %s}}]
users: [{name: testbed, user: {%s}}]
`

// NewAccount makes an account on the node, whose ~/.kube/config is that of an administrator.
func (c *Cluster) NewAccount(t testing.TB, r Role) *Account {
	t.Helper()
	a := c.newAccount(t, r)
	c.SignIn(a, Administrators)
	return a
}

// SignIn makes an account's ~/.kube/config that of a new user in some groups, and returns the user's name.
func (c *Cluster) SignIn(a *Account, groups ...string) (user string) {
	a.t.Helper()
	user = fmt.Sprint(filepath.Base(a.Home), "-", serial.Add(1))
	certificate, err := c.issuer.issue(user, append([]string{auditedGroup}, groups...)...)
	a.check(err)
	a.WriteFile(".kube/config", c.issuer.kubeconfig(c.issuer.credentials(certificate)), 0o600)
	return user
}

// SignInWithToken makes an account's ~/.kube/config that of a service account.
func (c *Cluster) SignInWithToken(a *Account, token string) {
	a.t.Helper()
	a.WriteFile(".kube/config", c.issuer.kubeconfig("token: "+token), 0o600)
}

// makeCredentials makes one certificate for all of the cluster's own programs, as servers and as clients.
func (c *Cluster) makeCredentials() (err error) {
	if c.issuer, err = newIssuer(); err != nil {
		return err
	}
	certificate, err := c.issuer.issue("testbed", Administrators)
	if err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(certificate, c.issuer.keyPEM)
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.issuer.rootPEM)
	c.client = &http.Client{Timeout: time.Minute, Transport: &http.Transport{
		TLSClientConfig:   &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}},
		ForceAttemptHTTP2: true,
		DialContext: func(_ context.Context, network, address string) (net.Conn, error) {
			return inNetwork(&c.ownHost, func() (net.Conn, error) { return net.Dial(network, address) })
		},
	}}
	token := rand.Text()
	return errors.Join(
		c.write("ca.crt", string(c.issuer.rootPEM)),
		c.write("server.crt", string(certificate)),
		c.write("server.key", string(c.issuer.keyPEM)),
		c.write(".kube/config", c.issuer.kubeconfig(c.issuer.credentials(certificate))),
		c.write("token", token),
		c.write("tokens", token+",enforcer,1,"+Administrators+"\n"),
	)
}

// issuer signs the cluster's certificates, which are all for the same key.
type issuer struct {
	root            *x509.Certificate
	rootKey, key    *ecdsa.PrivateKey
	rootPEM, keyPEM []byte
}

func newIssuer() (*issuer, error) {
	rootKey, rootErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(rootErr, err); err != nil {
		return nil, err
	}
	root := &x509.Certificate{
		Subject: pkix.Name{CommonName: "testbed authority"}, NotAfter: time.Now().AddDate(0, 0, 7),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	rootDER, rootErr := x509.CreateCertificate(rand.Reader, root, root, rootKey.Public(), rootKey)
	keyDER, err := x509.MarshalECPrivateKey(key)
	return &issuer{root, rootKey, key, toPEM("CERTIFICATE", rootDER), toPEM("EC PRIVATE KEY", keyDER)}, errors.Join(rootErr, err)
}

func (a *issuer) issue(user string, groups ...string) ([]byte, error) {
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: user, Organization: groups}, NotAfter: a.root.NotAfter,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
		IPAddresses: []net.IP{net.ParseIP(HostAddr), net.ParseIP(APIServiceAddr)},
	}, a.root, a.key.Public(), a.rootKey)
	return toPEM("CERTIFICATE", der), err
}

func (a *issuer) credentials(certificate []byte) string {
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("client-certificate-data: %s, client-key-data: %s", encode(certificate), encode(a.keyPEM))
}

func (a *issuer) kubeconfig(credentials string) string {
	return fmt.Sprintf(kubeconfig, base64.StdEncoding.EncodeToString(a.rootPEM), credentials)
}

func toPEM(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

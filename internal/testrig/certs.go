package testrig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"
)

// A Cert is a certificate and its key, in memory and as PEM files.
type Cert struct {
	TLS               tls.Certificate
	CertFile, KeyFile string
}

// A CA is a certificate authority for one test. Its CertFile suits --cacert.
type CA struct {
	Cert
	Pool   *x509.CertPool
	Server Cert // for localhost, 127.0.0.1 and ::1
	Client Cert
}

// NewCA makes an authority with a server and a client certificate.
func NewCA(t testing.TB) *CA {
	t.Helper()
	ca := &CA{Pool: x509.NewCertPool()}
	ca.Cert = sign(t, &x509.Certificate{
		Subject: pkix.Name{CommonName: "knee test CA"},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
	ca.Pool.AddCert(ca.TLS.Leaf)
	ca.Server = ca.Issue(t, "localhost", "127.0.0.1", "::1")
	ca.Client = ca.Issue(t, "client")
	return ca
}

// Issue makes a certificate for these names and addresses, good for either side.
func (ca *CA) Issue(t testing.TB, hosts ...string) Cert {
	t.Helper()
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: hosts[0]},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return sign(t, template, &ca.TLS)
}

// ServerConfig presents the server certificate. Set ClientAuth to ask for a client's.
func (ca *CA) ServerConfig() *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{ca.Server.TLS}, ClientCAs: ca.Pool}
}

// ClientConfig trusts the authority and presents the client certificate.
func (ca *CA) ClientConfig() *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{ca.Client.TLS}, RootCAs: ca.Pool}
}

func sign(t testing.TB, template *x509.Certificate, issuer *tls.Certificate) Cert {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Check(t, err)
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	Check(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	Check(t, err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	Check(t, err)
	return Cert{pair, WriteFile(t, "cert.pem", string(certPEM)), WriteFile(t, "key.pem", string(keyPEM))}
}

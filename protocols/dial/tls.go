package dial

import (
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/knee/knee/engine/protocol/option"
)

// minRSABits is crypto/rsa's own minimum. go.mod turns that check off so that --insecure can accept weaker keys.
const minRSABits = 1024

// Trust returns a TLS configuration that only verifies servers: it has no server name or client certificate.
func (s *Settings) Trust(inputs option.Inputs) (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: s.Insecure, Renegotiation: tls.RenegotiateFreelyAsClient}
	if s.Insecure {
		config.MinVersion = tls.VersionTLS10
		for _, suite := range append(tls.CipherSuites(), tls.InsecureCipherSuites()...) {
			config.CipherSuites = append(config.CipherSuites, suite.ID)
		}
	}
	if s.CACert != "" {
		pem, err := s.CACert.Read(inputs)
		if err != nil {
			return nil, fmt.Errorf("--cacert: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--cacert: %s holds no certificate in PEM form (BEGIN CERTIFICATE)", s.CACert)
		}
	}
	return config, nil
}

func (s *Settings) tlsConfig(inputs option.Inputs) (*tls.Config, error) {
	config, err := s.Trust(inputs)
	if err != nil {
		return nil, err
	}
	config.ServerName = s.SNI
	if s.Cert == "" {
		if s.Key != "" {
			return nil, errors.New("--key needs its certificate: add --cert FILE")
		}
		return config, nil
	}
	cert, err := s.Cert.Read(inputs)
	if err != nil {
		return nil, fmt.Errorf("--cert: %w", err)
	}
	key := cert
	if s.Key != "" {
		if key, err = s.Key.Read(inputs); err != nil {
			return nil, fmt.Errorf("--key: %w", err)
		}
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("--cert and --key must be a PEM certificate and its unencrypted key: %w", err)
	}
	// With Certificates, crypto/tls would withhold one whose issuer the server does not list.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	return config, nil
}

// verifyLikeCurl replaces crypto/tls's certificate check with one that falls back to the
// common name if there are no subject alternative names.
func verifyLikeCurl(config *tls.Config) {
	if config.InsecureSkipVerify {
		return
	}
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if err := verify(state.PeerCertificates, config.RootCAs, config.ServerName); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
		}
		return nil
	}
}

func verify(sent []*x509.Certificate, roots *x509.CertPool, name string) error {
	leaf, options := sent[0], x509.VerifyOptions{Roots: roots, DNSName: name, Intermediates: x509.NewCertPool()}
	for _, cert := range sent[1:] {
		options.Intermediates.AddCert(cert)
	}
	byCommonName := len(leaf.DNSNames)+len(leaf.IPAddresses) == 0 && (strings.EqualFold(leaf.Subject.CommonName, name) ||
		(&x509.Certificate{DNSNames: []string{leaf.Subject.CommonName}}).VerifyHostname(name) == nil)
	if byCommonName {
		options.DNSName = ""
	}
	chains, err := leaf.Verify(options)
	if err != nil {
		return err
	}
	for _, cert := range chains[0] {
		if key, ok := cert.PublicKey.(*rsa.PublicKey); ok && key.N.BitLen() < minRSABits {
			return fmt.Errorf("an RSA key of %d bits is too weak", key.N.BitLen())
		}
		// crypto/x509 checks a CA's name constraints only against alternative names.
		if byCommonName && len(cert.PermittedDNSDomains)+len(cert.ExcludedDNSDomains)+len(cert.PermittedIPRanges)+len(cert.ExcludedIPRanges) > 0 {
			return errors.New("it has only a common name, and its authority is limited to certain names")
		}
	}
	return nil
}

// explainHandshake rewords a TLS alert with its likely fix. crypto/tls exposes alerts only as text.
func explainHandshake(err error, insecure bool) error {
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(err.Error(), part) })
	}
	switch {
	case has("protocol version") && insecure:
		return errors.New("the target speaks no version of TLS from 1.0 to 1.3")
	case has("protocol version"):
		return errors.New("the target speaks neither TLS 1.2 nor 1.3: --insecure allows 1.0 and 1.1")
	case has("handshake failure", "insufficient security") && insecure:
		return errors.New("the target refused the TLS handshake: it wants --cert or --sni, or a cipher that knee lacks, such as DHE or CCM")
	case has("handshake failure", "insufficient security"):
		return errors.New("the target refused the TLS handshake: it wants --cert or --sni, or an older cipher, which --insecure allows")
	case has("unrecognized name"):
		return errors.New("the target does not know the name that was asked for in TLS: give another with --sni")
	case has("no application protocol"):
		return errors.New("the target refused the application protocols (ALPN) that were offered: check the scheme and the HTTP version")
	case has("failed to parse certificate"):
		_, reason, _ := strings.Cut(err.Error(), "x509: ")
		return errors.New("the target's certificate cannot be read, even with --insecure: " + reason)
	}
	return err
}

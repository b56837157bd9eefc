package serve

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/knee/knee/engine/protocol/option"
)

const loopback = "127.0.0.1"

// Config says where and how the targets run. Start from DefaultConfig.
type Config struct {
	// Host is where the HTTP ports listen, and any other port that is not 0.
	Host string
	// A port of 0 is any free one.
	Port, LastPort             int
	GRPCPort, RedisPort        int
	DaprHTTPPort, DaprGRPCPort int

	// TLS, or a certificate, secures the HTTP ports and the gRPC port.
	TLS       bool
	Cert, Key option.File

	Workers              int
	ServiceTime, MaxWait time.Duration

	PoolThreads int
	PoolGrowth  time.Duration

	DaprToken string
}

// DefaultConfig has the defaults of the options, but free ports throughout.
func DefaultConfig() Config {
	var c Config
	if err := option.Apply(c.Options(), "port", "0"); err != nil {
		panic(err)
	}
	return c
}

// Options binds the flags of knee serve.
func (c *Config) Options() []option.Option {
	port := func(name, of string, field *int) option.Option {
		help := "port of " + of + " (default: a free one, on loopback)"
		return option.Option{Name: name, Arg: "PORT", Help: help, Set: option.Parsed(field, parsePort)}
	}
	return []option.Option{
		{Name: "host", Arg: "ADDRESS", Default: loopback, Help: "address to listen on; 0.0.0.0 lets other machines in", Set: option.Text(&c.Host)},
		{Name: "port", Arg: "PORT", Default: "8080", Help: "port for HTTP and WebSocket, a range such as 5084-5307, or 0 for a free one", Set: c.setPorts},
		port("grpc-port", "the gRPC target", &c.GRPCPort),
		port("redis-port", "the Redis stand-in", &c.RedisPort),
		port("dapr-http-port", "the Dapr stand-in's HTTP API", &c.DaprHTTPPort),
		port("dapr-grpc-port", "the Dapr stand-in's gRPC API", &c.DaprGRPCPort),
		{Name: "tls", Help: "use TLS for HTTP, WebSocket and gRPC, self-signed unless --cert is given", Set: option.Switch(&c.TLS)},
		{Name: "cert", Arg: "FILE", Help: "the server's certificate, as PEM; implies --tls", Set: option.Text(&c.Cert)},
		{Name: "key", Arg: "FILE", Help: "its key, if that is in another file", Set: option.Text(&c.Key)},
		{Name: "workers", Arg: "N", Default: "12", Help: "workers of /queue", Set: option.Count(&c.Workers, 1, 10_000)},
		{Name: "service-time", Arg: "TIME", Default: "6ms", Help: "mean time that one of them takes", Set: option.Duration(&c.ServiceTime)},
		{Name: "max-wait", Arg: "TIME", Default: "2s", Help: "longest wait in that queue; beyond it the answer is 503", Set: option.Duration(&c.MaxWait)},
		{Name: "pool-threads", Arg: "N", Default: "8", Help: "threads that /blocking starts at once", Set: option.Count(&c.PoolThreads, 1, maxPoolThreads)},
		{Name: "pool-growth", Arg: "TIME", Default: "500ms", Help: "time that it takes to add each further one", Set: option.Duration(&c.PoolGrowth)},
		{Name: "dapr-token", Arg: "TOKEN", Secret: true, Help: "the dapr-api-token that the Dapr stand-in asks for", Set: option.Text(&c.DaprToken)},
	}
}

func parsePort(text string) (int, error) {
	port, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a port: give 0 to 65535", text)
	}
	return int(port), nil
}

func (c *Config) setPorts(text string) error {
	if err := option.Range(&c.Port, &c.LastPort, parsePort)(strings.Replace(text, "-", "..", 1)); err != nil {
		return err
	}
	if c.Port == 0 && c.LastPort != 0 {
		return errors.New("a range cannot start at port 0: give one such as 5084-5307")
	}
	return nil
}

// Check refuses a configuration that cannot work on any machine.
func (c *Config) Check() error {
	if strings.TrimSpace(c.Host) == "" {
		return errors.New("--host is empty: give an address, or 0.0.0.0 for all")
	}
	_, err := c.tlsConfig()
	return err
}

// tlsConfig returns nil if TLS is off.
func (c *Config) tlsConfig() (*tls.Config, error) {
	if !c.TLS && c.Cert == "" && c.Key == "" {
		return nil, nil
	}
	certificate, err := c.certificate()
	if err != nil {
		return nil, err
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}}, nil
}

func (c *Config) certificate() (tls.Certificate, error) {
	switch {
	case c.Cert == "" && c.Key == "":
		return selfSigned()
	case c.Cert == "":
		return tls.Certificate{}, errors.New("--key needs its certificate: add --cert")
	}
	key := c.Key
	if key == "" {
		key = c.Cert
	}
	certificate, err := tls.LoadX509KeyPair(string(c.Cert), string(key))
	if err != nil {
		err = fmt.Errorf("--cert and --key must name a PEM certificate and its key: %w", err)
	}
	return certificate, err
}

func selfSigned() (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "knee serve"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.ParseIP(loopback), net.IPv6loopback},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

package tlsio

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/knee/knee/internal/testrig"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func dial(t *testing.T, address string, config *tls.Config) *Conn {
	raw, err := net.Dial("tcp", address)
	must(t, err)
	t.Cleanup(func() { raw.Close() })
	must(t, raw.SetDeadline(time.Now().Add(testrig.Patience)))
	config.ServerName = "localhost"
	conn, err := Client(t.Context(), raw, config)
	must(t, err)
	return conn
}

// A taken connection is driven as a shard would, in reads of random size.
type taken struct {
	*testing.T
	raw   net.Conn
	layer Layer
}

func take(t *testing.T, conn *Conn) taken {
	raw, layer := conn.Detach()
	return taken{t, raw, layer}
}

func (c taken) send(plain []byte) {
	sealed, err := c.layer.Seal(nil, plain)
	must(c.T, err)
	_, err = c.raw.Write(sealed)
	must(c.T, err)
}

func (c taken) receive(size int, tamper func([]byte)) ([]byte, error) {
	random := rand.New(rand.NewPCG(1, uint64(size)))
	plain, err := c.layer.Open(nil, nil)
	for err == nil && len(plain) < size {
		buffer := make([]byte, 1+random.IntN(1<<random.IntN(16)))
		n, readErr := c.raw.Read(buffer)
		must(c.T, readErr)
		tamper(buffer[:n])
		plain, err = c.layer.Open(plain, buffer[:n])
	}
	return plain, err
}

func untouched([]byte) {}

// echoed returns a connection to a crypto/tls server that echoes size bytes and closes.
func echoed(t *testing.T, version uint16, size int64) *Conn {
	ca := testrig.NewCA(t)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", ca.ServerConfig())
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = io.CopyN(conn, conn, size)
			conn.Close()
		}
	}()
	return dial(t, listener.Addr().String(), &tls.Config{RootCAs: ca.Pool, MaxVersion: version})
}

func TestALayerTakesOverAfterALogin(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		message := bytes.Repeat([]byte("\x00message\x00"), 7000)
		conn := echoed(t, version, int64(len("login+early")+len(message)))
		_, err := conn.Write([]byte("login+early"))
		must(t, err)
		_, err = io.ReadFull(conn, make([]byte, len("login+")))
		must(t, err)
		c := take(t, conn)
		c.send(message)
		if plain, err := c.receive(1<<20, untouched); !errors.Is(err, io.EOF) || string(plain) != "early"+string(message) {
			t.Errorf("version %x: %d bytes, %v", version, len(plain), err)
		}
	}
}

func TestADamagedRecordIsRefused(t *testing.T) {
	c := take(t, echoed(t, tls.VersionTLS13, 100))
	c.send(make([]byte, 100))
	seen := 0
	plain, err := c.receive(100, func(data []byte) {
		if at := 20 - seen; at >= 0 && at < len(data) {
			data[at] ^= 1
		}
		seen += len(data)
	})
	if err == nil || errors.Is(err, io.EOF) || len(plain) > 0 {
		t.Errorf("%d bytes, %v", len(plain), err)
	}
}

func TestOpenSSLsKeyUpdatesAndPaddingAreFollowed(t *testing.T) {
	for _, suite := range []string{"TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"} {
		ca, address := testrig.NewCA(t), testrig.Addr(testrig.Port(t))
		cmd := exec.Command(testrig.Need(t, "openssl", "openssl"), "s_server", "-accept", address,
			"-cert", ca.Server.CertFile, "-key", ca.Server.KeyFile, "-ciphersuites", suite, "-record_padding", "64")
		keyboard, err := cmd.StdinPipe()
		must(t, err)
		server := testrig.Start(t, cmd)
		server.WaitOutput("ACCEPT")
		c := take(t, dial(t, address, &tls.Config{RootCAs: ca.Pool}))
		if _, direct := c.layer.(*directLayer); direct != strings.Contains(suite, "AES") {
			t.Errorf("%s is served by %T", suite, c.layer)
		}
		c.send([]byte("before\n"))
		server.WaitOutput("before")
		_, _ = io.WriteString(keyboard, "K\n") // updates its key, and asks for ours
		c.awaitKeyUpdate()
		_, _ = io.WriteString(keyboard, "hello\n")
		if plain, err := c.receive(6, untouched); string(plain) != "hello\n" {
			t.Errorf("%s: %q, %v", suite, plain, err)
		}
		c.send([]byte("after\n"))
		server.WaitOutput("after")
	}
}

// awaitKeyUpdate reads until the layer owes the server an update of its own.
func (c taken) awaitKeyUpdate() {
	for buffer := make([]byte, 512); ; {
		switch layer := c.layer.(type) {
		case *directLayer:
			if layer.owesUpdate {
				return
			}
		case *libraryLayer:
			if layer.transport.out != nil {
				return
			}
		}
		n, err := c.raw.Read(buffer)
		must(c.T, err)
		_, err = c.layer.Open(nil, buffer[:n])
		must(c.T, err)
	}
}

// FuzzRecords seals its content, since a fuzzer would never find a valid tag.
func FuzzRecords(f *testing.F) {
	f.Add([]byte("hello"), uint8(typeData), []byte{typeData, 3, 3, 0, 1, 0}, uint8(0))
	f.Add([]byte{messageTicket, 0, 0, 1, 7, messageKeyUpdate, 0, 0, 1, 1}, uint8(typeHandshake), []byte{}, uint8(2))
	f.Fuzz(func(t *testing.T, content []byte, kind uint8, tail []byte, step uint8) {
		outcome := func(piece int) string {
			l := directLayer{in: keys{secret: make([]byte, 32)}, out: keys{secret: make([]byte, 32)}}
			must(t, errors.Join(l.in.derive(), l.out.derive()))
			var plain []byte
			var err error
			for received := range slices.Chunk(append(l.seal(nil, content, kind), tail...), piece) {
				if plain, err = l.Open(plain, received); err != nil {
					break
				}
			}
			return fmt.Sprintf("%q %v %t", plain, err, l.owesUpdate)
		}
		if whole, split := outcome(1<<30), outcome(int(step)+1); whole != split {
			t.Errorf("whole: %s\nsplit: %s", whole, split)
		}
	})
}

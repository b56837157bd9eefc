package tlsio

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sync"
)

const (
	maxPlain  = 1 << 14
	maxRecord = headerSize + maxPlain + 256
	// maxMessage bounds a handshake message, as crypto/tls does.
	maxMessage = 1 << 16

	typeChangeCipher, typeAlert     = 20, 21
	typeHandshake, typeData         = 22, 23
	messageTicket, messageKeyUpdate = 4, 24
	alertClose, alertUserCancelled  = 0, 90
)

var errBadRecord = errors.New("tls: the target sent a damaged or unexpected record")

// directLayer is the record layer of TLS 1.3 with AES-GCM, on the keys of a handshake
// that crypto/tls has made and verified. It decrypts straight out of the receive
// buffer, where crypto/tls would copy every byte twice and keep buffers of its own.
type directLayer struct {
	in, out    keys
	early      []byte
	partial    *[]byte // the start of a record
	message    []byte  // the start of a handshake message
	owesUpdate bool
}

var partials = sync.Pool{New: func() any { return new(make([]byte, 0, maxRecord)) }}

func newDirectLayer(c *Conn, early []byte) (*directLayer, bool) {
	if suite := c.ConnectionState().CipherSuite; suite != tls.TLS_AES_128_GCM_SHA256 && suite != tls.TLS_AES_256_GCM_SHA384 {
		return nil, false
	}
	l := &directLayer{
		in:    keys{secret: c.secrets.server, sequence: c.transport.read.begun},
		out:   keys{secret: c.secrets.client, sequence: c.transport.written.begun},
		early: early,
	}
	return l, l.in.derive() == nil && l.out.derive() == nil
}

// recordSize is that of the record that data begins, or of a header if that is incomplete.
func recordSize(data []byte) int {
	if len(data) < headerSize {
		return headerSize
	}
	return headerSize + int(binary.BigEndian.Uint16(data[3:]))
}

func (l *directLayer) Open(plain, received []byte) (_ []byte, err error) {
	if l.early != nil {
		plain, l.early = append(plain, l.early...), nil
	}
	for len(received) > 0 && err == nil {
		if size := recordSize(received); l.partial == nil && len(received) >= size {
			plain, err = l.open(plain, received[:size])
			received = received[size:]
			continue
		}
		if l.partial == nil {
			l.partial = partials.Get().(*[]byte)
		}
		n := min(recordSize(*l.partial)-len(*l.partial), len(received))
		*l.partial, received = append(*l.partial, received[:n]...), received[n:]
		if record := *l.partial; len(record) == recordSize(record) {
			plain, err = l.open(plain, record)
			*l.partial = record[:0]
			partials.Put(l.partial)
			l.partial = nil
		}
	}
	return plain, err
}

func (l *directLayer) open(plain, record []byte) ([]byte, error) {
	start := len(plain)
	opened, err := l.in.aead.Open(slices.Grow(plain, len(record)), l.in.nextNonce(), record[headerSize:], record[:headerSize])
	// The content is followed by its type, and then by any number of zeros.
	end := len(opened) - 1
	for end >= start && opened[end] == 0 {
		end--
	}
	if err != nil || end < start || len(record) > maxRecord {
		return plain, errBadRecord
	}
	switch content := opened[start:end]; {
	case opened[end] == typeData:
		return opened[:end], nil
	case opened[end] == typeHandshake:
		return plain, l.handshake(content)
	case opened[end] != typeAlert || len(content) != 2:
		return plain, errBadRecord
	case content[1] == alertClose:
		return plain, io.EOF
	case content[1] == alertUserCancelled:
		return plain, nil
	default:
		return plain, tls.AlertError(content[1])
	}
}

// handshake follows key updates, and passes over session tickets.
func (l *directLayer) handshake(content []byte) error {
	for l.message = append(l.message, content...); len(l.message) >= 4; {
		size := 4 + int(binary.BigEndian.Uint32(l.message)&0xffffff)
		switch kind := l.message[0]; {
		case size > maxMessage, kind != messageTicket && (kind != messageKeyUpdate || size != 5):
			return errBadRecord
		case len(l.message) < size:
			return nil
		case kind == messageKeyUpdate:
			l.owesUpdate = l.owesUpdate || l.message[4] == 1
			if err := l.in.update(); err != nil {
				return err
			}
		}
		l.message = l.message[size:]
	}
	if len(l.message) == 0 {
		l.message = nil
	}
	return nil
}

func (l *directLayer) Seal(sealed, plain []byte) ([]byte, error) {
	if l.owesUpdate {
		l.owesUpdate = false
		sealed = l.seal(sealed, []byte{messageKeyUpdate, 0, 0, 1, 0}, typeHandshake)
		if err := l.out.update(); err != nil {
			return nil, err
		}
	}
	for content := range slices.Chunk(plain, maxPlain) {
		sealed = l.seal(sealed, content, typeData)
	}
	return sealed, nil
}

// Pending is false because the answer to a key update may wait for the next data.
func (*directLayer) Pending() bool { return false }

func (*directLayer) Close() {}

func (l *directLayer) seal(sealed, content []byte, kind byte) []byte {
	size := len(content) + 1 + l.out.aead.Overhead()
	sealed = append(slices.Grow(sealed, headerSize+size), typeData, 3, 3, byte(size>>8), byte(size))
	start := len(sealed)
	sealed = append(append(sealed, content...), kind)
	return l.out.aead.Seal(sealed[:start], l.out.nextNonce(), sealed[start:], sealed[start-headerSize:start])
}

package tlsio

import (
	"errors"
	"iter"
	"slices"
)

// libraryLayer runs crypto/tls over memory, for any version and cipher.
//
// The library renegotiates inside Read, and cannot resume a handshake that has run
// out of bytes. Such a Read therefore runs as a coroutine, which waits for the next Open.
type libraryLayer struct {
	*Conn
	early []byte
	err   error

	resume func() (struct{}, bool) // nil outside a renegotiation
	stop   func()
	plain  []byte // what the coroutine has read
	held   []byte // plaintext held back until the renegotiation ends
}

func (l *libraryLayer) Open(plain, received []byte) ([]byte, error) {
	plain, l.early, l.transport.in = append(plain, l.early...), nil, received
	l.transport.read.pass(received)
	if l.resume == nil && l.transport.read.sawHandshake {
		l.resume, l.stop = iter.Pull(l.renegotiate)
	}
	if l.resume == nil {
		plain = l.read(plain)
		return plain, l.err
	}
	if _, waiting := l.resume(); !waiting {
		l.resume, l.stop, l.transport.read.sawHandshake = nil, nil, false
	}
	plain, l.plain = append(plain, l.plain...), nil
	return plain, l.err
}

// read appends the plaintext of every complete record received so far.
func (l *libraryLayer) read(plain []byte) []byte {
	for l.err == nil {
		plain = slices.Grow(plain, 1)
		n, err := l.Read(plain[len(plain):cap(plain)])
		if plain = plain[:len(plain)+n]; errors.Is(err, errWouldBlock) {
			break
		}
		l.err = err
	}
	return plain
}

func (l *libraryLayer) renegotiate(yield func(struct{}) bool) {
	l.transport.wait = func() bool { return yield(struct{}{}) }
	// A reply that precedes the handshake must not wait for its end.
	for buf := make([]byte, 4096); l.err == nil; {
		n, err := l.Read(buf)
		if l.plain = append(l.plain, buf[:n]...); errors.Is(err, errWouldBlock) {
			break
		}
		if l.err = err; err != nil && !l.ConnectionState().HandshakeComplete {
			l.err = errors.New("TLS renegotiation failed: " + err.Error())
		}
	}
	l.transport.wait = nil
}

func (l *libraryLayer) Seal(sealed, plain []byte) (_ []byte, err error) {
	// Records that crypto/tls wrote during a Read, such as a key update, go first.
	l.transport.out = append(sealed, l.transport.out...)
	switch {
	case l.resume != nil:
		l.held = append(l.held, plain...)
	case l.held != nil:
		plain, l.held = append(l.held, plain...), nil
		fallthrough
	case len(plain) > 0:
		_, err = l.Write(plain)
	}
	sealed, l.transport.out = l.transport.out, nil
	return sealed, err
}

func (l *libraryLayer) Pending() bool {
	return l.err == nil && (len(l.transport.out) > 0 || l.resume == nil && len(l.held) > 0)
}

func (l *libraryLayer) Close() {
	if l.stop != nil {
		l.stop()
	}
}

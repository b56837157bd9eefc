package tlsio

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/binary"
	"encoding/hex"
	"hash"
)

// secrets takes the traffic secrets of TLS 1.3 from the key log of crypto/tls.
type secrets struct{ client, server []byte }

func (s *secrets) Write(line []byte) (n int, err error) {
	switch fields := bytes.Fields(line); string(fields[0]) {
	case "CLIENT_TRAFFIC_SECRET_0":
		s.client, err = hex.AppendDecode(nil, fields[2])
	case "SERVER_TRAFFIC_SECRET_0":
		s.server, err = hex.AppendDecode(nil, fields[2])
	}
	return len(line), err
}

// keys protect one direction with AES-GCM, as in sections 5.3 and 7 of RFC 8446.
type keys struct {
	secret    []byte // its length tells the two cipher suites apart
	aead      cipher.AEAD
	iv, nonce [12]byte
	sequence  uint64
}

func (k *keys) expand(label string, size int) ([]byte, error) {
	newHash := func() hash.Hash { return sha256.New() }
	if len(k.secret) == sha512.Size384 {
		newHash = sha512.New384
	}
	label = "tls13 " + label
	return hkdf.Expand(newHash, k.secret, string([]byte{0, byte(size), byte(len(label))})+label+"\x00", size)
}

func (k *keys) derive() error {
	keySize := 16
	if len(k.secret) == sha512.Size384 {
		keySize = 32
	}
	iv, err := k.expand("iv", len(k.iv))
	if err != nil {
		return err
	}
	copy(k.iv[:], iv)
	key, err := k.expand("key", keySize)
	if err != nil {
		return err
	}
	block, err := aes.NewCipher(key)
	if err == nil {
		k.aead, err = cipher.NewGCM(block)
	}
	return err
}

func (k *keys) update() (err error) {
	if k.secret, err = k.expand("traffic upd", len(k.secret)); err != nil {
		return err
	}
	k.sequence = 0
	return k.derive()
}

func (k *keys) nextNonce() []byte {
	k.nonce = k.iv
	binary.BigEndian.PutUint64(k.nonce[4:], binary.BigEndian.Uint64(k.iv[4:])^k.sequence)
	k.sequence++
	return k.nonce[:]
}

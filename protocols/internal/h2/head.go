package h2

import (
	"fmt"
	"slices"

	"golang.org/x/net/http2/hpack"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/template"
)

// A Head is the headers of one kind of request, split into fixed and varying ones. Connections
// cache its encoding by pointer, so it must not change once in use.
type Head struct {
	fixed                  []hpack.HeaderField
	varyingPseudo, varying []field
}

type field struct {
	name  string
	value template.Template
}

// NewHead returns a head with its pseudo-headers.
func NewHead(method, scheme string, authority, path template.Template) *Head {
	h := &Head{fixed: []hpack.HeaderField{{Name: ":method", Value: method}, {Name: ":scheme", Value: scheme}}}
	h.Add(":authority", authority)
	h.Add(":path", path)
	h.varyingPseudo, h.varying = h.varying, nil
	return h
}

// Add takes a name in lower case.
func (h *Head) Add(name string, value template.Template) {
	if text, constant := value.Constant(); constant {
		h.fixed = append(h.fixed, hpack.HeaderField{Name: name, Value: text})
	} else {
		h.varying = append(h.varying, field{name, value})
	}
}

// Text returns a request's fields as the head of a transcript.
func (h *Head) Text(r *protocol.Request) []byte {
	pseudo, lines := map[string]string{}, ""
	add := func(name, value string) {
		if name[0] == ':' {
			pseudo[name] = value
		} else {
			lines += name + ": " + value + "\n"
		}
	}
	for _, f := range h.fixed {
		add(f.Name, f.Value)
	}
	for _, f := range slices.Concat(h.varyingPseudo, h.varying) {
		add(f.name, string(f.value.Append(nil, r)))
	}
	return fmt.Appendf(nil, "%s %s HTTP/2\nhost: %s\n%s", pseudo[":method"], pseudo[":path"], pseudo[":authority"], lines)
}

// Forbidden reports a connection-specific header, which HTTP/2 forbids.
func Forbidden(name string) bool {
	return slices.Contains([]string{"connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade"}, name)
}

// headerBlock encodes a request's headers. The result is valid until the next call.
func (c *conn) headerBlock(q *Request, r *protocol.Request) []byte {
	fixed := c.encoder.encode(q.Head)
	if len(q.Head.varyingPseudo)+len(q.Head.varying)+len(q.Extra) == 0 {
		return fixed
	}
	// HPACK table size updates must come first, and pseudo-headers before other fields.
	resizes := fixed
	for resizes[0]&0xe0 == 0x20 {
		_, resizes = readInteger(resizes, 5)
	}
	lead := len(fixed) - len(resizes)
	block := c.client.appendFields(append(c.client.block[:0], fixed[:lead]...), q.Head.varyingPseudo, r)
	block = c.client.appendFields(append(block, fixed[lead:]...), q.Head.varying, r)
	c.client.block = append(block, q.Extra...)
	return c.client.block
}

func (c *Client) appendFields(block []byte, fields []field, r *protocol.Request) []byte {
	for i := range fields {
		c.value = fields[i].value.Append(c.value[:0], r)
		block = AppendField(block, fields[i].name, c.value)
	}
	return block
}

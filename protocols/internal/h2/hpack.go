package h2

import (
	"bytes"
	"errors"
	"slices"

	"golang.org/x/net/http2/hpack"

	"github.com/knee/knee/protocols/internal/httphead"
)

const (
	headerTableSize = 4096 // the protocol's default, which knee does not raise
	entryOverhead   = 32
)

var errBadHPACK = errors.New("HTTP/2: the reply's headers cannot be decompressed")

type headerField struct{ name, value []byte }

// size is what the field counts for in a table or a header list.
func (f headerField) size() int { return len(f.name) + len(f.value) + entryOverhead }

// staticFields is HPACK's static table, read out of x/net's decoder.
var staticFields = func() (fields []headerField) {
	decoder := hpack.NewDecoder(0, func(f hpack.HeaderField) {
		fields = append(fields, headerField{[]byte(f.Name), []byte(f.Value)})
	})
	for index := byte(1); ; index++ {
		if _, err := decoder.Write([]byte{0x80 | index}); err != nil {
			return fields
		}
	}
}()

// A headerDecoder reads HPACK. Unlike the library's, it makes no string of each
// field, and so allocates nothing once its table has filled.
type headerDecoder struct {
	// The dynamic table, oldest first. Evicted entries stay at the front until compact.
	entries     []tableEntry
	text        []byte
	evicted     int
	size, limit int

	name, value huffmanCache
}

// A tableEntry is where a name and its value lie in the text.
type tableEntry struct{ name, value, end uint16 }

// next reads the first field of a block, which is valid until the next call. It
// returns a nil name for a change of the table's size.
func (d *headerDecoder) next(block []byte) (f headerField, rest []byte, err error) {
	switch first := block[0]; {
	case first&0x80 != 0:
		index, rest := readInteger(block, 7)
		f, err = d.at(index)
		return f, rest, err
	case first&0x40 != 0:
		if f, rest, err = d.readLiteral(block, 6); err == nil {
			f = d.insert(f)
		}
		return f, rest, err
	case first&0x20 != 0:
		limit, rest := readInteger(block, 5)
		if limit < 0 || limit > headerTableSize {
			return f, nil, errBadHPACK
		}
		d.limit = limit
		d.evict()
		return f, rest, nil
	}
	return d.readLiteral(block, 4)
}

func (d *headerDecoder) at(index int) (headerField, error) {
	switch i := len(d.entries) - (index - len(staticFields)); {
	case index <= 0 || i < d.evicted:
		return headerField{}, errBadHPACK
	case index <= len(staticFields):
		return staticFields[index-1], nil
	default:
		return d.field(i), nil
	}
}

func (d *headerDecoder) field(i int) headerField {
	e := d.entries[i]
	return headerField{d.text[e.name:e.value], d.text[e.value:e.end]}
}

func (d *headerDecoder) readLiteral(block []byte, prefix uint) (f headerField, rest []byte, err error) {
	index, rest := readInteger(block, prefix)
	if index == 0 {
		f.name, rest, err = d.name.readString(rest)
	} else {
		f, err = d.at(index)
	}
	if err == nil {
		f.value, rest, err = d.value.readString(rest)
	}
	return f, rest, err
}

func (d *headerDecoder) insert(f headerField) headerField {
	if f.size() > d.limit {
		d.evicted, d.size = len(d.entries), 0
		return f
	}
	start := len(d.text)
	d.text = append(append(d.text, f.name...), f.value...)
	d.entries = append(d.entries, tableEntry{uint16(start), uint16(start + len(f.name)), uint16(len(d.text))})
	d.size += f.size()
	d.evict()
	if len(d.text)+entryOverhead*len(d.entries) > 2*headerTableSize {
		d.compact()
	}
	return d.field(len(d.entries) - 1)
}

func (d *headerDecoder) evict() {
	for ; d.size > d.limit; d.evicted++ {
		d.size -= d.field(d.evicted).size()
	}
}

func (d *headerDecoder) compact() {
	shift := d.entries[d.evicted].name
	d.text, d.entries, d.evicted = slices.Delete(d.text, 0, int(shift)), slices.Delete(d.entries, 0, d.evicted), 0
	for i, e := range d.entries {
		d.entries[i] = tableEntry{e.name - shift, e.value - shift, e.end - shift}
	}
}

// A huffmanCache caches decoded strings. Servers such as nginx send the same literals in every
// reply, and Huffman decoding is most of a reply's cost.
type huffmanCache struct {
	byLength [32]struct {
		coded []byte
		plain bytes.Buffer
	}
}

func (c *huffmanCache) readString(block []byte) (text, rest []byte, err error) {
	length, rest := readInteger(block, 7)
	switch {
	case length < 0, length > len(rest):
		return nil, nil, errBadHPACK
	case length > httphead.MaxField:
		return nil, nil, httphead.ErrTooLong
	}
	text, rest = rest[:length], rest[length:]
	if block[0]&0x80 == 0 || length == 0 {
		return text, rest, nil
	}
	known := &c.byLength[min(length, len(c.byLength))-1]
	if !bytes.Equal(known.coded, text) {
		known.coded = known.coded[:0]
		known.plain.Reset()
		if _, err := hpack.HuffmanDecode(&known.plain, text); err != nil {
			return nil, nil, errBadHPACK
		}
		known.coded = append(known.coded, text...)
	}
	return known.plain.Bytes(), rest, nil
}

// readInteger reads an HPACK integer with a prefix of so many bits. It returns -1 for one that
// is truncated or too large.
func readInteger(block []byte, prefix uint) (n int, rest []byte) {
	if len(block) == 0 {
		return -1, nil
	}
	mask := 1<<prefix - 1
	if n = int(block[0]) & mask; n < mask {
		return n, block[1:]
	}
	for i, b := range block[1:min(len(block), 5)] {
		if n += int(b&0x7f) << (7 * i); b&0x80 == 0 {
			return n, block[i+2:]
		}
	}
	return -1, nil
}

func appendInteger(buf []byte, prefix uint, n int) []byte {
	mask := 1<<prefix - 1
	if n < mask {
		return append(buf, byte(n))
	}
	buf = append(buf, byte(mask))
	for n -= mask; n >= 0x80; n >>= 7 {
		buf = append(buf, byte(n)|0x80)
	}
	return append(buf, byte(n))
}

// AppendField appends a literal field without indexing, since a varying value would churn the dynamic table.
func AppendField(buf []byte, name string, value []byte) []byte {
	buf = append(appendInteger(append(buf, 0), 7, len(name)), name...)
	return append(appendInteger(buf, 7, len(value)), value...)
}

// A headerEncoder writes the fixed fields of requests. Once they are all in the
// table, their encoding stays the same until something else is added.
type headerEncoder struct {
	library *hpack.Encoder
	out     bytes.Buffer
	settled map[*Head][]byte
}

func newHeaderEncoder() *headerEncoder {
	e := &headerEncoder{settled: map[*Head][]byte{}}
	e.library = hpack.NewEncoder(&e.out)
	return e
}

func (e *headerEncoder) setTableSize(size uint32) {
	e.library.SetMaxDynamicTableSizeLimit(min(size, headerTableSize))
	clear(e.settled)
}

// encode encodes head's fixed fields. The result is valid until the next call.
func (e *headerEncoder) encode(head *Head) []byte {
	if block, ok := e.settled[head]; ok {
		return block
	}
	e.out.Reset()
	for _, f := range head.fixed {
		_ = e.library.WriteField(f) // a bytes.Buffer cannot fail
	}
	// More than one byte a field means that the table may have changed, which invalidates the
	// cache. The size limit is for redirects, each of which has a new head.
	if e.out.Len() > len(head.fixed) || len(e.settled) > 256 {
		clear(e.settled)
	} else {
		e.settled[head] = bytes.Clone(e.out.Bytes())
	}
	return e.out.Bytes()
}

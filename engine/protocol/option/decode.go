package option

import (
	"bytes"
	"fmt"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode turns the bytes of a user's file into text. They are UTF-8, unless a
// byte-order mark says otherwise. The error names the first line that is not.
func Decode(data []byte) (string, error) { return DecodeAs(data, encoding.Nop) }

// ReadText is Read for a file that knee interprets, and does not send as it is.
func (f File) ReadText(in Inputs) (string, error) {
	data, err := f.Read(in)
	if err != nil {
		return "", err
	}
	text, err := Decode(data)
	if err != nil {
		return "", fmt.Errorf("%s %w", f, err)
	}
	return text, nil
}

// ReadText is Read for text that knee interprets, and does not send as it is.
func (d Data) ReadText(in Inputs) (string, error) {
	if name, isFile := strings.CutPrefix(string(d), "@"); isFile && name != "" && name[0] != '@' {
		return File(name).ReadText(in)
	}
	text, err := d.Read(in)
	return string(text), err
}

// DecodeAs is [Decode] with the encoding of a file that has no byte-order mark.
func DecodeAs(data []byte, unmarked encoding.Encoding) (string, error) {
	text, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(unmarked.NewDecoder()), encoding.UTF8Validator), data)
	// Text has no NUL, but UTF-16 without a mark and binary files do.
	if text, _, binary := bytes.Cut(text, []byte{0}); binary || err != nil {
		return "", fmt.Errorf("line %d is not UTF-8 text: save the file as UTF-8", bytes.Count(text, []byte("\n"))+1)
	}
	return string(text), nil
}

package option

import (
	"bytes"
	"fmt"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode turns the bytes of a user's file into text. They are UTF-8, unless a
// byte-order mark says otherwise. The error names the first line that is not.
func Decode(data []byte) (string, error) { return DecodeAs(data, encoding.Nop) }

// DecodeAs is [Decode] with the encoding of a file that has no byte-order mark.
func DecodeAs(data []byte, unmarked encoding.Encoding) (string, error) {
	text, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(unmarked.NewDecoder()), encoding.UTF8Validator), data)
	// Text has no NUL, but UTF-16 without a mark and binary files do.
	if text, _, binary := bytes.Cut(text, []byte{0}); binary || err != nil {
		return "", fmt.Errorf("line %d is not UTF-8 text: save the file as UTF-8", bytes.Count(text, []byte("\n"))+1)
	}
	return string(text), nil
}

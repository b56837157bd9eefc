package dial

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
)

// Headers are the uses of -H, each a line as curl takes it or @FILE for several.
type Headers []option.Data

// A Header is one field of a request or a handshake.
type Header struct {
	Name, Value string
	// Omit marks "Name:", which asks that a default header be left out. An empty
	// value is written "Name;".
	Omit bool
}

// Bearer is the header for a token, which may have been pasted with its scheme.
func Bearer(token string) Header {
	return Header{Name: "Authorization", Value: "Bearer " + strings.TrimPrefix(strings.TrimSpace(token), "Bearer ")}
}

// Basic is the value of an Authorization header for USER:PASSWORD.
func Basic(login string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(login)) }

// Is compares the name in any letter case.
func (h Header) Is(name string) bool { return strings.EqualFold(h.Name, name) }

// Line returns the header as -H takes it.
func (h Header) Line() string {
	if h.Value == "" && !h.Omit {
		return h.Name + ";"
	}
	return h.Name + ": " + h.Value
}

// Secrets returns the texts of the value that no output may show.
func (h Header) Secrets() []string { return redact.HeaderSecrets(h.Name + ":" + h.Value) }

// Option binds -H.
func (h *Headers) Option() option.Option {
	return option.Option{
		Name: "header", Short: "H", Arg: "'NAME: VALUE'", Repeats: true,
		Help: "add a header, or those in @FILE", Set: option.List((*[]option.Data)(h)),
	}
}

// Read parses the headers. Its errors quote no value.
func (h Headers) Read(inputs option.Inputs) ([]Header, error) {
	var headers []Header
	for _, use := range h {
		text, err := use.ReadText(inputs)
		if err != nil {
			return nil, fmt.Errorf("--header: %w", err)
		}
		lines := []string{text}
		if strings.HasPrefix(string(use), "@") {
			lines = strings.Split(text, "\n")
		}
		for _, line := range lines {
			if line = strings.TrimSpace(line); line == "" {
				continue
			}
			header, err := parseHeader(line)
			if err != nil {
				return nil, fmt.Errorf("--header: %w", err)
			}
			headers = append(headers, header)
		}
	}
	return headers, nil
}

func parseHeader(line string) (Header, error) {
	name, value, hasColon := strings.Cut(line, ":")
	name, value = strings.TrimSpace(name), strings.TrimSpace(value)
	empty := false
	if !hasColon {
		name, empty = strings.CutSuffix(name, ";")
	}
	if !hasColon && !empty || !httpguts.ValidHeaderFieldName(name) {
		return Header{}, errors.New("write it as 'Name: value', with no space in the name")
	}
	if !httpguts.ValidHeaderFieldValue(value) {
		return Header{}, fmt.Errorf("the value of %s holds a line break or another control character", name)
	}
	return Header{Name: name, Value: value, Omit: hasColon && value == ""}, nil
}

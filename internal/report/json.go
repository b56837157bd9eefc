package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/tidwall/pretty"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/redact"
)

// WriteJSON writes the report.
func (r *Report) WriteJSON(w io.Writer) error { return writeJSON(w, r) }

func writeJSON(w io.Writer, document any) error {
	var compact bytes.Buffer
	encoder := json.NewEncoder(&compact)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(document); err != nil {
		return err
	}
	_, err := w.Write(pretty.PrettyOptions(compact.Bytes(), &pretty.Options{Width: 100, Indent: "  "}))
	return err
}

// Open reads a report that this or an earlier version of knee wrote.
func Open(path string) (*Report, error) {
	var r *Report
	data, err := option.System{}.ReadFile(path)
	if err == nil {
		r, err = parse(data)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", redact.Clean(path), withoutPath(err))
	}
	return r, nil
}

var errNotAReport = errors.New("it is not a knee report: give a file that --json wrote, or a saved run")

func parse(data []byte) (*Report, error) {
	text, err := option.Decode(data)
	if err != nil && bytes.HasPrefix(data, []byte("{")) {
		return nil, err
	} else if err != nil {
		return nil, errNotAReport
	}
	if data = bytes.TrimSpace([]byte(text)); len(data) == 0 {
		return nil, errors.New("it is empty")
	} else if data[0] != '{' {
		return nil, errNotAReport
	}
	var r Report
	// Decoding goes on past a field of the wrong type, so the format is known even then.
	err = json.Unmarshal(data, &r)
	if _, broken := errors.AsType[*json.SyntaxError](err); broken {
		return nil, fmt.Errorf("it is damaged or cut short (%s)", redact.Line(err.Error()))
	}
	if r.Format > Format {
		return nil, fmt.Errorf("it has format %d and this knee reads up to %d: upgrade knee", r.Format, Format)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && r.Format > 0 {
		return nil, fmt.Errorf("it is damaged (%s has the wrong type)", redact.Line(wrong.Field))
	}
	switch {
	case r.Format < 1:
		return nil, errNotAReport
	case err != nil:
		return nil, fmt.Errorf("it is damaged (%s)", redact.Line(err.Error()))
	case r.Targets == nil:
		return nil, errors.New("it is damaged (it has no targets)")
	}
	for _, c := range r.Cells {
		if slices.Contains(c.Runs, nil) {
			return nil, errors.New("it is damaged (a cell has an empty run)")
		}
	}
	r.migrate()
	return &r, nil
}

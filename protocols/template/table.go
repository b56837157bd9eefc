package template

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	utf16 "golang.org/x/text/encoding/unicode"

	"github.com/knee/knee/engine/redact"
)

const (
	maxColumns = 1000
	// topRows is how far down the header may be, and the sample that shows the separator.
	topRows = 20
)

// A table is a CSV file as people save them. Which row is its header is settled by
// the first column that is asked for, since a title can look like one.
type table struct {
	file      string
	text      string
	separator rune
	headers   []row // the rows that could be the header, likeliest first
	columns   map[columnAt]*cells
}

type row struct {
	line  int
	cells []string // without the empty ones at the end
	width int      // with them
}

type columnAt struct {
	index int
	spot  spot
}

func readTable(file string, data []byte) (*table, error) {
	t := &table{file: file, text: decode(data), columns: map[columnAt]*cells{}}
	if strings.Contains(t.text, "\x00") {
		return nil, fmt.Errorf("%s is not text: save the sheet as CSV", file)
	}
	if !strings.Contains(t.text, "\n") {
		t.text = strings.ReplaceAll(t.text, "\r", "\n")
	}
	top := t.chooseSeparator()
	if len(top) == 0 {
		for _, err := range t.rows() {
			return nil, err
		}
		return nil, fmt.Errorf("%s is empty: it needs a row of column names, and values beneath", file)
	}
	// A title has fewer cells than the header, unless there is only one column.
	widest := 0
	for _, r := range top {
		if n := r.filled(); n > widest || widest == 1 {
			t.headers, widest = append(t.headers, r), n
		}
	}
	usual := usualWidth(top)
	slices.SortStableFunc(t.headers, func(a, b row) int { return min(b.filled(), usual) - min(a.filled(), usual) })
	return t, nil
}

// decode reads UTF-8, UTF-16 and the Western code page of Windows.
func decode(data []byte) string {
	start := data[:min(len(data), 2)]
	switch {
	case bytes.Equal(start, []byte{0xff, 0xfe}), len(start) == 2 && start[1] == 0:
		data, _ = utf16.UTF16(utf16.LittleEndian, utf16.UseBOM).NewDecoder().Bytes(data)
	case bytes.Equal(start, []byte{0xfe, 0xff}), len(start) == 2 && start[0] == 0:
		data, _ = utf16.UTF16(utf16.BigEndian, utf16.UseBOM).NewDecoder().Bytes(data)
	case !utf8.Valid(data):
		data, _ = charmap.Windows1252.NewDecoder().Bytes(bytes.TrimPrefix(data, []byte("\ufeff")))
	}
	return strings.TrimLeft(string(data), "\ufeff")
}

// chooseSeparator takes the one that splits most of the top rows alike, and returns them.
func (t *table) chooseSeparator() []row {
	separators := ",;\t|"
	first, _, _ := strings.Cut(t.text, "\n")
	if named, ok := strings.CutPrefix(strings.Trim(first, "\"\r"), "sep="); ok && len(named) == 1 {
		separators, t.text = named, t.text[len(first):]
	}
	var best []row
	bestScore, bestSeparator := -1, ','
	for _, t.separator = range separators {
		var top []row
		for r, err := range t.rows() {
			if err != nil || len(top) == topRows {
				break
			}
			top = append(top, r)
		}
		score, usual := 0, usualWidth(top)
		for _, r := range top {
			if usual > 1 && r.width == usual {
				score++
			}
		}
		// In a single column, values may hold what the header does not: a separator.
		if t.separator != ',' && len(top) > 0 && score == len(top)-1 && top[0].width == 1 && !looksLikeNames(top[1:]) {
			score = 0
		}
		if score > bestScore {
			best, bestScore, bestSeparator = top, score, t.separator
		}
	}
	t.separator = bestSeparator
	return best
}

// looksLikeNames reports whether the first of the rows could be a header beneath a title.
func looksLikeNames(rows []row) bool {
	return len(rows) > 1 && !slices.ContainsFunc(rows[0].cells, func(cell string) bool {
		return cell != "" && !word.MatchString(fold(cell))
	})
}

func usualWidth(rows []row) (usual int) {
	counts := map[int]int{}
	for _, r := range rows {
		if counts[r.width]++; counts[r.width] >= counts[usual] {
			usual = r.width
		}
	}
	return usual
}

// rows yields the rows that are not blank, and ends after an error.
func (t *table) rows() iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		reader := csv.NewReader(strings.NewReader(t.text))
		reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = t.separator, -1, t.separator != '\t'
		for {
			record, err := reader.Read()
			if errors.Is(err, io.EOF) {
				return
			}
			if bad, ok := errors.AsType[*csv.ParseError](err); ok {
				err = t.errorAt(bad.StartLine, errors.New(`a quote is out of place: put the whole value in quotes, and write "" for one inside it`))
			}
			if err != nil {
				yield(row{}, err)
				return
			}
			line, _ := reader.FieldPos(0)
			if len(record) > maxColumns {
				yield(row{}, t.errorAt(line, fmt.Errorf("more than %d columns", maxColumns)))
				return
			}
			if r := newRow(line, record); !r.blank() && !yield(r, nil) {
				return
			}
		}
	}
}

func newRow(line int, record []string) row {
	r := row{line: line, width: len(record)}
	for i, cell := range record {
		if record[i] = strings.TrimSpace(cell); record[i] != "" {
			r.cells = record[:i+1]
		}
	}
	return r
}

// blank is also true of the fence around a table that was pasted from Markdown.
func (r row) blank() bool {
	return len(r.cells) == 0 || r.width == 1 && strings.HasPrefix(r.cells[0], "```")
}

func (r row) filled() (n int) {
	for _, cell := range r.cells {
		if cell != "" {
			n++
		}
	}
	return n
}

// find returns the indexes of the cells that spell name.
func (r row) find(name string) (indexes []int) {
	for i, cell := range r.cells {
		if cell != "" && fold(cell) == fold(name) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// fold makes "User ID", "user_id" and "userId" one name.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '_' || r == '-' || unicode.Is(unicode.Cf, r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

func (t *table) errorAt(line int, err error) error {
	return fmt.Errorf("%s line %d: %w", t.file, line, err)
}

// heads reports whether name is in the likeliest header.
func (t *table) heads(name string) bool { return len(t.headers[0].find(name)) > 0 }

// names lists the first columns for a message.
func (t *table) names() (names []string) {
	for _, cell := range t.headers[0].cells {
		if cell != "" && len(names) < 12 {
			names = append(names, redact.Cut(redact.Clean(cell), 24))
		}
	}
	return names
}

// column returns a column's values, escaped, or nil if there is no such column.
func (t *table) column(name string, at spot) (*cells, error) {
	i := slices.IndexFunc(t.headers, func(r row) bool { return len(r.find(name)) > 0 })
	if i < 0 {
		return nil, nil
	}
	t.headers = t.headers[i : i+1]
	header := t.headers[0]
	indexes := header.find(name)
	if len(indexes) > 1 {
		return nil, t.errorAt(header.line, fmt.Errorf("columns %d and %d have the same name: rename one", indexes[0]+1, indexes[1]+1))
	}
	key := columnAt{indexes[0], at}
	if t.columns[key] == nil {
		values, err := t.readColumn(header, key)
		if err != nil {
			return nil, err
		}
		t.columns[key] = values
	}
	return t.columns[key], nil
}

func (t *table) readColumn(header row, column columnAt) (*cells, error) {
	values := new(cells)
	for r, err := range t.rows() {
		switch {
		case err != nil:
			return nil, err
		case r.line <= header.line, slices.Equal(r.cells, header.cells):
			continue
		case len(r.cells) > header.width:
			return nil, t.errorAt(r.line, fmt.Errorf("%d values under %d names: put a value that holds %q in quotes", len(r.cells), header.width, t.separator))
		case r.width <= column.index:
			return nil, t.errorAt(r.line, fmt.Errorf("the row ends before column %d: complete or remove it", column.index+1))
		}
		if err := values.add(r.cells[:r.width][column.index], column.spot); err != nil {
			return nil, t.errorAt(r.line, err)
		}
	}
	if values.count() == 0 {
		return nil, t.errorAt(header.line, errors.New("there are no rows beneath the column names"))
	}
	return values, nil
}

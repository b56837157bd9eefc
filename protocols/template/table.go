package template

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"unicode"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/engine/redact"
)

const (
	maxColumns = 1000
	// topRows is how many rows are searched for the header, and sampled to detect the separator.
	topRows = 20
)

// A csvFile is a CSV file, perhaps with title rows above its header. Since a title can look like
// a header, the first column that is asked for decides which row it is.
type csvFile struct {
	file      string
	text      string
	separator rune
	headers   []row // the rows that could be the header, likeliest first
	columns   map[columnKey]*cells
}

type row struct {
	line  int
	cells []string // without the empty ones at the end
	width int      // with them
}

type columnKey struct {
	index    int
	escaping escaping
}

func readTable(file, text string) (*csvFile, error) {
	if text = strings.ReplaceAll(text, "\r\n", "\n"); !strings.Contains(text, "\n") {
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	t := &csvFile{file: file, text: withoutFence(strings.TrimLeft(text, "\ufeff")), columns: map[columnKey]*cells{}}
	top := t.chooseSeparator()
	if len(top) == 0 {
		for _, err := range t.rows() {
			return nil, err
		}
		return nil, fmt.Errorf("%s is empty: it needs a row of column names, and values beneath", file)
	}
	// A title has fewer cells than the header. Above a single column it has several
	// words, so that values are not taken for titles.
	widest, afterTitle := 0, false
	for _, r := range top {
		if n := r.filled(); n > widest || afterTitle {
			t.headers, widest = append(t.headers, r), n
			afterTitle = n == 1 && strings.Contains(r.cells[0], " ")
		}
	}
	usual := usualWidth(top)
	slices.SortStableFunc(t.headers, func(a, b row) int { return min(b.filled(), usual) - min(a.filled(), usual) })
	return t, nil
}

// withoutFence empties the first and last lines of a table that was pasted from Markdown.
func withoutFence(text string) string {
	first, _, _ := strings.Cut(text, "\n")
	if inner, closed := strings.CutSuffix(strings.TrimRight(text[len(first):], " \n"), "\n```"); closed && strings.HasPrefix(first, "```") {
		return inner
	}
	return text
}

// chooseSeparator picks the separator that gives the most top rows the same width, and returns those rows.
func (t *csvFile) chooseSeparator() []row {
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
		// If only the header lacks the separator, this is one column whose values contain it.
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
func (t *csvFile) rows() iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		reader := csv.NewReader(strings.NewReader(t.text))
		reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = t.separator, -1, t.separator != '\t'
		reader.LazyQuotes = true // for a quote within a value, as in 55" TV
		for {
			start := reader.InputOffset()
			record, err := reader.Read()
			if err != nil {
				if !errors.Is(err, io.EOF) {
					yield(row{}, fmt.Errorf("%s: %w", t.file, err))
				}
				return
			}
			line, _ := reader.FieldPos(0)
			if !t.quotesClose(t.text[start:reader.InputOffset()], record) {
				yield(row{}, t.errorAt(line, errors.New(`a quote is out of place: put the whole value in quotes, and write "" for one inside it`)))
				return
			}
			if len(record) > maxColumns {
				yield(row{}, t.errorAt(line, fmt.Errorf("more than %d columns", maxColumns)))
				return
			}
			if r := newRow(line, record); len(r.cells) > 0 && !yield(r, nil) {
				return
			}
		}
	}
}

// quotesClose reports whether each value that opens with a quote ends with one.
// With LazyQuotes, an unclosed quote would swallow the rows below.
func (t *csvFile) quotesClose(source string, record []string) bool {
	for _, value := range record {
		source = strings.TrimLeftFunc(source, func(r rune) bool { return r == '\n' || t.separator != '\t' && unicode.IsSpace(r) })
		if strings.HasPrefix(source, `"`) {
			value = `"` + strings.ReplaceAll(value, `"`, `""`) + `"`
		}
		rest, ok := strings.CutPrefix(source, value)
		if !ok {
			return false
		}
		source = strings.TrimPrefix(rest, string(t.separator))
	}
	return true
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

func (t *csvFile) errorAt(line int, err error) error {
	return fmt.Errorf("%s line %d: %w", t.file, line, err)
}

// heads reports whether name is in the likeliest header.
func (t *csvFile) heads(name string) bool { return len(t.headers[0].find(name)) > 0 }

// columnName is a name such as address2, which has a digit only at its end.
var columnName = lazyregexp.New(`^[\pL_ .-]+\d?$`)

// names lists the first columns for an error message, unless they look like data that may be secret.
func (t *csvFile) names() (names []string) {
	for _, cell := range t.headers[0].cells {
		if cell != "" && len(names) < 12 {
			names = append(names, redact.Cut(redact.Clean(cell), 24))
		}
		if redact.MayBeSecret(cell) && !columnName.MatchString(cell) || redact.Random(cell) || strings.Contains(cell, "@") {
			return []string{"what looks like values, which are not shown (give it a first row of names)"}
		}
	}
	return names
}

// column returns a column's values, escaped, or nil if there is no such column.
func (t *csvFile) column(name string, at escaping) (*cells, error) {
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
	key := columnKey{indexes[0], at}
	if t.columns[key] == nil {
		values, err := t.readColumn(header, key)
		if err != nil {
			return nil, err
		}
		t.columns[key] = values
	}
	return t.columns[key], nil
}

func (t *csvFile) readColumn(header row, column columnKey) (*cells, error) {
	values := new(cells)
	for r, err := range t.rows() {
		switch {
		case err != nil:
			return nil, err
		case r.line <= header.line:
			continue
		case slices.EqualFunc(r.cells, header.cells, func(cell, name string) bool { return strings.TrimPrefix(cell, "\ufeff") == name }):
			return nil, t.errorAt(r.line, errors.New("the row repeats the column names: remove it, or rename a column if it is data"))
		case len(r.cells) > header.width:
			return nil, t.errorAt(r.line, fmt.Errorf("%d values under %d names: put a value that holds %q in quotes", len(r.cells), header.width, t.separator))
		case r.width <= column.index:
			return nil, t.errorAt(r.line, fmt.Errorf("the row ends before column %d: complete or remove it", column.index+1))
		}
		if err := values.add(r.cells[:r.width][column.index], column.escaping); err != nil {
			return nil, t.errorAt(r.line, err)
		}
	}
	if values.count() == 0 {
		return nil, t.errorAt(header.line, errors.New("there are no rows beneath the column names"))
	}
	return values, nil
}

package input

import (
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// headRows is how far down the header may be.
const headRows = 50

// TableOptions say how to find a table in a file.
type TableOptions struct {
	// Expect names the columns that the caller knows. The header is the row
	// that has most of them, so a title above it is passed over. If there are
	// none, it is the first row.
	Expect []string
	// Sheet names a workbook's sheet. It is needed only if several have the columns.
	Sheet string
	// Exact keeps a cell of several lines as it is. Otherwise "\n" stands for
	// each line break in CSV, and a workbook's cell loses the space around it.
	Exact bool
}

// A Table is the rows of a CSV file or a workbook, under their header.
type Table struct {
	Columns []string // as written; empty for a column with no heading
	Line    int      // the header's
	IsCSV   bool     // and not a workbook
	Sheet   string   // the workbook's that it is on

	file  *File
	index map[string]int
	next  func() (cells, error)
}

// cells are one row, with the line on which it starts.
type cells struct {
	line   int
	values []string
}

// A Row is one row of a [Table].
type Row struct {
	Line int

	table  *Table
	values []string
}

// Table reads up to the header of an xlsx workbook, or of text separated by
// commas, semicolons or tabs.
func (f *File) Table(opts TableOptions) (*Table, error) {
	open, isCSV := f.openCSV, !f.IsWorkbook()
	if !isCSV {
		open = f.openWorkbook
	}
	header, next, err := open(opts)
	if err != nil {
		return nil, err
	}
	if header.filled() == 0 {
		return nil, f.Errorf(0, "empty: the first row should name the columns")
	}
	if len(opts.Expect) > 0 && header.matches(opts.Expect) == 0 {
		return nil, f.Errorf(header.line, "no header found: expected columns such as %.40q, but the first row has %.40q",
			opts.Expect[:min(len(opts.Expect), 6)], header.values[:min(len(header.values), 12)])
	}
	t := &Table{Columns: header.values, Line: header.line, IsCSV: isCSV, Sheet: f.sheet, file: f, index: map[string]int{}, next: next}
	for i, name := range t.Columns {
		t.Columns[i] = strings.TrimSpace(name)
		key := ColumnKey(name)
		if first, taken := t.index[key]; taken {
			return nil, f.Errorf(t.Line, "columns %d and %d are both named %.40q: rename or remove one", first+1, i+1, name)
		}
		if key != "" {
			t.index[key] = i
		}
	}
	return t, nil
}

// ColumnKey is the form in which columns' names are compared: " Category ID"
// and "category-id" are both "category_id".
func ColumnKey(name string) string {
	return strings.Join(strings.FieldsFunc(strings.ToLower(name), func(r rune) bool {
		return unicode.IsSpace(r) || r == '-' || unicode.Is(unicode.Cf, r)
	}), "_")
}

// Column returns the position of the named column, whatever its case and spacing.
func (t *Table) Column(name string) (int, bool) {
	i, ok := t.index[ColumnKey(name)]
	return i, ok
}

// Rows yields the rows that are neither blank nor a repeat of the header. An
// error ends the sequence.
func (t *Table) Rows() iter.Seq2[Row, error] {
	return until(func() (Row, error) {
		for {
			c, err := t.next()
			if err != nil {
				return Row{}, err
			}
			if c.filled() > 0 && !t.repeatsHeader(c) {
				return Row{c.line, t, c.values}, t.checkWidth(c)
			}
		}
	})
}

func (t *Table) repeatsHeader(c cells) bool {
	return len(t.index) > 1 && slices.EqualFunc(c.values, t.Columns, func(cell, name string) bool { return strings.TrimSpace(cell) == name })
}

// checkWidth refuses a row whose cells may have slipped into the wrong columns.
// Empty cells and headings at the end don't count.
func (t *Table) checkWidth(c cells) error {
	have, want := len(c.values), len(t.Columns)
	switch {
	case have > want && countFilled(c.values[want:]) > 0:
		return t.file.Errorf(c.line, "%d cells, but the header on line %d has %d: put quotes around a cell that contains the separator", have, t.Line, want)
	case have < want && countFilled(t.Columns[have:]) > 0:
		return t.file.Errorf(c.line, "only %d of the %d cells that the header on line %d has: add the missing ones, even if empty, or remove the line", have, want, t.Line)
	}
	return nil
}

// rounded matches a long number as a spreadsheet writes it once digits are lost.
var rounded = regexp.MustCompile(`^\d([.,]\d+)?[Ee]\+(1[1-9]|[2-9]\d)$`)

var formulaErrors = []string{"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!"}

// Text returns whatever is in a column.
func (r Row) Text(column int) string {
	if column >= len(r.values) {
		return ""
	}
	return r.values[column]
}

// Cell returns the text in a column. It refuses what a spreadsheet has put in
// place of the value: a long number rounded, or a formula's error.
func (r Row) Cell(column int) (string, error) {
	value := r.Text(column)
	switch {
	case strings.Contains(value, "+") && rounded.MatchString(value):
		return "", r.table.file.Errorf(r.Line, "column %q has %s, a long number that a spreadsheet has rounded: format the column as text and enter the numbers again", r.table.Columns[column], value)
	case slices.Contains(formulaErrors, value):
		return "", r.table.file.Errorf(r.Line, "column %q has the spreadsheet error %s: mend the formula, or empty the cell", r.table.Columns[column], value)
	}
	return value, nil
}

func (c cells) filled() int { return countFilled(c.values) }

func countFilled(values []string) (n int) {
	for _, v := range values {
		if strings.TrimSpace(v) != "" {
			n++
		}
	}
	return n
}

// matches counts the expected columns that the row names.
func (c cells) matches(expect []string) (n int) {
	keys := map[string]bool{}
	for _, v := range c.values {
		if len(v) < 1<<10 {
			keys[ColumnKey(v)] = true
		}
	}
	for _, name := range expect {
		if keys[ColumnKey(name)] {
			n++
		}
	}
	return n
}

// betterHeader reports whether c is more likely the header than best, which
// comes no later in the file.
func (c cells) betterHeader(best cells, expect []string) bool {
	matches, bestMatches := c.matches(expect), best.matches(expect)
	switch {
	case matches != bestMatches:
		return matches > bestMatches
	case best.filled() == 0, c.line == best.line: // the same line, split another way
		return c.filled() > best.filled()
	default: // a title may happen to be a column's name
		return matches > 0 && best.filled() == 1 && c.filled() > 1
	}
}

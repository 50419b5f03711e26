package batch

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/heed/heed/internal/input"
)

// A reading makes each row's data, in the form that [Batch.parse] reads, from
// the row of a table or else from a line or a record. One with no text is no row.
type reading struct {
	fromRow  func(input.Row) (input.Line, error)
	fromLine func(input.Line) (input.Line, error)
}

// lines yields each row's data.
func (b *Batch) lines(f *input.File) (iter.Seq2[input.Line, error], error) {
	r, err := b.open(f)
	switch {
	case err != nil:
		return nil, err
	case r.fromRow != nil:
		return convert(b.table.Rows(), r.fromRow), nil
	}
	return convert(f.Records(), r.fromLine), nil
}

func (b *Batch) open(f *input.File) (reading, error) {
	switch {
	case b.template != nil:
		return b.templateLines(f)
	case hasExtension(f, ".xlsx", ".xlsm", ".xls", ".ods"), hasExtension(f, ".csv", ".tsv") && !startsWithURL(f):
		return b.requestTable(f)
	default:
		return requestLines(f), nil
	}
}

func hasExtension(f *input.File, extensions ...string) bool {
	return slices.Contains(extensions, strings.ToLower(filepath.Ext(f.Name)))
}

// startsWithURL looks at the file as text, so it must not be a workbook.
func startsWithURL(f *input.File) bool {
	start, _ := f.Reader().Peek(256) // a read error comes back with the next read
	return hasScheme(strings.TrimLeft(string(start), "\" \t\r\n"))
}

// convert yields what from makes of each value. It skips those that become empty lines.
func convert[T any](values iter.Seq2[T, error], from func(T) (input.Line, error)) iter.Seq2[input.Line, error] {
	return func(yield func(input.Line, error) bool) {
		for value, err := range values {
			var line input.Line
			if err == nil {
				line, err = from(value)
			}
			if (err != nil || line.Text != nil) && !yield(line, err) {
				return
			}
		}
	}
}

// requestLines reads JSON rows and bare URLs, less comments and a heading.
func requestLines(f *input.File) reading {
	separators := " \t"
	if hasExtension(f, ".csv", ".tsv") {
		separators += ",;"
	}
	return reading{fromLine: func(line input.Line) (input.Line, error) {
		switch text := line.Text; {
		case text[0] == '{':
		case text[0] == '#', bytes.HasPrefix(text, []byte("// ")), bytes.EqualFold(text, []byte("url")):
			line.Text = nil
		case len(text) > 2 && text[0] == '"' && bytes.IndexByte(text[1:], '"') == len(text)-2: // as a spreadsheet saves a URL with a comma
			line.Text = text[1 : len(text)-1]
		case bytes.ContainsAny(text, separators) && (text[0] == '/' || hasScheme(string(text))):
			return line, f.Errorf(line.Number, `more than a URL, it seems: write a space inside one as %%20, or give a table a header row with a "url" column`)
		}
		return line, nil
	}}
}

// requestTable makes a JSON row for each row of a table whose columns are named like its fields.
func (b *Batch) requestTable(f *input.File) (reading, error) {
	table, err := f.Table(input.TableOptions{Expect: []string{"url", "id", "method"}, Sheet: b.opts.Sheet, Exact: true})
	if err != nil {
		return reading{}, fmt.Errorf("%w (%w)", err, errNoTemplate)
	}
	b.table = table
	if _, ok := table.Column("url"); !ok {
		return reading{}, f.Errorf(table.Line, "%w", errNoTemplate)
	}
	return reading{fromRow: func(cells input.Row) (input.Line, error) {
		if name := strayMethod(table, cells); name != "" {
			return input.Line{}, f.Errorf(cells.Line, `column %.40q seems to hold the method, but would be ignored: name it "method"`, name)
		}
		fields := map[string]any{}
		for _, name := range slices.Concat(rowFields[:], b.extra) {
			column, ok := table.Column(name)
			if !ok {
				continue
			}
			cell, err := cells.Cell(column)
			if name != "body" {
				cell = strings.TrimSpace(cell)
			}
			switch {
			case err != nil:
				return input.Line{}, err
			case strings.TrimSpace(cell) == "":
			case name == "headers", name == "json", name == "form", name == "cost":
				if fields[name] = json.RawMessage(cell); !json.Valid([]byte(cell)) {
					return input.Line{}, f.Errorf(cells.Line, "column %q must hold JSON", name)
				}
			default:
				fields[name] = cell
			}
		}
		if _, sendsFiles := table.Column("body_file"); sendsFiles && isEmptyPut(fields) {
			return input.Line{}, f.Errorf(cells.Line, `column "body_file" is empty, so this PUT would leave nothing at its URL: name a file, or remove the row`)
		}
		text, err := json.Marshal(fields)
		return input.Line{Number: cells.Line, Text: text}, err
	}}, nil
}

func isEmptyPut(fields map[string]any) bool {
	method, _ := fields["method"].(string)
	return strings.EqualFold(method, "PUT") && fields["body_file"] == nil && fields["body"] == nil && fields["json"] == nil && fields["form"] == nil
}

// strayMethod returns the column that names a write in a table with no "method"
// column, or "". To ignore it would turn the write into a read.
func strayMethod(table *input.Table, cells input.Row) string {
	if _, ok := table.Column("method"); ok {
		return ""
	}
	for column, name := range table.Columns {
		if cell, _ := cells.Cell(column); slices.Contains([]string{"POST", "PUT", "PATCH", "DELETE"}, cell) { // a bad cell is no method
			return name
		}
	}
	return ""
}

var errNoTemplate = errors.New(`a table needs a "url" column, or a template given with --url: see 'heed run --help'`)

// templateLines takes, from each row of a table or each JSON object, the cells that the template uses.
func (b *Batch) templateLines(f *input.File) (reading, error) {
	if f.IsJSON() {
		return reading{fromLine: func(record input.Line) (input.Line, error) {
			data, err := b.template.fromObject(record.Text)
			if err != nil {
				return record, f.Errorf(record.Number, "%w", err)
			}
			return input.Line{Number: record.Number, Text: data}, nil
		}}, nil
	}
	if slices.Contains(b.template.names, requestColumn) {
		return reading{}, errNoColumn
	}
	table, err := f.Table(input.TableOptions{Expect: b.template.required(), Sheet: b.opts.Sheet, Exact: true})
	if err != nil {
		return reading{}, err
	}
	b.table = table
	for _, name := range b.template.required() {
		if _, ok := table.Column(name); !ok {
			return reading{}, f.Errorf(table.Line, "no column is named %.40q: the header has %.40q (for a literal brace, write {{)", name, table.Columns[:min(len(table.Columns), 30)])
		}
	}
	return reading{fromRow: func(cells input.Row) (input.Line, error) {
		if isSum(cells, len(table.Columns)) {
			return input.Line{}, f.Errorf(cells.Line, "this looks like a row of totals: remove it or, if it is data, put another column first")
		}
		data, err := b.template.pack(func(name string) (string, bool, error) {
			column, ok := table.Column(name)
			if !ok {
				return "", false, nil
			}
			cell, err := cells.Cell(column)
			return cell, true, err
		})
		return input.Line{Number: cells.Line, Text: data}, err
	}}, nil
}

var (
	sumLabel  = regexp.MustCompile(`^(?i:(grand |sub)?totals?|sum|合计|总计|итого|всего)[:：]?$`)
	sumFigure = regexp.MustCompile(`^[-\d.,\s]*$`)
)

// isSum reports a row that has a label such as "Total" and then nothing but figures.
func isSum(cells input.Row, columns int) bool {
	for column := range columns {
		want := sumFigure
		if column == 0 {
			want = sumLabel
		}
		if cell, err := cells.Cell(column); err != nil || !want.MatchString(strings.TrimSpace(cell)) {
			return false
		}
	}
	return columns > 1
}

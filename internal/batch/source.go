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

	"github.com/tidwall/gjson"

	"github.com/heed/heed/internal/input"
)

// lines yields each row's data, in the form that [Batch.parse] reads.
func (b *Batch) lines(f *input.File) (iter.Seq2[input.Line, error], error) {
	switch {
	case b.opts.Template != nil:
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

// requestLines yields JSON rows and bare URLs, less comments and a heading.
func requestLines(f *input.File) iter.Seq2[input.Line, error] {
	separators := " \t"
	if hasExtension(f, ".csv", ".tsv") {
		separators += ",;"
	}
	return convert(f.Records(), func(line input.Line) (input.Line, error) {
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
	})
}

// requestTable yields a JSON row for each row of a table whose columns are named like its fields.
func (b *Batch) requestTable(f *input.File) (iter.Seq2[input.Line, error], error) {
	table, err := f.Table(input.TableOptions{Expect: []string{"url", "id", "method"}, Sheet: b.opts.Sheet, Exact: true})
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", err, errNoTemplate)
	}
	b.table = table
	if _, ok := table.Column("url"); !ok {
		return nil, f.Errorf(table.Line, "%w", errNoTemplate)
	}
	return convert(table.Rows(), func(cells input.Row) (input.Line, error) {
		if name := strayMethod(table, cells); name != "" {
			return input.Line{}, f.Errorf(cells.Line, `column %.40q seems to hold the method, but would be ignored: name it "method"`, name)
		}
		fields := map[string]any{}
		for _, name := range rowFields {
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
		text, err := json.Marshal(fields)
		return input.Line{Number: cells.Line, Text: text}, err
	}), nil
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

// templateLines yields, for each row of a table or each JSON object, the cells that the template uses.
func (b *Batch) templateLines(f *input.File) (iter.Seq2[input.Line, error], error) {
	b.template = b.opts.Template.bind(b.opts.Check)
	if f.IsJSON() {
		return convert(f.Records(), func(record input.Line) (input.Line, error) {
			data, err := b.template.fromObject(record.Text)
			if err != nil {
				return record, f.Errorf(record.Number, "%w", err)
			}
			return input.Line{Number: record.Number, Text: data}, nil
		}), nil
	}
	table, err := f.Table(input.TableOptions{Expect: b.template.required(), Sheet: b.opts.Sheet, Exact: true})
	if err != nil {
		return nil, err
	}
	b.table = table
	for _, name := range b.template.required() {
		if _, ok := table.Column(name); !ok {
			return nil, f.Errorf(table.Line, "no column is named %.40q: the header has %.40q (for a literal brace, write {{)", name, table.Columns[:min(len(table.Columns), 30)])
		}
	}
	return convert(table.Rows(), func(cells input.Row) (input.Line, error) {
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
	}), nil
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

// fromObject takes the cells from a JSON object's members.
func (t *boundTemplate) fromObject(record []byte) ([]byte, error) {
	if !isJSON(record) || record[0] != '{' {
		return nil, syntaxError(record)
	}
	members := map[string]gjson.Result{}
	for name, value := range gjson.ParseBytes(record).All() {
		key := input.ColumnKey(name.Str)
		if other, taken := members[key]; taken && other.Raw != value.Raw && (slices.Contains(t.names, key) || key == input.ColumnKey(t.id)) {
			return nil, fmt.Errorf("two fields are named %.40q, or differ only in case or spacing: rename or remove one", name.Str)
		}
		members[key] = value
	}
	return t.pack(func(name string) (string, bool, error) {
		value, ok := members[name]
		if !given(value) {
			return "", ok, nil
		}
		text, _ := scalar(value)
		return text, true, nil
	})
}

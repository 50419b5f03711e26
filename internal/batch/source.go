package batch

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/heed/heed/internal/input"
)

// A reading makes each row's data, in the form that [Batch.parse] reads, from
// the row of a table or else from a line or a record. One with no data is no row.
type reading struct {
	fromRow  func(input.Row) ([]byte, error)
	fromLine func([]byte) ([]byte, error)
}

// An InputRow is a row of a job's input, whole. Its slices last until the next is read.
type InputRow struct {
	Line  int
	Cells input.Row // of a table
	Text  []byte    // of any other file: a JSON object or a URL

	data  []byte
	fault error // why it has no data
}

// Source returns that of the item that the row makes, or zero if it is not fit to make one.
func (r *InputRow) Source() uint64 {
	if r.fault != nil {
		return 0
	}
	return sourceOf(r.data)
}

// eachRow visits the input's rows, the bad ones too.
func (b *Batch) eachRow(f *input.File, visit func(InputRow) error) error {
	from, err := b.open(f)
	if err != nil {
		return err
	}
	take := func(r InputRow) error {
		if r.fault == nil && r.data == nil {
			return nil
		} else if r.fault != nil && !errors.As(r.fault, new(*input.Error)) {
			r.fault = f.Errorf(r.Line, "%w", r.fault)
		}
		return visit(r)
	}
	if from.fromRow != nil {
		return input.Each(b.table.Rows(), func(cells input.Row) error {
			data, fault := from.fromRow(cells)
			return take(InputRow{Line: cells.Line, Cells: cells, data: data, fault: fault})
		})
	}
	return input.Each(f.Records(), func(line input.Line) error {
		data, fault := from.fromLine(line.Text)
		return take(InputRow{Line: line.Number, Text: line.Text, data: data, fault: fault})
	})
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

// requestLines reads JSON rows and bare URLs, less comments and a heading.
func requestLines(f *input.File) reading {
	separators := " \t"
	if hasExtension(f, ".csv", ".tsv") {
		separators += ",;"
	}
	return reading{fromLine: func(text []byte) ([]byte, error) {
		switch {
		case text[0] == '{':
		case text[0] == '#', bytes.HasPrefix(text, []byte("// ")), bytes.EqualFold(text, []byte("url")):
			return nil, nil
		case len(text) > 2 && text[0] == '"' && bytes.IndexByte(text[1:], '"') == len(text)-2: // as a spreadsheet saves a URL with a comma
			return text[1 : len(text)-1], nil
		case bytes.ContainsAny(text, separators) && (text[0] == '/' || hasScheme(string(text))):
			return nil, errors.New(`more than a URL, it seems: write a space inside one as %20, or give a table a header row with a "url" column`)
		}
		return text, nil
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
	return reading{fromRow: func(cells input.Row) ([]byte, error) {
		if name := strayMethod(table, cells); name != "" {
			return nil, fmt.Errorf(`column %.40q seems to hold the method, but would be ignored: name it "method"`, name)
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
				return nil, err
			case strings.TrimSpace(cell) == "":
			case name == "headers", name == "json", name == "form", name == "cost":
				if fields[name] = json.RawMessage(cell); !json.Valid([]byte(cell)) {
					return nil, fmt.Errorf("column %q must hold JSON", name)
				}
			default:
				fields[name] = cell
			}
		}
		if _, sendsFiles := table.Column("body_file"); sendsFiles && isEmptyPut(fields) {
			return nil, errors.New(`column "body_file" is empty, so this PUT would leave nothing at its URL: name a file, or remove the row`)
		}
		return json.Marshal(fields)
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
		return reading{fromLine: b.template.fromObject}, nil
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
	return reading{fromRow: func(cells input.Row) ([]byte, error) {
		if isSum(cells, len(table.Columns)) {
			return nil, errors.New("this looks like a row of totals: remove it or, if it is data, put another column first")
		}
		return b.template.pack(func(name string) (string, bool, error) {
			column, ok := table.Column(name)
			if !ok {
				return "", false, nil
			}
			cell, err := cells.Cell(column)
			return cell, true, err
		})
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

package export

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/heed/heed/internal/jsonpath"
	"github.com/heed/heed/internal/jsontext"
)

// A Format is a way to write a table.
type Format string

// The formats.
const (
	CSV   Format = "csv"
	JSONL Format = "jsonl"
	XLSX  Format = "xlsx"
)

const (
	byteOrderMark = "\ufeff"
	bufferSize    = 64 << 10
)

// ParseFormat reads a format's name or, if that is empty, goes by the name of the file to write.
func ParseFormat(name, output string) (Format, error) {
	if name == "" {
		byExtension := map[string]Format{".jsonl": JSONL, ".ndjson": JSONL, ".xlsx": XLSX}
		return cmp.Or(byExtension[strings.ToLower(filepath.Ext(output))], CSV), nil
	}
	if f := Format(strings.ToLower(name)); f == CSV || f == JSONL || f == XLSX {
		return f, nil
	}
	return "", errors.New("--format is csv, jsonl or xlsx")
}

// A writer takes a table's rows.
type writer interface {
	// write takes a row, with its line in the input if there is one.
	write(line int, cells []gjson.Result) error
	finish() error
	close()
}

func (f Format) open(w io.Writer, names []string) (writer, error) {
	var out writer
	switch f {
	case JSONL:
		return &jsonWriter{bufio.NewWriterSize(w, bufferSize), names}, nil
	case XLSX:
		out = newBookWriter(w, names)
	default:
		buffered := bufio.NewWriterSize(w, bufferSize)
		out = &csvWriter{raw: buffered, out: csv.NewWriter(buffered)}
	}
	header := make([]gjson.Result, len(names))
	for i, name := range names {
		header[i] = text(name)
	}
	return out, out.write(0, header)
}

func text(s string) gjson.Result { return gjson.Result{Type: gjson.String, Str: s} }

type csvWriter struct {
	raw   *bufio.Writer
	out   *csv.Writer // writes straight to raw
	texts []string
}

func (c *csvWriter) write(_ int, cells []gjson.Result) error {
	c.texts = c.texts[:0]
	for _, cell := range cells {
		if cell.Type == gjson.String { // a number, negative or not, is no formula
			cell.Str = asText(cell.Str)
		}
		c.texts = append(c.texts, jsonpath.Text(cell))
	}
	if len(cells) == 1 && c.texts[0] == "" { // readers skip an empty line
		_, err := c.raw.WriteString("\"\"\n")
		return err
	}
	return c.out.Write(c.texts)
}

func (c *csvWriter) finish() error { return c.raw.Flush() }
func (c *csvWriter) close()        {}

// asText puts an apostrophe before what a spreadsheet would take for a
// formula, and replaces the control characters that a terminal would act on.
func asText(text string) string {
	start := strings.TrimLeft(text, " ")
	if strings.IndexAny(start, "=+-@\t\r\n＝＋－＠") == 0 {
		text = "'" + text
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\t' && r != '\n' && r != '\r' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

type jsonWriter struct {
	out   *bufio.Writer
	names []string
}

func (j *jsonWriter) write(_ int, cells []gjson.Result) error {
	line := append(j.out.AvailableBuffer(), '{')
	for i, cell := range cells {
		if i > 0 {
			line = append(line, ',')
		}
		if line = append(jsontext.AppendString(line, j.names[i]), ':'); cell.Type == gjson.String {
			line = jsontext.AppendString(line, cell.Str)
		} else {
			line = append(line, cmp.Or(cell.Raw, "null")...)
		}
	}
	_, err := j.out.Write(append(line, '}', '\n'))
	return err
}

func (j *jsonWriter) finish() error { return j.out.Flush() }
func (j *jsonWriter) close()        {}

// writeWhole writes each record as it is, on a line of its own.
func (t *table) writeWhole(w io.Writer) error {
	out := bufio.NewWriterSize(w, bufferSize)
	return cmp.Or(t.eachRow(func(r row) error {
		_, _ = out.WriteString(r.record.Raw) // the writer keeps its first error
		return out.WriteByte('\n')
	}), out.Flush())
}

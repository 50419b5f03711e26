package export

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"unicode/utf16"

	"github.com/tidwall/gjson"
	"github.com/xuri/excelize/v2"
)

// ErrNoRoom reports a table that a workbook cannot hold.
var ErrNoRoom = errors.New("use --format csv or jsonl, which have no such limit")

// A bookWriter makes a new workbook, whose rows wait in a temporary file.
type bookWriter struct {
	w      io.Writer
	names  []string
	book   *excelize.File
	sheet  *excelize.StreamWriter
	rows   int
	values []any
}

func newBookWriter(w io.Writer, names []string) *bookWriter {
	book := excelize.NewFile()
	sheet, _ := book.NewStreamWriter(book.GetSheetName(0)) // a new workbook has that sheet
	return &bookWriter{w: w, names: names, book: book, sheet: sheet}
}

func (b *bookWriter) write(cells []gjson.Result) (err error) {
	if b.rows++; b.rows > excelize.TotalRows {
		return fmt.Errorf("a sheet holds at most %d rows: %w", excelize.TotalRows, ErrNoRoom)
	}
	if b.values, err = appendValues(b.values[:0], cells, b.names, b.rows); err != nil {
		return err
	}
	return b.sheet.SetRow(fmt.Sprint("A", b.rows), b.values)
}

func (b *bookWriter) finish() error { return cmp.Or(b.sheet.Flush(), b.book.Write(b.w)) }
func (b *bookWriter) close()        { _ = b.book.Close() }

// appendValues appends the cells as a workbook takes them. A string is never a formula there.
func appendValues(values []any, cells []gjson.Result, names []string, line int) ([]any, error) {
	for i, cell := range cells {
		written := cell.Raw
		if cell.Type == gjson.String {
			written = cell.Str
		}
		switch {
		case cell.Type == gjson.Null:
			values = append(values, nil)
		case cell.IsBool():
			values = append(values, cell.Bool())
		case cell.Type == gjson.Number && isExact(cell):
			values = append(values, cell.Num)
		case len(written) > excelize.TotalCellChars && len(utf16.Encode([]rune(written))) > excelize.TotalCellChars:
			return nil, fmt.Errorf("column %.40q of row %d is longer than the %d characters that a cell holds: %w", names[i], line, excelize.TotalCellChars, ErrNoRoom)
		default:
			values = append(values, written)
		}
	}
	return values, nil
}

// isExact reports whether a spreadsheet, which keeps fifteen digits, would keep all of a number's.
func isExact(number gjson.Result) bool {
	mantissa, _, _ := strings.Cut(strings.ToLower(number.Raw), "e")
	digits := strings.TrimLeft(strings.Replace(mantissa, ".", "", 1), "-0")
	size := math.Abs(number.Num)
	return digits == "" || len(digits) <= 15 && 1e-300 < size && size < 1e300
}

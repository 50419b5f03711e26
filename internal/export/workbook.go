package export

import (
	"archive/zip"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"unicode/utf16"

	"github.com/tidwall/gjson"
	"github.com/xuri/excelize/v2"

	"github.com/heed/heed/internal/jsonpath"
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
	// excelize would pack the whole file in memory, and then write it.
	book.SetZipWriter(func(io.Writer) excelize.ZipWriter { return zip.NewWriter(w) })
	sheet, _ := book.NewStreamWriter(book.GetSheetName(0)) // a new workbook has that sheet
	return &bookWriter{w: w, names: names, book: book, sheet: sheet}
}

func (b *bookWriter) write(_ int, cells []gjson.Result) (err error) {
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
		switch written := jsonpath.Text(cell); {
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

// A bookExtender adds columns to the input's own workbook, which keeps its formats, its formulas and its other sheets.
type bookExtender struct {
	w        io.Writer
	in       *Input
	names    []string // of the new columns
	book     *excelize.File
	width    int // of what the sheet had
	lastLine int
}

func extendBook(w io.Writer, in *Input, names []string) (_ writer, err error) {
	b := &bookExtender{w: w, in: in, names: names[len(in.columns):]}
	if b.book, err = excelize.OpenReader(in.file.bytes()); err != nil {
		return nil, err
	}
	if b.width, err = usedWidth(b.book, in.sheet); err == nil {
		err = b.writeHeader()
	}
	if err != nil {
		b.close()
		return nil, err
	}
	return b, nil
}

// usedWidth counts any notes and merged cells to the right of the table too.
func usedWidth(book *excelize.File, sheet string) (width int, _ error) {
	rows, err := book.Rows(sheet)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	for rows.Next() {
		cells, err := rows.Columns(excelize.Options{RawCellValue: true})
		if err != nil {
			return 0, err
		}
		width = max(width, len(cells))
	}
	merged, err := book.GetMergeCells(sheet, true)
	for _, cells := range merged {
		column, _, _ := excelize.CellNameToCoordinates(cells.GetEndAxis())
		width = max(width, column)
	}
	return width, err
}

func (b *bookExtender) cell(column, line int) string {
	name, _ := excelize.CoordinatesToCellName(column, line) // using "" is an error
	return name
}

// writeHeader gives the new headings the look of the last old one.
func (b *bookExtender) writeHeader() error {
	sheet, line := b.in.sheet, b.in.header
	style, err := b.book.GetCellStyle(sheet, b.cell(len(b.in.columns), line))
	first, last := b.cell(b.width+1, line), b.cell(b.width+len(b.names), line)
	return cmp.Or(err, b.book.SetSheetRow(sheet, first, &b.names), b.book.SetCellStyle(sheet, first, last, style))
}

func (b *bookExtender) write(line int, cells []gjson.Result) error {
	if line == b.lastLine {
		return fmt.Errorf("row %d has several pages, and the workbook has one row for it: add --records, or %w", line, ErrNoRoom)
	}
	b.lastLine = line
	values, err := appendValues(nil, cells[len(b.in.columns):], b.names, line)
	if err != nil {
		return err
	}
	return b.book.SetSheetRow(b.in.sheet, b.cell(b.width+1, line), &values)
}

func (b *bookExtender) finish() error { return b.book.Write(b.w) }
func (b *bookExtender) close()        { _ = b.book.Close() }

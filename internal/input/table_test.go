package input

import (
	"archive/zip"
	"bytes"
	"encoding/csv"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"

	"github.com/heed/heed/internal/testenv"
)

// showTable writes each row as LINE:CELL,CELL with the expected columns, and an error as it is.
func showTable(f *File, opts TableOptions) string {
	table, err := f.Table(opts)
	if err != nil {
		return err.Error()
	}
	var shown []string
	for row, err := range table.Rows() {
		if err != nil {
			return err.Error()
		}
		var values []string
		for _, name := range opts.Expect {
			if i, ok := table.Column(name); ok {
				value, err := row.Cell(i)
				if err != nil {
					return err.Error()
				}
				values = append(values, value)
			}
		}
		shown = append(shown, fmt.Sprintf("%d:%s", row.Line, strings.Join(values, ",")))
	}
	return strings.Join(shown, "|")
}

var people = TableOptions{Expect: []string{"id", "full_name"}}

func TestCSV(t *testing.T) {
	for name, c := range map[string]struct{ text, want string }{
		"clean":                {"id,full_name\n1,Ada\n", "2:1,Ada"},
		"semicolons":           {"id;full_name\n1;Lovelace, Ada", "2:1,Lovelace, Ada"},
		"tabs":                 {"id\tfull_name\n1\ta;b,c", "2:1,a;b,c"},
		"sep line":             {"sep=|\nid|full_name\n1|Ada", "3:1,Ada"},
		"title":                {"People, by team; 2026\n\nid,full_name\n1,Ada", "4:1,Ada"},
		"title like a column":  {"ID,\nid,age\n1,36", "3:1"},
		"title with a quote":   {"\"Best\" people\nid,full_name\n1,Ada", "3:1,Ada"},
		"header spelling":      {"\ufeff\" ID\", Full Name\u00a0\n 1 , \"Ada\" ", "2:1,Ada"},
		"wrapped heading":      {"id,\"full\nname\"\n1,Ada", "3:1,Ada"},
		"blank rows":           {"id,full_name\n,\n\n1,Ada\n , \n", "4:1,Ada"},
		"unnamed columns":      {",id,full_name,,\n0,1,Ada\n1,2,Bo,,,,", "2:1,Ada|3:2,Bo"},
		"repeated header":      {"id,full_name\n1,Ada\nid,full_name\n2,Bo", "2:1,Ada|4:2,Bo"},
		"lines in a cell":      {"id,full_name\r\n1,\"a\r\n\r\n\"\"b\"\"\"\r\n2,c", "2:1,a\n\n\"b\"|5:2,c"},
		"quote in a bare cell": {"id,full_name\n1,<a href=\"x\">", `2:1,<a href="x">`},
		"long id":              {"id\n1234567890123456789\n=\"007\"\n12e45", "2:1234567890123456789|3:007|4:12e45"},
		"commas in a cell":     {"id;full_name;x\n1;a;" + strings.Repeat(",", maxColumns), "2:1,a"},
		"rounded, but unused":  {"id,mass\n1,5.97E+24", "2:1"},

		"rounded id":       {"id\n1.23457E+18", `in: line 2: column "id" has 1.23457E+18, a long number that a spreadsheet has rounded...`},
		"rounded, comma":   {"id;x\n1,23E+11;y", `in: line 2: column "id" has 1,23E+11...`},
		"formula error":    {"id\n#REF!", `in: line 2: column "id" has the spreadsheet error #REF!...`},
		"too many cells":   {"id,full_name\n1,Lovelace, Ada", "in: line 2: 3 cells, but the header on line 1 has 2..."},
		"too few cells":    {"id,full_name\n1,Ada\nTotal: 1", "in: line 3: only 1 of the 2 cells..."},
		"duplicate column": {"\nid,full_name,ID\n1,a,2", `in: line 2: columns 1 and 3 are both named "ID"...`},
		"unclosed quote":   {"id,full_name\n1,\"Ada\n2,Bo\n", "in: line 2: a quote is never closed..."},
		"stray quote":      {"id,full_name\n1,\"Ada\n2,\"Bo\"\n", `in: line 2: "Bo\"" follows a closing quote...`},
		"no header":        {"1,Ada\n", `in: line 1: no header found: expected columns such as ["id" "full_name"], but the first row has ["1" "Ada"]`},
		"too wide":         {"id" + strings.Repeat(",x", maxColumns) + "\n1,2", "in: line 1: more than the limit of 16384 columns..."},
		"too wide, quoted": {`"id"` + strings.Repeat(`;"x"`, maxColumns), "in: line 1: more than the limit of 16384 columns..."},
		"empty":            {"\n\n", "in: empty..."},
	} {
		if got := showTable(open(t, strings.NewReader(c.text), ""), people); !matches(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

// FuzzCSV reads back what encoding/csv writes, and survives the same text raw.
func FuzzCSV(f *testing.F) {
	f.Add("a,\"b\"\n\nc", byte(0))
	f.Add("id;full_name\n\"1;2", byte(1))
	f.Fuzz(func(t *testing.T, cell string, sep byte) {
		showTable(open(t, strings.NewReader(cell), ""), people)
		cell = "<" + strings.NewReplacer("\r", "", "\x00", "", "\ufeff", "").Replace(strings.ToValidUTF8(cell, "?")) + ">"
		var text bytes.Buffer
		w := csv.NewWriter(&text)
		w.Comma = rune(",;\t"[sep%3])
		if err := w.WriteAll([][]string{people.Expect, {"1", cell}}); err != nil {
			t.Fatal(err)
		}
		if got, want := showTable(open(t, &text, ""), people), "2:1,"+cell; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func saved(t *testing.T, book *excelize.File) *File {
	t.Helper()
	packed, err := book.WriteToBuffer()
	testenv.Must(t, err)
	return open(t, packed, "")
}

// A number is stored in a workbook with just these characters.
type number string

func TestWorkbookCells(t *testing.T) {
	custom := func(code string) excelize.Style { return excelize.Style{CustomNumFmt: &code} }
	const refused = `in: line 2: column "id" has 1.23456789012345E+...`
	for _, c := range []struct {
		value any
		style excelize.Style
		want  string
	}{
		{" 标题 ", excelize.Style{}, "2:标题"},
		{number("1234567890123456789"), excelize.Style{}, "2:1234567890123456789"},
		{"1234567890123450", excelize.Style{}, "2:1234567890123450"},
		{number("1234567890123450"), excelize.Style{}, refused},
		{number("1.23456789012345E+18"), excelize.Style{NumFmt: 1}, refused},
		{number("8.613800138E+12"), excelize.Style{Font: &excelize.Font{Bold: true}}, "2:8613800138000"},
		{number("1.1000000000000001"), excelize.Style{}, "2:1.1"},
		{1234.567, custom(`[Red]#,##0.0 "days"`), "2:1234.567"},
		{501, custom("00000"), "2:00501"},
		{true, excelize.Style{}, "2:TRUE"},
		{46085, excelize.Style{NumFmt: 14}, "2:2026-03-04"},
		{46085, excelize.Style{NumFmt: 31}, "2:2026-03-04"},
		{46085.5, custom(`d/m/yy`), "2:2026-03-04 12:00:00"},
		{0.5, excelize.Style{NumFmt: 20}, "2:12:00"},
		{time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC), excelize.Style{NumFmt: 22}, "2:2030-01-02 03:04:05"},
		{"as typed", excelize.Style{NumFmt: 14}, "2:as typed"},
	} {
		book := excelize.NewFile()
		testenv.Must(t, book.SetCellValue("Sheet1", "A1", "id"))
		if n, ok := c.value.(number); ok {
			testenv.Must(t, book.SetCellDefault("Sheet1", "A2", string(n)))
		} else {
			testenv.Must(t, book.SetCellValue("Sheet1", "A2", c.value))
		}
		style, err := book.NewStyle(&c.style)
		testenv.Must(t, err)
		testenv.Must(t, book.SetCellStyle("Sheet1", "A2", "A2", style))
		if got := showTable(saved(t, book), people); !matches(got, c.want) {
			t.Errorf("%v: got %q, want %q", c.value, got, c.want)
		}
	}
}

func TestWorkbookSheets(t *testing.T) {
	book := excelize.NewFile()
	testenv.Must(t, book.SetCellValue("Sheet1", "A1", "Read me first"))
	addSheet := func(name string) {
		_, err := book.NewSheet(name)
		testenv.Must(t, err)
		testenv.Must(t, book.SetCellValue(name, "A1", "People"))
		testenv.Must(t, book.SetSheetRow(name, "B3", &[]any{"ID", "Full name"}))
		testenv.Must(t, book.SetSheetRow(name, "B4", &[]any{1, name, "a note"}))
		testenv.Must(t, book.SetSheetRow(name, "B70", &[]any{2}))
	}
	expect := func(sheet, want string) {
		t.Helper()
		f := saved(t, book)
		if f.IsJSON() {
			t.Error("a workbook is taken for JSON")
		}
		if got := showTable(f, TableOptions{Expect: people.Expect, Sheet: sheet}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	addSheet("May")
	expect("", "4:1,May|70:2,")
	addSheet("June")
	expect("", `in: the table could be on any of the sheets ["May" "June"]: choose one with --sheet`)
	expect("june", "4:1,June|70:2,")
	expect("July", `in: no sheet is named "July": give --sheet one of ["Sheet1" "May" "June"]`)
	testenv.Must(t, book.SetSheetVisible("May", false))
	expect("", "4:1,June|70:2,")
}

func TestUnreadableWorkbooks(t *testing.T) {
	archive := func(unpacked uint64) string {
		var packed strings.Builder
		w := zip.NewWriter(&packed)
		_, err := w.CreateRaw(&zip.FileHeader{Name: "content.xml", UncompressedSize64: unpacked})
		testenv.Must(t, err)
		testenv.Must(t, w.Close())
		return packed.String()
	}
	for text, want := range map[string]string{
		archive(maxUnpacked + 1): "in: larger than the limit for a workbook...",
		archive(0):               "in: cannot be read as an xlsx workbook...",
		zipMagic + "cut short":   "in: cannot be read as an xlsx workbook...",
		oleMagic + "old":         "in: an old .xls workbook...",
	} {
		if got := showTable(open(t, strings.NewReader(text), ""), people); !matches(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

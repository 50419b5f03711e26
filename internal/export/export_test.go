package export

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"

	"github.com/heed/heed/internal/testenv"
)

// A folder holds results, and the files of their bodies.
type folder struct {
	testing.TB
	path string
}

func newFolder(t testing.TB) folder { return folder{t, t.TempDir()} }

func (d folder) write(name, text string) string {
	path := filepath.Join(d.path, name)
	testenv.Must(d, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (d folder) export(lines string, opts Options, fields ...string) (string, Tally, error) {
	for _, text := range fields {
		field, err := ParseField(text)
		testenv.Must(d, err)
		opts.Fields = append(opts.Fields, field)
	}
	results, err := Open(d.write("r.jsonl", lines), nil, false)
	testenv.Must(d, err)
	defer results.Close()
	var text strings.Builder
	tally, err := Write(&text, results, opts)
	return text.String(), tally, err
}

func page(body string) string { return `{"id":"p","state":"done","body":` + body + "}\n" }

func TestFields(t *testing.T) {
	d := newFolder(t)
	d.write("b.json", "{\n \"total\": 77, \"list\": [1, 2]\n}")
	d.write("c.png", "\xff\x00")
	const results = `{"id":"a","state":"failed"}
{"id":"b","state":"done","body_file":"b.json"}
{"id":"c","state":"done","body_file":"c.png"}
{"id":"d","state":"done","headers":{"Etag":"x"},"body":{"total":1,"none":null}}`
	for field, want := range map[string]string{
		"body.total":          "a,failed,,,,\nb,done,,,,77\nc,done,,,,\nd,done,,,,1\n",
		"body":                `""list"":[1,2]}"` + "\nc,done,,,,c.png\n",
		"body.none":           "d,done,,,,\n",
		"final_url":           "d,done,,,,\n",
		"last=body.list.-1":   "error,last\na,failed,,,,\nb,done,,,,2\n",
		"body.list.#(==1)":    "b,done,,,,1\n",
		"status=headers.etag": "id,state,heed_status,attempts,error,status\n",
	} {
		if got, _, err := d.export(results, Options{}, field); err != nil || !strings.Contains(got, want) {
			t.Errorf("%s gave %q, %v", field, got, err)
		}
	}
	for _, c := range [][3]string{
		{results, "body.totl", `"body.total"`},
		{results, "total", `"body_file"`},
		{results, "body.list.x", `"body.list.0"`},
		{`{"state":"done","body_file":"gone.json"}`, "body.a", "cannot be read"},
		{`{"state":"done","body_file":"../b.json"}`, "body.a", "outside"},
		{`{"url":"https://a.test"}`, "body.a", "not a result"},
	} {
		if got, _, err := d.export(c[0], Options{}, c[1]); got != "" || err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s gave %q, %v", c[1], got, err)
		}
	}
}

func TestFormulasStayText(t *testing.T) {
	results := `{"id":"=1+1","state":"done","status":200,"attempts":1,"body":{"a":" @SUM(A1)","b":-5,"c":"-5+x\u001b[2J"}}
{"id":12345678901234567891,"state":"failed","attempts":4,"error":"no \"reply\"","body":"text"}`
	want := `id,state,status,attempts,error,body.a,body.b,body.c
'=1+1,done,200,1,,' @SUM(A1),-5,'-5+x` + "\ufffd" + `[2J
12345678901234567891,failed,,4,"no ""reply""",,,
`
	if got, _, err := newFolder(t).export(results, Options{}, "id", "body.a", "body.b", "body.c"); err != nil || got != want {
		t.Errorf("got %v\n%s", err, got)
	}
}

func TestRecords(t *testing.T) {
	d := newFolder(t)
	pages := page(`{"data":[{"id":12345678901234567891,"owner":null,"tags":["a"]},{"id":2,"owner":{"id":7,"at":{"x":1.50}}}]}`) +
		`{"id":"q","state":"failed","body":{"data":[{"id":9}]}}` + "\n" + page(`{}`)
	const last = "{\"meta\": {\"data\": [0]},\n \"data\": [\n {\"id\": 3, \"owner.id\": \"=x\"}\n]}"
	for name, body := range map[string]string{"streamed": last, "loaded": byteOrderMark + last} {
		d.write("b.json", body)
		results := pages + `{"id":"r","state":"done","body_file":"b.json","has_next_page":true}`
		for _, c := range []struct {
			format Format
			fields []string
			want   string
		}{
			{CSV, nil, "id,owner.id,owner.at.x,tags,record.owner.id\n12345678901234567891,,,\"[\"\"a\"\"]\",\n2,7,1.50,,\n3,,,,'=x\n"},
			{CSV, []string{"x=owner.at.x"}, "x\n\"\"\n1.50\n\"\"\n"},
			{JSONL, nil, `{"id":12345678901234567891,"owner":null,"tags":["a"]}` + "\n" + `{"id":2,"owner":{"id":7,"at":{"x":1.50}}}` + "\n" + `{"id":3,"owner.id":"=x"}` + "\n"},
			{JSONL, []string{"page=$.id", "tags"}, `{"page":"p","tags":["a"]}` + "\n" + `{"page":"p","tags":null}` + "\n" + `{"page":"r","tags":null}` + "\n"},
		} {
			got, tally, err := d.export(results, Options{Format: c.format, Records: "body.data"}, c.fields...)
			if err != nil || got != c.want || tally != (Tally{NotDone: 1, NoRecords: 1, CutShort: 1}) {
				t.Errorf("%s, %s %q: got %+v, %v\n%s", name, c.format, c.fields, tally, err, got)
			}
		}
	}
}

func TestRecordsOfOtherShapes(t *testing.T) {
	d := newFolder(t)
	d.write("cut.json", `{"data":[{"id":1}`)
	for _, c := range []struct{ results, path, want, err string }{
		{page(`[1,"a"]`), "body", "value\n1\na\n", ""},
		{"[\n" + page("[{\"a\": [\n1]}]") + "]", "body", "a\n[1]\n", ""},
		{page(`{"id":1}`), "body", "id\n1\n", ""},
		{page(`{"data":[]}`), "body.data", "value\n", ""},
		{page(`{"resultSizeEstimate":0}`), "body.messages", "value\n", ""},
		{page(`{"data":[1]}`), "body.dta", "", `"body.data"`},
		{page(`{"data":[1]}`), "data", "", `"body"`},
		{page(`"<html>"`), "body.data", "", "body has no fields"},
		{`{"state":"done","body_file":"cut.json"}`, "body.data", "", "not whole JSON"},
	} {
		if got, _, err := d.export(c.results, Options{Records: c.path}); got != c.want || (err == nil) != (c.err == "") || !strings.Contains(fmt.Sprint(err), c.err) {
			t.Errorf("%s of %s gave %q, %v", c.path, c.results, got, err)
		}
	}
}

func TestWorkbookKeepsTextAndDigits(t *testing.T) {
	d, opts := newFolder(t), Options{Format: XLSX, Records: "body"}
	got, _, err := d.export(page(`["=1+1","007",-1.5,1234567890123456789,1e999,true]`), opts)
	testenv.Must(t, err)
	book, err := excelize.OpenReader(strings.NewReader(got))
	testenv.Must(t, err)
	for i, want := range []string{"text value", "text =1+1", "text 007", "-1.5", "text 1234567890123456789", "text 1e999", "TRUE"} {
		cell := fmt.Sprint("A", i+1)
		value, _ := book.GetCellValue("Sheet1", cell)
		if kind, _ := book.GetCellType("Sheet1", cell); kind == excelize.CellTypeInlineString {
			value = "text " + value
		}
		if value != want {
			t.Errorf("%s is %q, want %q", cell, value, want)
		}
	}
	if _, _, err := d.export(page(`["`+strings.Repeat("x", 40_000)+`"]`), opts); !errors.Is(err, ErrNoRoom) {
		t.Errorf("a cell that would be cut short gave %v", err)
	}
}

func TestOnlyAnUnchangedExportIsReplaced(t *testing.T) {
	d := newFolder(t)
	path := filepath.Join(d.path, "out.jsonl")
	try := func(text string, failure error, wantOK bool, want string) {
		t.Helper()
		err := WriteFile(path, JSONL, func(w io.Writer) error { fmt.Fprint(w, text); return failure })
		if got, _ := os.ReadFile(path); (err == nil) != wantOK || !bytes.Equal(got, []byte(want)) {
			t.Errorf("writing %q gave %v, and left %q", text, err, got)
		}
	}
	try("one", nil, true, "one")
	try("two", nil, true, "two")
	try("half", io.ErrUnexpectedEOF, false, "two")
	d.write("out.jsonl", "two, with notes")
	try("three", nil, false, "two, with notes")
	if files, _ := os.ReadDir(d.path); len(files) != 2 {
		t.Errorf("left %v", files)
	}
}

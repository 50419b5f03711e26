package input

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/htmlindex"
)

func open(t testing.TB, r io.Reader, encoding string) *File {
	t.Helper()
	f, err := New("in", r, encoding)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := f.Close(); err != nil {
			t.Error(err)
		}
	})
	return f
}

func encode(t *testing.T, encoding, text string) string {
	t.Helper()
	enc, err := htmlindex.Get(encoding)
	if err != nil {
		t.Fatal(err)
	}
	encoded, err := enc.NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

// show writes each line as NUMBER:TEXT, and an error as it is.
func show(lines iter.Seq2[Line, error]) string {
	var shown []string
	for line, err := range lines {
		if err != nil {
			shown = append(shown, err.Error())
		} else {
			shown = append(shown, fmt.Sprintf("%d:%s", line.Number, line.Text))
		}
	}
	return strings.Join(shown, "|")
}

// matches compares whole texts, unless want ends in "...".
func matches(got, want string) bool {
	start, cut := strings.CutSuffix(want, "...")
	return got == want || cut && strings.HasPrefix(got, start)
}

func TestLines(t *testing.T) {
	const clean, want = "один\n\n标题\n", "1:один|3:标题"
	for name, c := range map[string]struct{ text, encoding, want string }{
		"clean":              {clean, "", want},
		"CRLF":               {"один\r\n\r\n标题\r\n", "", want},
		"CR":                 {"один\r\r标题\r", "", want},
		"no final newline":   {" один \n\t\n标题", "", want},
		"BOM, twice":         {"\ufeffодин\n\n\ufeff标题", "", want},
		"UTF-16LE":           {encode(t, "utf-16le", "\ufeff"+clean), "", want},
		"UTF-16BE":           {encode(t, "utf-16be", "\ufeff"+clean), "", want},
		"BOM beats the flag": {"\ufeff" + clean, "gbk", want},
		"GBK, named":         {encode(t, "gbk", clean), "GBK", want},
		"GBK":                {encode(t, "gbk", "a\n标题"), "", "1:a|in: line 2: the text is not UTF-8: save the file as UTF-8, or name its encoding, such as --encoding..."},
		"GBK, called UTF-8":  {encode(t, "gbk", "标题"), "utf-8", "in: line 1: the text is not UTF-8..."},
		"not GBK":            {"a\x81", "gbk", "in: line 1: the text is not valid gbk: check --encoding"},
		"UTF-16, no BOM":     {encode(t, "utf-16le", "ab"), "", "in: line 1: a NUL byte..."},
		"empty":              {"", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			for _, r := range []io.Reader{strings.NewReader(c.text), iotest.OneByteReader(strings.NewReader(c.text))} {
				if got := show(open(t, r, c.encoding).Lines()); !matches(got, c.want) {
					t.Errorf("got %q, want %q", got, c.want)
				}
			}
		})
	}
}

func TestUnknownEncoding(t *testing.T) {
	if _, err := New("in", strings.NewReader(""), "chinese-ish"); err == nil || !strings.Contains(err.Error(), "gbk") {
		t.Errorf("got %v, want some names to try", err)
	}
}

func TestReadErrorYieldsNoPartOfALine(t *testing.T) {
	r := io.MultiReader(strings.NewReader("whole\nhal"), iotest.ErrReader(io.ErrUnexpectedEOF))
	if got := show(open(t, r, "").Lines()); strings.Contains(got, "hal") || !strings.HasSuffix(got, "unexpected EOF") {
		t.Errorf("got %q", got)
	}
}

func TestRecords(t *testing.T) {
	for text, want := range map[string]string{
		"{\"a\":1}\n\n{broken\n":                  `1:{"a":1}|3:{broken`,
		`[{"a":"}\"{"},{"b":[{}]}]`:               `1:{"a":"}\"{"}|1:{"b":[{}]}`,
		"\ufeff\r\n[\r\n {\r\n},\r\n {}\r\n]\r\n": "3:{\r\n}|5:{}",
		"{\n \"a\": 1\n}\n{\n}\n":                 "1:{\n \"a\": 1\n}|4:{\n}",
		"[]":                                      "",
		"[{},\n{\"a\":\n1":                        "1:{}|in: line 2: this record never ends...",
		"[{},\n{}":                                "1:{}|2:{}|in: line 2: the array has no closing ]...",
		"[\n\"a\"]":                               `in: line 2: found '"' where a record should begin...`,
		"[\n{\"a\":\"\xff\"}]":                    "in: line 2: the text is not UTF-8...",
	} {
		f := open(t, iotest.OneByteReader(strings.NewReader(text)), "")
		if !f.IsJSON() {
			t.Errorf("%q is not taken for JSON", text)
		}
		if got := show(f.Records()); !matches(got, want) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

// endless repeats a text without end.
type endless string

func (e endless) Read(p []byte) (int, error) {
	return copy(p, bytes.Repeat([]byte(e), len(p)/len(e)+1)), nil
}

func TestRowLimit(t *testing.T) {
	big := `{"a":"` + strings.Repeat("x", 15<<20) + `"}`
	for _, text := range []string{big, "[" + big + "]"} {
		if got := show(open(t, strings.NewReader(text), "").Records()); got != "1:"+big {
			t.Errorf("a 15 MiB record came back as %.80q", got)
		}
	}
	after := func(start string, rest endless) *File {
		return open(t, io.MultiReader(strings.NewReader(start), rest), "")
	}
	lines := endless(strings.Repeat("x", 1000) + "\n")
	_, textErr := after("", lines).Text()
	for name, got := range map[string]string{
		"line":     show(after("\n", "x").Lines()),
		"record":   show(after("[\n{", lines).Records()),
		"cell":     showTable(after("id\n\"", lines), TableOptions{}),
		"document": fmt.Sprint(textErr),
	} {
		if !strings.Contains(got, "limit of 64 MiB") {
			t.Errorf("an endless %s: got %.80q", name, got)
		}
	}
}

func FuzzLines(f *testing.F) {
	f.Add("a\r\n\rb\n\n c")
	f.Add("\xff\xfea\x00\n\x00")
	f.Fuzz(func(t *testing.T, text string) {
		whole := show(open(t, strings.NewReader(text), "").Lines())
		if bytewise := show(open(t, iotest.OneByteReader(strings.NewReader(text)), "").Lines()); whole != bytewise {
			t.Errorf("read at once: %q; a byte at a time: %q", whole, bytewise)
		}
	})
}

func FuzzRecords(f *testing.F) {
	f.Add(`[{"a":"\\"},{"b":{"c":["}"]}}]`)
	f.Add("[\r\n{}\n,{\"a\"")
	f.Fuzz(func(t *testing.T, text string) {
		var got []string
		for record, err := range open(t, strings.NewReader(text), "").Records() {
			if err != nil {
				return
			}
			got = append(got, string(record.Text))
		}
		var want []json.RawMessage
		if strings.HasPrefix(text, "[") && json.Unmarshal([]byte(text), &want) == nil &&
			!slices.EqualFunc(got, want, func(g string, w json.RawMessage) bool { return g == string(w) }) {
			t.Errorf("got %q, but encoding/json finds %q", got, want)
		}
	})
}

func BenchmarkMillionRecords(b *testing.B) {
	const record = `{"id":"a123456","method":"POST","url":"https://api.example.com/users","json":{"name":"Ada"}}`
	for name, text := range map[string]string{
		"lines": strings.Repeat(record+"\n", 1e6),
		"array": "[" + strings.Repeat(record+",", 1e6-1) + record + "]",
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				for _, err := range open(b, strings.NewReader(text), "").Records() {
					if err != nil {
						b.Fatal(err)
					}
				}
			}
		})
	}
}

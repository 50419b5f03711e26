package batch

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/input"
)

func open(t testing.TB, name, text string) *input.File {
	t.Helper()
	f, err := input.New(name, strings.NewReader(text), "")
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func newBatch(opts Options) *Batch {
	opts.Transport = heed.NewTransport(nil)
	opts.Authorize = func(req *http.Request) (*http.Request, error) { return req, nil }
	return New(opts)
}

// requestsIn lists the first line of each request that a file makes.
func requestsIn(t *testing.T, opts Options, name, text string) (string, error) {
	t.Helper()
	var requests []string
	b, f := newBatch(opts), open(t, name, text)
	err := b.eachRow(f, func(in InputRow) error {
		if in.fault != nil {
			return in.fault
		}
		r, req, err := b.checkLine(f, in.Line, in.data)
		if err == nil {
			requests = append(requests, strings.TrimSpace(fmt.Sprint(req.Method, " ", req.URL, " ", r.name(), " ", r.body)))
		}
		return err
	})
	return strings.Join(requests, "|"), err
}

func TestListsAsPeopleSaveThem(t *testing.T) {
	const want = "GET https://a.test/1|GET https://a.test/2,3"
	for name, text := range map[string]string{
		"plain.txt":   "https://a.test/1\nhttps://a.test/2,3",
		"notes.txt":   "\ufeffURL\r\n# first\r\n https://a.test/1 \r\n\r\nhttps://a.test/2,3\r\n",
		"bare.csv":    "https://a.test/1\n\"https://a.test/2,3\"\n",
		"headed.csv":  "My links\n\nTitle; Url \none;https://a.test/1\ntwo;https://a.test/2,3\n",
		"mixed.jsonl": "{\"url\":\"https://a.test/1\"}\nhttps://a.test/2,3",
		"array.json":  "[\n {\n  \"url\": \"https://a.test/1\"\n },\n {\"url\": \"https://a.test/2,3\"}\n]",
	} {
		if got, err := requestsIn(t, Options{}, name, text); err != nil || got != want {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestWorkbooks(t *testing.T) {
	book := excelize.NewFile()
	err := errors.Join(book.SetSheetRow("Sheet1", "A1", &[]any{"ID", "URL"}), book.SetSheetRow("Sheet1", "A2", &[]any{7, "https://a.test/7"}))
	saved, saveErr := book.WriteToBuffer()
	template, templateErr := ParseTemplate(TemplateText{URL: "https://a.test/{id}"})
	if err := errors.Join(err, saveErr, templateErr); err != nil {
		t.Fatal(err)
	}
	for _, opts := range []Options{{}, {Template: template}} {
		if got, err := requestsIn(t, opts, "in.xlsx", saved.String()); err != nil || got != "GET https://a.test/7 7" {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func TestAmbiguousListsAreRefusedByLine(t *testing.T) {
	for name, text := range map[string]string{
		"titles.csv": "https://a.test/1\nhttps://a.test/2,Title",
		"two.txt":    "https://a.test/1\nhttps://a.test/2 https://a.test/3",
		"host.txt":   "https://a.test/1\na.test/2",
	} {
		if got, err := requestsIn(t, Options{}, name, text); err == nil || !strings.Contains(err.Error(), name+": line 2") {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestTemplateOverTablesAndObjects(t *testing.T) {
	const want = `PUT https://a.test/u/12345678901234567891 12345678901234567891 {"name":"Ада"}`
	for name, text := range map[string]string{
		"clean.csv":    "id,full_name\n12345678901234567891,Ада\n",
		"excel.csv":    "\ufeffPeople;\r\n;\r\n ID ;Full Name\r\n12345678901234567891; Ада \r\n;\r\n",
		"objects.json": `[{"ID":12345678901234567891,"full name":"Ада","other":[]}]`,
	} {
		template, err := ParseTemplate(TemplateText{Method: "put", URL: "https://a.test/u/{id}", JSON: `{"name":"{full_name}"}`})
		if err != nil {
			t.Fatal(err)
		}
		if got, err := requestsIn(t, Options{Template: template}, name, text); err != nil || got != want {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestARowOfTotalsIsNoRequest(t *testing.T) {
	template, err := ParseTemplate(TemplateText{URL: "https://a.test/{word}"})
	if err != nil {
		t.Fatal(err)
	}
	got, err := requestsIn(t, Options{Template: template}, "in.csv", "word,note,count\nsum,a noun,2\nTotal,,2\n")
	if got != "GET https://a.test/sum" || err == nil || !strings.Contains(err.Error(), "line 3: this looks like a row of totals") {
		t.Errorf("got %q, %v", got, err)
	}
}

// A resumed job pays this for every row before it can send.
func BenchmarkItems(b *testing.B) {
	for name, format := range map[string]string{
		"url":   "https://api.example.com/items/%d\n",
		"write": `{"id":"a%d","method":"POST","url":"https://api.example.com/items/%[1]d","headers":{"Authorization":"Bearer 0123456789abcdef"},"json":{"n":%[1]d,"name":"Ada"}}` + "\n",
	} {
		b.Run(name, func(b *testing.B) {
			var text strings.Builder
			for i := range b.N {
				fmt.Fprintf(&text, format, i)
			}
			b.ReportAllocs()
			b.ResetTimer()
			for _, err := range newBatch(Options{}).Items(open(b, "in.jsonl", text.String())) {
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

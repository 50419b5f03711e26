package source

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"

	"github.com/heed/heed/internal/push/site"
)

// A recorder is a Reader that keeps what it is told, as text.
type recorder struct {
	Reader
	pages, bad, missed, notes []string
}

// loopbackOnly keeps a mistake in a test off the network.
type loopbackOnly struct{}

func (loopbackOnly) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Hostname() != "127.0.0.1" {
		return nil, errors.New("not on loopback")
	}
	return http.DefaultTransport.RoundTrip(req)
}

func newRecorder(t testing.TB, address string) *recorder {
	s, err := site.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	r := &recorder{}
	r.Reader = Reader{
		Site: s, Transport: loopbackOnly{},
		Missed: func(err error) { r.missed = append(r.missed, err.Error()) },
		Note:   func(err error) { r.notes = append(r.notes, err.Error()) },
		Page: func(e Entry) error {
			switch {
			case e.Err != nil:
				r.bad = append(r.bad, fmt.Sprintf("%d: %v", e.Line, e.Err))
			case e.LastMod.IsZero():
				r.pages = append(r.pages, e.URL.Target)
			default:
				r.pages = append(r.pages, e.URL.Target+" "+e.LastMod.UTC().Format(time.DateOnly))
			}
			return nil
		},
	}
	return r
}

func readText(t testing.TB, text string) (*recorder, error) {
	r := newRecorder(t, "https://a.test")
	r.Stdin = strings.NewReader(text)
	return r, r.Read(t.Context(), "-")
}

func zipped(text string) string {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

func encoded(enc encoding.Encoding, text string) string {
	out, _ := enc.NewEncoder().String(text)
	return out
}

const (
	news    = "/%E6%96%B0%E9%97%BB"
	sitemap = `<?xml version="1.0" encoding="UTF-8"?><?xml-stylesheet type="text/xsl" href="/s.xsl"?>
<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9" xmlns:image="http://www.google.com/schemas/sitemap-image/1.1">
  <url><image:image><image:loc>https://a.test/1.png</image:loc></image:image>
    <loc> https://a.test/新闻 </loc><lastmod>2024-03-05</lastmod></url>
  <url><image:loc>https://a.test/2.png</image:loc><loc><![CDATA[https://a.test/b?x=1&y=2]]></loc></url>
</urlset>`
)

// formats all list the same two pages.
var formats = map[string]string{
	"sitemap":           sitemap,
	"gzip":              zipped(sitemap),
	"BOM, blank lines":  "\ufeff\r\n\r\n" + sitemap,
	"UTF-16":            encoded(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), strings.Replace(sitemap, "UTF-8", "UTF-16", 1)),
	"declared GBK":      encoded(simplifiedchinese.GBK, strings.Replace(sitemap, "UTF-8", "GBK", 1)),
	"resaved with BOM":  "\ufeff" + strings.Replace(sitemap, "UTF-8", "GBK", 1),
	"bare ampersand":    `<urlset><url><loc>https://a.test/新闻</loc><lastmod>2024-03-05 10:00:00</lastmod></url><url><loc>https://a.test/b?x=1&y=2</loc></url></urlset>`,
	"list":              "# pages\r\n\r\n https://a.test/新闻\t2024-03-05\r\n\"https://a.test/b?x=1&y=2\";;",
	"gzip list":         zipped("URL\nhttps://a.test/新闻,2024-03-05\nhttps://a.test/b?x=1&y=2\n"),
	"table under title": "Export;;\nTitle; URL ;LastMod\n\"a;b\";https://a.test/新闻;2024/3/5\nc;https://a.test/b?x=1&y=2;\n",
	"RSS": `<rss version="2.0" xmlns:atom="http://www.w3.org/2005/Atom"><channel><link>https://a.test/</link>
		<item><title>a&nbsp;b</title><atom:link href="https://a.test/no"/><link>/新闻</link><pubDate>Tue, 5 Mar 2024 10:00:00 GMT</pubDate></item>
		<item><guid>https://a.test/b?x=1&amp;y=2</guid></item>
		<item><guid isPermaLink="false">https://a.test/?p=3</guid></item></channel></rss>`,
	"RSS 1.0": `<rdf:RDF xmlns:rdf="r" xmlns="http://purl.org/rss/1.0/" xmlns:dc="d"><channel><link>https://a.test/</link></channel>
		<item><link>https://a.test/新闻</link><dc:date>2024-03-05T10:00Z</dc:date></item><item><link>https://a.test/b?x=1&amp;y=2</link></item></rdf:RDF>`,
	"Atom": `<feed xmlns="http://www.w3.org/2005/Atom"><link href="https://a.test/"/><updated>2025-01-01T00:00:00Z</updated>
		<entry><link rel="edit" href="https://a.test/edit"/><link href="https://a.test/新闻"/><updated>2024-03-05T10:00:00Z</updated>
		<published>2020-01-01T00:00:00Z</published><source><updated>2025-01-01T00:00:00Z</updated></source></entry>
		<entry><link rel="alternate" href="b?x=1&amp;y=2"/></entry></feed>`,
}

func TestFormatsAreToldByContent(t *testing.T) {
	want := []string{news + " 2024-03-05", "/b?x=1&y=2"}
	for name, text := range formats {
		r, err := readText(t, text)
		if err != nil || !slices.Equal(r.pages, want) || len(r.bad)+len(r.notes) > 0 {
			t.Errorf("%s: got %q, bad %q, notes %q, %v", name, r.pages, r.bad, r.notes, err)
		}
	}
}

func TestLists(t *testing.T) {
	for text, want := range map[string][]string{
		"":                           nil,
		"url\n":                      nil,
		`["https://a.test/a"]`:       {"/a"},
		"https://a.test/a,b;c":       {"/a,b;c"},
		"https://a.test/robots.txt":  {"/robots.txt"},
		"My pages\nhttps://a.test/a": {"/a"},
		"https://a.test/notes.txt\nhttps://a.test/a\nhttps://a.test/b.xml": {"/notes.txt", "/a", "/b.xml"},
	} {
		if r, err := readText(t, text); err != nil || !slices.Equal(r.pages, want) || len(r.bad)+len(r.missed) > 0 {
			t.Errorf("%q: got %q, bad %q, missed %q, %v", text, r.pages, r.bad, r.missed, err)
		}
	}
}

func TestBadLinesAreNamedAndTheRestRead(t *testing.T) {
	r, err := readText(t, "a.test/1\n\nhttps://a.test/2\nhttps://a.test/3 https://a.test/4\njunk\n")
	if err != nil || !slices.Equal(r.pages, []string{"/2"}) || len(r.bad) != 3 {
		t.Fatalf("got %q, bad %q, %v", r.pages, r.bad, err)
	}
	for i, want := range []string{"1: not a full URL", "4: more than a URL", "5: not a full URL"} {
		if !strings.HasPrefix(r.bad[i], want) {
			t.Errorf("got %q, want %q", r.bad[i], want)
		}
	}
}

func TestAnAmbiguousDateIsNotGuessed(t *testing.T) {
	r, err := readText(t, "url,lastmod\nhttps://a.test/a,01/02/2024\n")
	if err != nil || !slices.Equal(r.pages, []string{"/a"}) || len(r.notes) != 1 || !strings.Contains(r.notes[0], `line 2: the date "01/02/2024"`) {
		t.Errorf("got %q, notes %q, %v", r.pages, r.notes, err)
	}
}

func TestUnreadableFilesNameTheCause(t *testing.T) {
	whole := zipped("https://a.test/a\nhttps://a.test/b\n")
	for _, c := range []struct{ text, want string }{
		{"<!doctype html><html><body>Sign in", "begins with <html>"},
		{"hello\nworld\n", "not a sitemap"},
		{sitemap[:len(sitemap)-40], "line 5: the XML is damaged or cut short"},
		{whole[:len(whole)-6], "cut short"},
		{encoded(simplifiedchinese.GBK, sitemap), "--encoding"},
		{encoded(simplifiedchinese.GBK, "https://a.test/新闻"), "--encoding"},
		{"<urlset>" + strings.Repeat("<a>", 100), "nested"},
		{zipped("<urlset><url><loc>" + strings.Repeat("a", 16<<20+bufferSlack)), "limit of 16 MiB"},
	} {
		if _, err := readText(t, c.text); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.30q: got %v, want %q", c.text, err, c.want)
		}
	}
}

const bufferSlack = 64 << 10

func TestTheUnpackedSizeIsCapped(t *testing.T) {
	member := zipped(strings.Repeat(strings.Repeat("#", 1023)+"\n", 1024))
	if _, err := readText(t, strings.Repeat(member, maxSize>>20+1)); !errors.Is(err, errTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestEveryFormOfLastmod(t *testing.T) {
	for text, want := range map[string]string{
		"2024":                            "2024-01-01T00:00:00Z",
		"2024-03":                         "2024-03-01T00:00:00Z",
		"2024-03-05":                      "2024-03-05T00:00:00Z",
		"2024-03-05T10:20+08:00":          "2024-03-05T02:20:00Z",
		"2024-03-05T10:20:30Z":            "2024-03-05T10:20:30Z",
		"2024-03-05T10:20:30.45-01:00":    "2024-03-05T11:20:30.45Z",
		"2024-03-05T10:20:30+0800":        "2024-03-05T02:20:30Z",
		"2024-03-05 10:20:30":             "2024-03-05T10:20:30Z",
		"Tue, 05 Mar 2024 10:20:30 +0800": "2024-03-05T02:20:30Z",
	} {
		if got, ok := parseTime(text); !ok || got.UTC().Format(time.RFC3339Nano) != want {
			t.Errorf("%s: got %v, want %s", text, got, want)
		}
	}
}

// serve serves files in which @ stands for the server's own address.
func serve(t *testing.T, files map[string]string) (address string, requests *atomic.Int32) {
	requests = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		text, ok := files[r.URL.Path]
		if target, moved := strings.CutPrefix(text, "-> "); moved {
			http.Redirect(w, r, target, http.StatusFound)
		} else if !ok {
			http.NotFound(w, r)
		} else {
			_, _ = io.WriteString(w, strings.ReplaceAll(text, "@", "http://"+r.Host))
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, requests
}

func index(urls ...string) string {
	return "<sitemapindex><sitemap><loc>" + strings.Join(urls, "</loc></sitemap><sitemap><loc>") + "</loc></sitemap></sitemapindex>"
}

func readSite(t *testing.T, address, source string) *recorder {
	t.Helper()
	r := newRecorder(t, address)
	if err := r.Read(t.Context(), source); err != nil {
		t.Fatal(err)
	}
	return r
}

func TestAnQiCMSTextIndexYieldsPages(t *testing.T) {
	address, _ := serve(t, map[string]string{
		"/sitemap.txt":   "@/category.txt\n@/archive-1.txt\n/tag-1.txt\n@/novel.txt\n",
		"/category.txt":  "@/news\n",
		"/archive-1.txt": "@/news/1.html\n@/news/2.html\n",
		"/tag-1.txt":     "",
		"/novel.txt":     "It was a dark and stormy night.\n",
	})
	r := readSite(t, address, address+"/sitemap.txt")
	if want := []string{"/news", "/news/1.html", "/news/2.html", "/novel.txt"}; !slices.Equal(r.pages, want) || len(r.missed) > 0 {
		t.Errorf("got %q, missed %q", r.pages, r.missed)
	}
}

func TestIndexesEndAndSurviveAMissingPart(t *testing.T) {
	files := map[string]string{
		"/index.xml": index("@/index.xml", "@/gone.xml", "@/0.xml", "@/moved.xml"),
		"/moved.xml": "-> /pages", "/pages": "@/a",
	}
	for i := range 2 * maxDepth {
		files[fmt.Sprintf("/%d.xml", i)] = index("@/index.xml", fmt.Sprintf("@/%d.xml", i+1))
	}
	address, requests := serve(t, files)
	r := readSite(t, address, address+"/index.xml?token=hush")
	missed := strings.Join(r.missed, "\n")
	if !slices.Equal(r.pages, []string{"/a"}) || !strings.Contains(missed, "gone.xml: the server answered 404") ||
		!strings.Contains(missed, "nested") || strings.Contains(missed, "hush") || requests.Load() > 2*maxDepth {
		t.Errorf("got %q in %d requests, missed:\n%s", r.pages, requests.Load(), missed)
	}
}

func TestNothingLeadsOffTheSite(t *testing.T) {
	other, requests := serve(t, nil)
	address, _ := serve(t, map[string]string{"/index.xml": index(other+"/a.xml", "@/moved.xml"), "/moved.xml": "-> " + other + "/b.xml"})
	if r := readSite(t, address, address+"/index.xml"); requests.Load() != 0 || len(r.missed) != 2 {
		t.Errorf("the other host got %d requests; missed %q", requests.Load(), r.missed)
	}
}

func TestAnIndexOnDiskPrefersTheFilesBesideIt(t *testing.T) {
	address, requests := serve(t, map[string]string{"/far.txt": "@/far"})
	dir := t.TempDir()
	for name, text := range map[string]string{"index.xml": index(address+"/近.txt", address+"/far.txt"), "近.txt": address + "/near"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if r := readSite(t, address, filepath.Join(dir, "index.xml")); !slices.Equal(r.pages, []string{"/near", "/far"}) || requests.Load() != 1 {
		t.Errorf("got %q in %d requests, missed %q", r.pages, requests.Load(), r.missed)
	}
}

func TestAnIndexIsLeftWhileItsSiteIsDown(t *testing.T) {
	var parts []string
	for i := range 100 {
		parts = append(parts, fmt.Sprintf("https://a.test/%d.xml", i))
	}
	r := newRecorder(t, "https://a.test")
	r.Stdin, r.Transport = strings.NewReader(index(parts...)), offline{}
	if err := r.Read(t.Context(), "-"); err != nil || len(r.missed) != maxOutages {
		t.Errorf("missed %q, %v", r.missed, err)
	}
}

func TestWorkbook(t *testing.T) {
	book := excelize.NewFile()
	err := errors.Join(
		book.SetSheetRow("Sheet1", "A2", &[]any{"Title", "URL", "Lastmod"}),
		book.SetSheetRow("Sheet1", "A3", &[]any{"a", "https://a.test/新闻", time.Date(2024, 3, 5, 0, 0, 0, 0, time.UTC)}))
	file, writeErr := book.WriteToBuffer()
	if err := errors.Join(err, writeErr); err != nil {
		t.Fatal(err)
	}
	if r, err := readText(t, file.String()); err != nil || !slices.Equal(r.pages, []string{news + " 2024-03-05"}) {
		t.Errorf("got %q, notes %q, %v", r.pages, r.notes, err)
	}
}

// offline is the transport of a site that cannot be reached.
type offline struct{}

func (offline) RoundTrip(*http.Request) (*http.Response, error) { return nil, errors.New("offline") }

func FuzzRead(f *testing.F) {
	for _, text := range formats {
		f.Add(text)
	}
	f.Add(index("https://a.test/a.xml"))
	f.Fuzz(func(t *testing.T, text string) {
		r := newRecorder(t, "https://a.test")
		r.Stdin, r.Transport = strings.NewReader(text), offline{}
		_ = r.Read(t.Context(), "-")
		for _, page := range r.pages {
			if !strings.HasPrefix(page, "/") || strings.ContainsAny(page, "\r\n") {
				t.Errorf("%q would not stay one line of a submission", page)
			}
		}
	})
}

func TestATableNeedsNoDates(t *testing.T) {
	if r, err := readText(t, "url,title\nhttps://a.test/a,Hello\n"); err != nil || !slices.Equal(r.pages, []string{"/a"}) {
		t.Errorf("got %q, %v", r.pages, err)
	}
}

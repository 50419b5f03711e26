package source

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"
)

func readAll(path, stdin string, opts Options) (docs []*Document, err error) {
	err = Read(path, strings.NewReader(stdin), opts)(func(doc *Document) error {
		docs = append(docs, doc)
		return nil
	})
	return docs, err
}

func writeFolder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestEveryFormatGivesTheSameDocument(t *testing.T) {
	const object = `{"title":"标题: один","content":"A & B\n\nC","category":"News","tags":["go","限流"],"draft":true,"publish_time":"2030-01-02 03:04","sku":"0123"}`
	const yaml = "---\ntitle: \"标题: один\"\ncategories: [News]\ntags:\n  - go\n  - 限流\ndraft: yes\ndate: 2030-01-02 03:04:00\nsku: 0123\n---\n"
	dir := writeFolder(t, map[string]string{
		"a.jsonl":   object,
		"a.json":    "[\n" + object + "\n]",
		"a.csv":     "Posts\r\n标题;正文;分类;标签;草稿;发布时间;sku\r\n标题: один;\"A & B\r\n\r\nC\";News;go，限流;是;2030/1/2 3:04;0123",
		"yaml.md":   "\ufeff" + strings.ReplaceAll(yaml+"A & B\n\nC\n", "\n", "\r\n"),
		"toml.md":   "+++\ncategory = 'News'\ntags = ['go', '限流']\ndraft = true\ndate = 2030-01-02T03:04:00\nsku = '0123'\n+++\n\n# 标题: один\n\nA & B\n\nC",
		"page.html": yaml + "<html><head><title>x</title></head><body>\n<p>A &amp; B</p>\n<p>C</p>\n</body></html>",
	})
	book := excelize.NewFile()
	for cell, row := range map[string][]any{
		"A1": {"Title", "Content", "Category", "Tags", "Draft", "Publish time", "sku"},
		"A2": {"标题: один", "A & B\n\nC", "News", "go, 限流", true, time.Date(2030, 1, 2, 3, 4, 0, 0, time.UTC), "0123"},
	} {
		if err := book.SetSheetRow("Sheet1", cell, &row); err != nil {
			t.Fatal(err)
		}
	}
	if err := book.SaveAs(filepath.Join(dir, "a.xlsx")); err != nil {
		t.Fatal(err)
	}
	const want = "map[content:[<p>A &amp; B</p>\n<p>C</p>] draft:[true] publish_time:[2030-01-02 03:04:00] sku:[0123] tag:[go,限流] title:[标题: один]] [{0 News}] "
	files, _ := filepath.Glob(filepath.Join(dir, "*"))
	for _, path := range files {
		docs, err := readAll(path, "", Options{})
		if err != nil || len(docs) != 1 {
			t.Errorf("%s: %d documents, %v", path, len(docs), err)
		} else if got := fmt.Sprintf("%v %v %s", docs[0].Form, docs[0].Categories, docs[0].Fault); got != want {
			t.Errorf("%s:\n got %q\nwant %q", path, got, want)
		}
	}
}

func TestFields(t *testing.T) {
	for _, c := range []struct{ given, field, want, fault string }{
		{`"draft":"yes"`, "draft", "true", ""},
		{`"draft":"No"`, "draft", "", ""},
		{`"draft":"maybe"`, "draft", "true", "neither yes nor no"},
		{`"published":false`, "draft", "true", ""},
		{`"status":"Draft"`, "draft", "true", ""},
		{`"id":1234567890123456789`, "id", "1234567890123456789", ""},
		{`"id":"a1"`, "id", "", ""},
		{`"id":1.2e18`, "id", "", "would read \"1.2e18\" as 0"},
		{`"price":19.99`, "price", "0", "not a whole number of fen"},
		{`"price":"20.00"`, "price", "20", ""},
		{`"keywords":["a","b"]`, "keywords", "a,b", ""},
		{`"keywords":"` + strings.Repeat("长", 251) + `"`, "", "", "251 characters"},
		{`"tag":"a; b、c"`, "tag", "a,b,c", ""},
		{`"tags":["a,b","c"]`, "tag", "", "at its comma"},
		{`"images":"https://i.example/a,b.png, /c.png"`, "images[]", "https://i.example/a,b.png /c.png", ""},
		{`"images[]":["https://i.example/a.png"]`, "images[]", "https://i.example/a.png", ""},
		{`"images":"a.png; img/b c.JPG"`, "images[]", "a.png img/b c.JPG", ""},
		{`"images":"see the folder"`, "images[]", "", "neither a URL nor an image's file"},
		{`"价格":19.9`, "price", "1990", ""},
		{`"价格（元）":"￥1,299.05"`, "price", "129905", ""},
		{`"价格":"20 元"`, "price", "2000", ""},
		{`"价格":"0,07"`, "price", "7", ""},
		{`"价格":"1.299"`, "price", "", "not a price in yuan"},
		{`"价格":"面议"`, "price", "", "not a price in yuan"},
		{`"关键字":"a"`, "keywords", "a", ""},
		{`"文章摘要":"a"`, "description", "a", ""},
		{`"缩略图":"img/a.png"`, "logo", "img/a.png", ""},
		{`"SEO 标题":"a"`, "seo_title", "a", ""},
		{`"浏览量（选填）":12`, "views", "12", ""},
		{`"浏览量":"1,200"`, "views", "1200", ""},
		{`"文章ID":7`, "id", "", ""},
		{`"日期":"2020/1/2"`, "publish_time", "2020-01-02 00:00:00", ""},
		{`"date":"2020-01-02","publishDate":"2030-01-02"`, "publish_time", "2030-01-02 00:00:00", ""},
		{`"published":"2020-01-02"`, "publish_time", "2020-01-02 00:00:00", ""},
		{`"cover":"/a.png"`, "logo", "/a.png", ""},
		{`"cover":2`, "cover", "", "second copy"},
		{`"origin_url":"C:\\a"`, "", "", "backslash"},
		{`"token":"other"`, "token", "", ""},
		{`"gallery":[ "a", {"b":1} ]`, "gallery", `["a",{"b":1}]`, ""},
		{`"Shop URL":"x"`, "shop_url", "x", ""},
		{`"description":"d","summary":"s"`, "summary", "s", ""},
	} {
		docs, err := readAll("-", `{"title":"t","content":"c",`+c.given+"}", Options{})
		if err != nil {
			t.Fatal(err)
		}
		got, fault := strings.Join(docs[0].Form[c.field], " "), docs[0].Fault
		if got != c.want || !strings.Contains(fault, c.fault) || (fault == "") != (c.fault == "") {
			t.Errorf("%.60s: %s is %q and the fault %q; want %q and %q", c.given, c.field, got, fault, c.want, c.fault)
		}
	}
}

func TestContent(t *testing.T) {
	for _, c := range []struct {
		format     Format
		text, want string
	}{
		{Auto, "a\nb", "<p>a</p>\n<p>b</p>"},
		{Auto, "a\r\nb\r\n \r\n\r\nc", "<p>a<br>\nb</p>\n<p>c</p>"},
		{Auto, "if a<b and c>d <script>", "<p>if a&lt;b and c&gt;d &lt;script&gt;</p>"},
		{Auto, "<p>a</p>\n\nb", "<p>a</p>\n\nb"},
		{Auto, "<b>a</b>\n\nb", "<p><b>a</b></p>\n<p>b</p>"},
		{Text, "<p>a</p>", "<p>&lt;p&gt;a&lt;/p&gt;</p>"},
		{Markdown, "*a* <kbd>b</kbd>", "<p><em>a</em> <kbd>b</kbd></p>"},
		{Raw, "*a*\n\nb", "*a*\n\nb"},
	} {
		if got, err := c.format.toHTML(c.text); got != c.want || err != nil {
			t.Errorf("%q as %q: got %q, %v; want %q", c.text, c.format, got, err, c.want)
		}
	}
}

func TestTimes(t *testing.T) {
	shanghai, err := ParseZone("Asia/Shanghai")
	if err != nil {
		t.Fatal(err)
	}
	for want, texts := range map[string][]string{
		"2030-01-22 00:00:00": {"2030-01-22", "2030/1/22", "2030.01.22", "2030年1月22日", "20300122", "22.01.2030", "22/1/2030", "1/22/2030",
			"22 Jan 2030", "22-Jan-30", "Tuesday, January 22nd, 2030", "Jan. 22, 2030", "2030-01-22 12:00 AM"},
		"2030-01-22 15:00:00": {"2030-01-22T15:00", "2030-01-22 15：00", "2030-1-22  15:00", "2030年1月22日 下午3点", "2030年01月22日15时00分", "Jan 22, 2030 at 3pm",
			"1/22/2030 3:00:00\u202fPM", "22.01.2030, 15:00", "2030-01-22T07:00:00.000Z", "2030-01-22 08:00:00 +0100", "2030-01-22T02:00:00-05:00",
			"Tue, 22 Jan 2030 07:00:00 GMT", "2030-01-22 15:00 UTC+8", "1895295600", "1895295600000"},
		"": {"tomorrow", "2030-02-30", "2030-01-22 25:00", "2030-01-22 15:61", "2030-01-22 15:00 CST", "1/22/30", "47505", "15:00", "0000-00-00 00:00:00"},
	} {
		for _, text := range texts {
			if got, err := parseTime(text, shanghai, ""); got != want || (err != nil) != (want == "") {
				t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
			}
		}
	}
	for order, want := range map[DateOrder]string{DayFirst: "2030-02-01 00:00:00", MonthFirst: "2030-01-02 00:00:00"} {
		if got, _ := parseTime("01/02/2030", nil, order); got != want {
			t.Errorf("%s: got %q, want %q", order, got, want)
		}
	}
}

func TestOptions(t *testing.T) {
	docs, err := readAll("-", "ID,Headline,Text,Date,Category\n7,a,b,x,\n8,c,d,y,Local", Options{
		Map:      map[string]string{"headline": "title", "TEXT": "content", "id": "", "date": "date"},
		Defaults: map[string]string{"category": "1", "sku": "none"}, Draft: true,
	})
	if err != nil {
		t.Fatal(err)
	}
	const want = "map[content:[<p>b</p>] date:[x] draft:[true] sku:[none] title:[a]] [{1 1}] [{0 Local}]"
	if got := fmt.Sprint(docs[0].Form, docs[0].Categories, docs[1].Categories); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestFaultsOfTheWholeSource(t *testing.T) {
	for text, want := range map[string]string{
		"title,content,date\na,b,01/02/2030":           "stdin: line 2: publish_time: 01/02/2030 could be day first or month first: add --date-order",
		"title,content,date\na,b,2030-01-02T03:04:05Z": "--timezone",
		"title,text\na,b":                              `no content column, only ["text" "title"]: name it with --map COLUMN=content`,
		"id,title,content\n1.23E+18,a,b":               `stdin: line 2: column "id" has 1.23E+18`,
		"{\"title\":\"a\"}\n{\"title\":}":              "stdin: line 2: not valid JSON",
		`{"title":"a","Title":"b"}`:                    "title is given twice",
	} {
		if _, err := readAll("-", text, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
	if _, err := readAll("-", "title,content\na,b", Options{Map: map[string]string{"name": "title"}}); err == nil {
		t.Error("a --map for a column that isn't there was accepted")
	}
}

func TestAPageInADraftsFolderIsNotPublished(t *testing.T) {
	docs, err := readAll(writeFolder(t, map[string]string{"_drafts/2030/a.md": "# A\nx", "_posts/b.md": "# B\nx"}), "", Options{})
	if err != nil || len(docs) != 2 || !docs[0].Form.Has("draft") || docs[1].Form.Has("draft") {
		t.Errorf("%+v, %v", docs, err)
	}
}

func TestFolder(t *testing.T) {
	dir := writeFolder(t, map[string]string{
		"b/статья.html": "<title>A &amp; B | Site</title><body><h1>A &amp; <i>B</i></h1><p>x</p>",
		"a.md":          "no heading", ".git/c.md": "# c\nx", "._a.md": "\x00", "picture.png": "\x89",
	})
	docs, err := readAll(dir, "", Options{})
	if err != nil || len(docs) != 2 {
		t.Fatalf("%d documents, %v", len(docs), err)
	}
	got := fmt.Sprint(docs[0].Label, "|", docs[0].Fault, "|", docs[1].Label, "|", docs[1].Form)
	if want := "a.md|it has no title|b/статья.html|map[content:[<p>x</p>] title:[A & B]]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for text, want := range map[string]string{"\n---\na: b\ntitle: a: b\n---\n": "line 4", "---\ntitle: a\n": "never ends"} {
		if _, err := readAll(writeFolder(t, map[string]string{"a.md": text}), "", Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzTime(f *testing.F) {
	f.Add("2030-01-22T07:00:00.000Z")
	f.Add("2030年1月22日 晚上12点")
	f.Add("Tue, Jan 22nd, 2030 at 3 p.m.")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := parseTime(text, time.UTC, DayFirst)
		if _, unreadable := time.Parse(time.DateTime, got); err == nil && unreadable != nil {
			t.Errorf("%q became %q, which the site would ignore", text, got)
		}
	})
}

func FuzzFrontMatter(f *testing.F) {
	f.Add("---\na: &x [1, {b: *x}]\n---\n# T\nx")
	f.Add("+++\nd = 2030-01-02\n[t]\nn = nan\n+++\n<h1>T</h1>")
	f.Fuzz(func(t *testing.T, text string) {
		_, rest, err := frontMatter(text)
		if err == nil && !strings.HasSuffix(text, rest) {
			t.Errorf("%q left the body %q", text, rest)
		}
		splitHeading(rest, Markdown)
		splitHeading(rest, Raw)
	})
}

package source

import (
	"encoding/json"
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/heed/heed/internal/input"
)

// maxHeadings is how many lines of title and header may stand above a list.
const maxHeadings = 10

var (
	// likeAddress matches a line that was meant as a URL, complete or not.
	likeAddress = regexp.MustCompile(`^"?(/\S|[[:alpha:]]+:/|[\w-]+(\.[\w-]+)*\.[[:alpha:]]{2,}(/|$))`)
	// withDate matches a URL and its date, as two cells with no header.
	withDate = regexp.MustCompile(`^"?([^"\s]+?)"?\s*[,;\s]\s*"?(\d{4}-\d\d-\d\d[-+:.\dTZ ]*)"?$`)
)

// readList reads one URL a line. AnQiCMS writes its sitemap index in this form
// too, so lines are held back for as long as all of them are named like sitemaps.
func (d *document) readList() error {
	var headings []input.Line
	for line, err := range d.file.Lines() {
		if err != nil {
			return err
		}
		text := strings.Trim(string(line.Text), ",;\t \ufeff") // a spreadsheet's empty cells, and a script's byte order mark
		switch {
		case text == "" || text == `""` || text[0] == '#' || isColumn(urlColumns, text):
		case d.pages+len(d.sitemaps) == 0 && !likeAddress.MatchString(text):
			if headings = append(headings, line); len(headings) > maxHeadings {
				return d.file.Errorf(headings[0].Number, "%w", errFormat)
			}
		default:
			if err := d.addLine(line.Number, text); err != nil {
				return err
			}
		}
	}
	if len(headings) > 0 && d.pages+len(d.sitemaps) == 0 {
		return d.file.Errorf(headings[0].Number, "%w: give one full URL on each line", errFormat)
	}
	for _, line := range headings {
		d.Note(d.file.Errorf(line.Number, "not a URL, so it was taken for a heading"))
	}
	return nil
}

func (d *document) addLine(line int, text string) error {
	if d.pages == 0 {
		if e := d.lineEntry(line, d.resolveRooted(text)); e.Err == nil && d.mayFetch(e.URL) && namedLikeSitemap(e.URL.Target) {
			d.guessed = true
			return d.addSitemap(e)
		}
	}
	for _, held := range d.sitemaps {
		if err := d.addPage(held); err != nil {
			return err
		}
	}
	d.sitemaps = nil
	return d.addPage(d.lineEntry(line, text))
}

func (d *document) resolveRooted(text string) string {
	if strings.HasPrefix(text, "/") {
		return d.resolve(text)
	}
	return text
}

func namedLikeSitemap(target string) bool {
	name := strings.TrimSuffix(strings.ToLower(path.Base(target)), ".gz")
	return path.Ext(name) == ".xml" || path.Ext(name) == ".txt" && name != "robots.txt" && name != "llms.txt"
}

func (d *document) lineEntry(line int, text string) Entry {
	if !strings.ContainsAny(text, "\",;\t ") {
		return d.entry(line, text, "")
	}
	if m := withDate.FindStringSubmatch(text); m != nil {
		return d.entry(line, m[1], m[2])
	}
	if inside := strings.Trim(text, `"`); len(inside) == len(text)-2 && !strings.Contains(inside, `"`) {
		return d.entry(line, inside, "")
	}
	e := d.entry(line, text, "")
	// In a plain list, a comma or a semicolon is part of the URL.
	if e.Err == nil && (strings.ContainsAny(text, `" `) || strings.EqualFold(path.Ext(d.place.name), ".csv")) {
		e.Err = errors.New("more than a URL on the line: write a space as %20, or add a header that names the url column")
	}
	return e
}

// The headings of a table's columns, the likeliest first.
var (
	urlColumns  = []string{"url", "urls", "loc", "link", "address", "网址", "链接"}
	dateColumns = []string{"lastmod", "last_modified", "modified", "updated", "date"}
)

func isColumn(names []string, cell string) bool {
	return len(cell) < 40 && slices.Contains(names, input.ColumnKey(strings.Trim(cell, `" `)))
}

// hasHeader reports whether a text begins like a table of several columns, one of them URLs.
func hasHeader(head string) bool {
	for line := range strings.FieldsFuncSeq(head, func(r rune) bool { return r == '\n' || r == '\r' }) {
		cells := strings.FieldsFunc(line, func(r rune) bool { return r == ',' || r == ';' || r == '\t' })
		if len(cells) > 1 && slices.ContainsFunc(cells, func(cell string) bool { return isColumn(urlColumns, cell) }) {
			return true
		}
		if likeAddress.MatchString(line) {
			break
		}
	}
	return false
}

func (d *document) readTable() error {
	table, err := d.file.Table(input.TableOptions{Expect: slices.Concat(urlColumns, dateColumns), Sheet: d.Sheet})
	if err != nil {
		return err
	}
	urls, ok := findColumn(table, urlColumns)
	if !ok {
		return d.file.Errorf(table.Line, "no column is headed url: rename the one that holds the URLs")
	}
	dates, _ := findColumn(table, dateColumns)
	return input.Each(table.Rows(), func(row input.Row) error {
		link, linkErr := row.Cell(urls)
		date, dateErr := row.Cell(dates)
		if err := errors.Join(linkErr, dateErr); err != nil || strings.TrimSpace(link) == "" { // a draft that has no address yet, or a row of totals
			return err
		}
		return d.addPage(d.entry(row.Line, link, date))
	})
}

// findColumn returns the first of the named columns, or else one past the last, which is empty.
func findColumn(table *input.Table, names []string) (int, bool) {
	for _, name := range names {
		if i, ok := table.Column(name); ok {
			return i, true
		}
	}
	return len(table.Columns), false
}

// readArray reads a JSON array of URLs.
func (d *document) readArray() error {
	text, err := d.file.Text()
	if err != nil {
		return err
	}
	var links []string
	if json.Unmarshal([]byte(text), &links) != nil {
		return d.file.Errorf(0, "%w: JSON must be one array, with each URL as a string", errFormat)
	}
	for _, link := range links {
		if err := d.addPage(d.entry(0, link, "")); err != nil {
			return err
		}
	}
	return nil
}

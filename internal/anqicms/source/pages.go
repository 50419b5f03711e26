package source

import (
	"bytes"
	"cmp"
	"fmt"
	"html"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"

	"github.com/heed/heed/internal/input"
)

// pageFormat returns the format of a file that is one document, or Auto for any other.
func pageFormat(path string) Format {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".md", ".markdown":
		return Markdown
	case ".html", ".htm":
		return Raw
	}
	return Auto
}

// readPage returns all of a page but its content, and that as it is written.
func readPage(path, encoding string) (r record, body string, err error) {
	text, err := pageText(path, encoding)
	if err != nil {
		return r, "", err
	}
	r = record{file: path, format: pageFormat(path), date: dateInName(path)}
	if r.columns, text, err = frontMatter(text); err != nil {
		return r, "", &input.Error{File: path, Err: fmt.Errorf("in the front matter: %w", err)}
	}
	heading, body, rest := splitHeading(text, r.format)
	if r.text("title") == "" {
		r.add("title", heading)
		body = rest
	}
	for _, c := range r.columns {
		if among(c.name, []string{"permalink", "url", "alias", "aliases", "redirect_from"}) {
			r.aliases = append(r.aliases, c.items(lineBreak)...)
		}
	}
	return r, strings.TrimRight(strings.TrimLeft(body, "\n"), " \t\n"), nil
}

var declaredCharset = regexp.MustCompile(`(?i)<(?:meta\s[^>]*charset|\?xml\s[^>]*encoding)\s*=\s*["']?\s*([\w-]+)`)

func pageText(path, encoding string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	raw, err := io.ReadAll(io.LimitReader(file, input.MaxRow))
	if err != nil {
		return "", err
	}
	// An editor that saves a page in another encoding leaves its declaration as it
	// was, so that counts only if the bytes agree with it about being UTF-8.
	if m := declaredCharset.FindSubmatch(raw[:min(len(raw), 16<<10)]); m != nil && pageFormat(path) == Raw {
		_, declared := charset.Lookup(string(m[1]))
		if valid := utf8.Valid(raw); declared == "utf-8" && valid || declared != "utf-8" && !valid && encoding == "" {
			encoding = declared
		}
	}
	f, err := input.New(path, io.MultiReader(bytes.NewReader(raw), file), encoding)
	if err != nil {
		return "", err
	}
	return f.Text()
}

var datedName = regexp.MustCompile(`^(\d{4}-\d\d?-\d\d?)(?:\D|$)`)

// dateInName returns the date that a post's name begins with, or its folder's if it is an index.
func dateInName(file string) string {
	date, _ := cutMatch(datedName, path.Base(linkName(filepath.ToSlash(file))))
	if _, err := parseTime(date, nil, ""); err != nil {
		return ""
	}
	return date
}

var (
	markdownHeading = regexp.MustCompile(`^\s*# +(.+?)[ #]*\n`)
	htmlHeading     = regexp.MustCompile(`(?is)^\s*<h1\b[^>]*>(.*?)</h1>`)
	htmlTitle       = regexp.MustCompile(`(?is)<title\b[^>]*>(.*?)</title>`)
	htmlBody        = regexp.MustCompile(`(?is)<body\b[^>]*>(.*?)(?:</body>|$)`)
	anyTag          = regexp.MustCompile(`<[^>]*>`)
)

// splitHeading returns the title that a page gives itself, its body, and the
// body less that title, which the site's template shows anyway.
func splitHeading(text string, format Format) (heading, body, rest string) {
	if format == Markdown {
		heading, rest = cutMatch(markdownHeading, text)
		return heading, text, rest
	}
	title, _ := cutMatch(htmlTitle, text)
	if m := htmlBody.FindStringSubmatch(text); m != nil {
		text = m[1]
	}
	heading, rest = cutMatch(htmlHeading, text)
	return plainText(cmp.Or(heading, title)), text, rest
}

func plainText(markup string) string {
	return strings.Join(strings.Fields(html.UnescapeString(anyTag.ReplaceAllString(markup, ""))), " ")
}

// cutMatch returns the pattern's first group and what follows the match, or else nothing and the text.
func cutMatch(pattern *regexp.Regexp, text string) (group, rest string) {
	m := pattern.FindStringSubmatchIndex(text)
	if m == nil {
		return "", text
	}
	return text[m[2]:m[3]], text[m[1]:]
}

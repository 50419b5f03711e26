package source

import (
	"cmp"
	"fmt"
	"html"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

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

// readPages reads the pages under root in order of name, leaving out what is hidden.
func readPages(root, encoding string, each func(record) error) error {
	resolved, err := filepath.EvalSymlinks(root)
	if err != nil {
		return err
	}
	found := false
	err = filepath.WalkDir(resolved, func(path string, entry fs.DirEntry, err error) error {
		hidden := err == nil && path != resolved && strings.HasPrefix(entry.Name(), ".")
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		if err != nil || hidden || entry.IsDir() || pageFormat(path) == Auto {
			return err
		}
		found = true
		name, _ := filepath.Rel(resolved, path)
		r, err := readPage(filepath.Join(root, name), encoding)
		if err != nil {
			return err
		}
		if r.label = filepath.ToSlash(name); name == "." {
			r.label = entry.Name()
		}
		// Jekyll and Hexo mark a draft by its folder alone.
		r.draft = slices.Contains(strings.Split(filepath.ToSlash(filepath.Dir(path)), "/"), "_drafts")
		return each(r)
	})
	if err == nil && !found {
		return fmt.Errorf("%s has no .md or .html files: give a folder that has, or a JSON, CSV or xlsx file", root)
	}
	return err
}

func readPage(path, encoding string) (record, error) {
	f, err := input.Open(path, nil, encoding)
	if err != nil {
		return record{}, err
	}
	defer f.Close()
	text, err := f.Text()
	if err != nil {
		return record{}, err
	}
	r := record{file: path, format: pageFormat(path)}
	if r.columns, text, err = frontMatter(text); err != nil {
		return record{}, f.Errorf(0, "in the front matter: %w", err)
	}
	heading, body, rest := splitHeading(text, r.format)
	if !slices.ContainsFunc(r.columns, func(c column) bool { return isTitle(c.name) && c.text != "" }) {
		r.columns, body = append(r.columns, column{name: "title", value: value{text: heading}}), rest
	}
	r.columns = append(r.columns, column{name: "content", value: value{text: strings.TrimRight(strings.TrimLeft(body, "\n"), " \t\n")}})
	return r, nil
}

func isTitle(name string) bool {
	field, _ := fieldNamed(name)
	return field == "title"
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

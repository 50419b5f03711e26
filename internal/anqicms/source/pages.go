package source

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/BurntSushi/toml"
	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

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
	heading = html.UnescapeString(anyTag.ReplaceAllString(cmp.Or(heading, title), ""))
	return strings.Join(strings.Fields(heading), " "), text, rest
}

// cutMatch returns the pattern's first group and what follows the match, or else nothing and the text.
func cutMatch(pattern *regexp.Regexp, text string) (group, rest string) {
	m := pattern.FindStringSubmatchIndex(text)
	if m == nil {
		return "", text
	}
	return text[m[2]:m[3]], text[m[1]:]
}

var (
	openingFence = regexp.MustCompile(`^\s*(---|\+\+\+)[ \t]*\n`)
	closingFence = map[string]*regexp.Regexp{
		"---": regexp.MustCompile(`(?m)^(---|\.\.\.)[ \t]*$`),
		"+++": regexp.MustCompile(`(?m)^\+\+\+[ \t]*$`),
	}
)

// frontMatter reads the YAML between --- lines, or the TOML between +++ lines, that text may begin with.
func frontMatter(text string) (columns []column, rest string, err error) {
	fence, rest := cutMatch(openingFence, text)
	if fence == "" {
		return nil, text, nil
	}
	end := closingFence[fence].FindStringIndex(rest)
	if end == nil {
		return nil, "", fmt.Errorf("it never ends: add a line of %s after it", fence)
	}
	// Blank lines stand in for those above, so that a parser's line numbers are the file's.
	block := strings.Repeat("\n", strings.Count(text[:len(text)-len(rest)], "\n")) + rest[:end[0]]
	if fence == "+++" {
		columns, err = tomlColumns(block)
	} else {
		columns, err = yamlColumns(block)
	}
	return columns, rest[end[1]:], err
}

// yamlColumns takes scalars as they are written. Decoded, 0123 would become 83 and 1.10 would become 1.1.
func yamlColumns(block string) (columns []column, err error) {
	var nodes map[string]yaml.Node
	if err := yaml.Unmarshal([]byte(block), &nodes); err != nil {
		return nil, fmt.Errorf("%w (a value with a colon in it needs quotes)", err)
	}
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		node := nodes[name]
		var text string
		var list []string
		var nested any
		switch {
		case node.Decode(&text) == nil:
			nested = text
		case node.Decode(&list) == nil:
			nested = list
		default:
			err = node.Decode(&nested)
		}
		c := nestedColumn(name, nested)
		c.err = errors.Join(c.err, err)
		columns = append(columns, c)
	}
	return columns, nil
}

func tomlColumns(block string) (columns []column, err error) {
	var values map[string]any
	if _, err := toml.Decode(block, &values); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		v := values[name]
		// The decoder marks a time that was written with no zone by the name of the one it gives it.
		if t, ok := v.(time.Time); ok && strings.HasSuffix(t.Location().String(), "-local") {
			v = t.Format(time.DateTime)
		}
		columns = append(columns, nestedColumn(name, v))
	}
	return columns, nil
}

func nestedColumn(name string, v any) column {
	encoded, err := json.Marshal(v)
	if err != nil {
		err = fmt.Errorf("%s cannot be sent as a field (%w): leave it out with --map %[1]s=", name, err)
	}
	return column{name, jsonValue(gjson.ParseBytes(encoded)), err}
}

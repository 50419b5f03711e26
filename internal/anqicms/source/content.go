package source

import (
	"fmt"
	"regexp"
	"strings"
)

// A Format is what a document's content is written in.
type Format string

// The formats.
const (
	Auto     Format = ""         // HTML if it has tags, or else Text
	Raw      Format = "raw"      // sent as it is: HTML, or Markdown for a site whose editor is set to that
	Markdown Format = "markdown" // made into HTML
	Text     Format = "text"     // made into paragraphs
)

// ParseFormat reads the name of a format.
func ParseFormat(name string) (Format, error) {
	switch format := Format(strings.ToLower(name)); format {
	case Raw, Markdown, Text:
		return format, nil
	case "html":
		return Raw, nil
	case "auto":
		return Auto, nil
	}
	return Auto, fmt.Errorf("%q is not a format: use auto, text, markdown, html or raw", name)
}

var (
	blockTag   = regexp.MustCompile(`(?i)</(p|div|h[1-6]|ul|ol|li|table|pre|blockquote|section|article|figure|iframe|video)>|<(p|br|hr) ?/?>`)
	inlineTag  = regexp.MustCompile(`(?i)</(a|b|i|u|s|em|strong|span|code|font|mark|small|sub|sup)>|<img\s[^<>]*>`)
	blankLines = regexp.MustCompile(`\n[\s\p{Zs}]*\n`)

	escaper  = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

func (f Format) toHTML(content string) (string, error) {
	switch {
	case f == Markdown:
		return markdownToHTML(content)
	case f == Raw, f == Auto && blockTag.MatchString(content):
		return content, nil
	case f == Auto && inlineTag.MatchString(content):
		return paragraphs(content), nil
	}
	return paragraphs(escaper.Replace(content)), nil
}

// paragraphs divides text at its blank lines or, if it has none, at each line's end.
func paragraphs(text string) string {
	text = newlines.Replace(text)
	parts := blankLines.Split(text, -1)
	if len(parts) == 1 {
		parts = strings.Split(text, "\n")
	}
	for i, part := range parts {
		parts[i] = "<p>" + strings.ReplaceAll(strings.Trim(part, " \t"), "\n", "<br>\n") + "</p>"
	}
	return strings.Join(parts, "\n")
}

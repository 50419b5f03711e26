package source

import (
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/html"
)

var (
	blockComment = regexp.MustCompile(`(?s)<!-- /?wp:.*?-->\n?`)
	caption      = regexp.MustCompile(`(?s)\[caption\b([^\]]*)\]\s*((?:<a\b[^>]*>\s*)?<img\b[^>]*>(?:\s*</a>)?)(.*?)\[/caption\]`)
	oldCaption   = regexp.MustCompile(`\bcaption="([^"]*)"`)
	brokenLine   = regexp.MustCompile(`(<br ?/?>)?[ \t]*\n`)

	// Paragraphs are made inside the first kind of element, and not inside the second.
	openBlocks   = strings.Fields("div blockquote section article aside header footer center details hr")
	closedBlocks = strings.Fields("p h1 h2 h3 h4 h5 h6 ul ol dl table pre figure address form fieldset summary script style textarea svg math")
)

// wordPressHTML returns a post as WordPress would show it. Its classic editor
// stores no <p>: blank lines become paragraphs each time that the post is shown.
func wordPressHTML(content string) string {
	content = caption.ReplaceAllStringFunc(newlines.Replace(content), func(code string) string {
		m := caption.FindStringSubmatch(code)
		old, _ := cutMatch(oldCaption, m[1])
		return "<figure>" + m[2] + "<figcaption>" + strings.TrimSpace(old+m[3]) + "</figcaption></figure>"
	})
	if blockComment.MatchString(content) {
		return strings.TrimSpace(blockComment.ReplaceAllString(content, ""))
	}
	var out, loose strings.Builder
	flush := func() {
		for _, part := range blankLines.Split(loose.String(), -1) {
			if part = strings.TrimSpace(part); part != "" {
				out.WriteString("<p>" + brokenLine.ReplaceAllString(part, "<br>\n") + "</p>\n")
			}
		}
		loose.Reset()
	}
	closed, depth := "", 0 // the outermost closed block, and how many of its name are open
	for tokens := html.NewTokenizer(strings.NewReader(content)); ; {
		kind, raw := tokens.Next(), string(tokens.Raw())
		name, _ := tokens.TagName()
		switch tag := string(name); {
		case kind == html.ErrorToken:
			loose.WriteString(raw)
			flush()
			return strings.TrimSpace(out.String())
		case depth > 0:
			if out.WriteString(raw); tag == closed && kind == html.StartTagToken {
				depth++
			} else if tag == closed && kind == html.EndTagToken {
				depth--
			}
		case slices.Contains(openBlocks, tag), slices.Contains(closedBlocks, tag):
			flush()
			if out.WriteString(raw); kind == html.StartTagToken && slices.Contains(closedBlocks, tag) {
				closed, depth = tag, 1
			}
		case kind == html.TextToken:
			loose.WriteString(raw)
		case kind != html.CommentToken:
			loose.WriteString(strings.ReplaceAll(raw, "\n", " "))
		}
	}
}

package source

import (
	"cmp"
	"fmt"
	"html"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/yuin/goldmark/ast"
)

var (
	// templateTag matches what Jekyll, Hexo and Hugo replace before they read a page's Markdown.
	templateTag = regexp.MustCompile(`\{%-?\s*(.*?)\s*-?%\}|\{\{[<%]?\s*(.*?)\s*[>%]?\}\}`)
	tagWord     = regexp.MustCompile(`"[^"]*"|'[^']*'|\S+`)
	htmlCode    = regexp.MustCompile(`(?is)<pre\b.*?(</pre>|$)|<code\b.*?(</code>|$)|<script\b.*?(</script>|$)|<style\b.*?(</style>|$)|<!--.*?(-->|$)`)
	// leftTag matches a tag in finished HTML, or one of WordPress's shortcodes.
	leftTag = regexp.MustCompile(`\{%|\{\{(<|&lt;|%| +[\w.$'"&]|(site|page)\.)|\[(gallery|embed|audio|video|playlist)\]|\[/[a-z][\w-]+\]|\[[a-z][\w-]+ +[\w-]+=`)
)

// noteTags tells of the first tag that readers would see as text.
func (b *builder) noteTags(content string) {
	if !strings.ContainsAny(content, "{[") {
		return
	}
	content = htmlCode.ReplaceAllString(content, "")
	if at := leftTag.FindStringIndex(content); at != nil {
		tag, _, _ := strings.Cut(content[at[0]:min(at[0]+400, len(content))], "\n")
		b.Notices = append(b.Notices, fmt.Sprintf("a template tag or shortcode will be published as text, at %.40q: replace it with Markdown or HTML", plainText(tag)))
	}
}

// expandTags replaces the tags that stand for an image, a link to another page or a block
// of code. Any other stays as it is, and so does one that is shown as code.
func (f *folder) expandTags(name, body string) string {
	if !strings.Contains(body, "{%") && !strings.Contains(body, "{{") {
		return body
	}
	isCode := codeIn(body, pageFormat(name))
	var until string // the tag that ends a stretch in which tags are text
	var out strings.Builder
	done := 0
	for _, m := range templateTag.FindAllStringIndex(body, -1) {
		words := tagWords(body[m[0]:m[1]])
		with, ok := "", false
		switch verb := words[0]; {
		case verb == "raw" && until != "endraw" && !isCode[m[0]]:
			until, ok = cmp.Or(until, "endraw"), true
		case verb == "endraw" && until == "endraw":
			until, ok = "", true
		case verb == until && until != "":
			with, until, ok = "````", "", true
		case verb == "endraw" && until != "":
			ok = true
		case until != "" || isCode[m[0]]:
		case (verb == "highlight" || verb == "codeblock") && pageFormat(name) == Markdown:
			if until = "end" + verb; body[m[0]+1] == '{' {
				until = "/" + verb
			}
			with, ok = "````"+codeLanguage(words), true
		default:
			with, ok = f.expand(name, words)
		}
		if ok {
			out.WriteString(body[done:m[0]] + with)
			done = m[1]
		}
	}
	return out.String() + body[done:]
}

// tagWords returns at least two, without their quotes.
func tagWords(tag string) []string {
	m := templateTag.FindStringSubmatch(tag)
	words := tagWord.FindAllString(m[1]+m[2], 100)
	for i, word := range words {
		words[i] = strings.Trim(word, `"'`)
	}
	for len(words) < 2 {
		words = append(words, "")
	}
	return words
}

func codeLanguage(words []string) string {
	if words[0] == "highlight" {
		return words[1]
	}
	for _, word := range words {
		if language, ok := strings.CutPrefix(word, "lang:"); ok {
			return language
		}
	}
	return ""
}

// expand returns what a tag in the named page stands for.
func (f *folder) expand(name string, words []string) (string, bool) {
	rest := strings.Join(words[2:], " ")
	asset := address(path.Join(stem(path.Base(name)), words[1]))
	switch words[0] {
	case "site.baseurl", "site.url":
		return "", words[1] == ""
	case "asset_path":
		return asset, true
	case "asset_img":
		return fmt.Sprintf(`<img src="%s" alt="%s">`, asset, html.EscapeString(rest)), path.Ext(words[1]) != ""
	case "post_url", "link", "ref", "relref", "post_link":
		wanted, fragment, _ := strings.Cut(words[1], "#")
		target, ok := f.find(name, wanted)
		if !ok || words[0] == "link" && rest != "" { // Hexo's link is another thing than Jekyll's
			return "", false
		}
		relative, _ := filepath.Rel(path.Dir(name), target)
		link := strings.TrimSuffix(address(filepath.ToSlash(relative))+"#"+url.PathEscape(fragment), "#")
		if words[0] == "post_link" {
			link = fmt.Sprintf(`<a href="%s">%s</a>`, link, html.EscapeString(cmp.Or(rest, f.title(target))))
		}
		return link, true
	}
	return "/" + strings.TrimPrefix(words[0], "/"), words[1] == "|" && (rest == "relative_url" || rest == "absolute_url") && !strings.HasPrefix(words[0], "page.")
}

func address(file string) string { return (&url.URL{Path: file}).String() }

// codeIn says of each byte of a page whether it is shown as code.
func codeIn(body string, format Format) []bool {
	isCode := make([]bool, len(body))
	mark := func(start, stop int) {
		for i := start; i < stop; i++ {
			isCode[i] = true
		}
	}
	if format != Markdown {
		for _, m := range htmlCode.FindAllStringIndex(body, -1) {
			mark(m[0], m[1])
		}
		return isCode
	}
	tree, err := parseMarkdown([]byte(body))
	if err != nil { // it is refused when it is converted
		return isCode
	}
	_ = ast.Walk(tree, func(node ast.Node, _ bool) (ast.WalkStatus, error) {
		if t, ok := node.(*ast.Text); ok && node.Parent().Kind() == ast.KindCodeSpan {
			mark(t.Segment.Start, t.Segment.Stop)
		} else if kind := node.Kind(); kind == ast.KindCodeBlock || kind == ast.KindFencedCodeBlock {
			for i := range node.Lines().Len() {
				mark(node.Lines().At(i).Start, node.Lines().At(i).Stop)
			}
		}
		return ast.WalkContinue, nil
	})
	return isCode
}

package anqicms

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/html"

	"github.com/heed/heed/internal/secret"
)

// A use is what an address stands for in a document.
type use int

const (
	shown  use = iota // an image on the page
	cover             // one in the fields logo and images
	linked            // a link, or a file that is no image
	maybe             // one in Markdown that is sent as it is, where it could be an example
)

var (
	uses = map[string]use{
		"img.src": shown, "img.data-src": shown, "img.srcset": shown, "source.srcset": shown, "video.poster": shown,
		"a.href": linked, "video.src": linked, "audio.src": linked, "source.src": linked,
	}
	inSrcset   = regexp.MustCompile(`(^\s*|,\s*)([^\s,]+)`)
	inMarkdown = regexp.MustCompile(`(\]\()([^\s()]+)`)
)

// rewriteForm replaces each address in a document's form by what to makes of it.
func rewriteForm(form url.Values, isMarkdown bool, to func(address string, as use) string) {
	for _, field := range []string{"logo", "images[]"} {
		if form.Has(field) {
			form[field] = slices.Clone(form[field])
		}
		for i, address := range form[field] {
			form[field][i] = to(address, cover)
		}
	}
	if content := form.Get("content"); content != "" {
		form.Set("content", rewriteContent(content, isMarkdown, to))
	}
}

// rewriteContent leaves every byte as it is, apart from the tags in which an address changes.
func rewriteContent(content string, isMarkdown bool, to func(string, use) string) string {
	each := func(pattern *regexp.Regexp, text string, as use) string {
		return pattern.ReplaceAllStringFunc(text, func(match string) string {
			m := pattern.FindStringSubmatch(match)
			return m[1] + to(m[2], as)
		})
	}
	var out strings.Builder
	for z := html.NewTokenizer(strings.NewReader(content)); ; {
		kind := z.Next()
		raw := string(z.Raw())
		switch kind {
		case html.ErrorToken: // the end
			return out.String() + raw
		case html.TextToken:
			if isMarkdown {
				raw = each(inMarkdown, raw, maybe)
			}
		case html.StartTagToken, html.SelfClosingTagToken:
			tag, changed := z.Token(), false
			for i, a := range tag.Attr {
				switch as, ok := uses[tag.Data+"."+a.Key]; {
				case !ok:
				case a.Key != "srcset":
					tag.Attr[i].Val = to(a.Val, as)
				case !strings.Contains(a.Val, "//") && !strings.Contains(a.Val, "data:"): // whose commas divide nothing
					tag.Attr[i].Val = each(inSrcset, a.Val, as)
				}
				changed = changed || tag.Attr[i].Val != a.Val
			}
			if changed {
				raw = tag.String()
			}
		default:
		}
		out.WriteString(raw)
	}
}

var (
	elsewhere = regexp.MustCompile(`^(//|[a-zA-Z][a-zA-Z0-9+.-]+:)`)
	onThisPC  = regexp.MustCompile(`^(?i:file:|[a-z]:(\\|/|%5C))`)
)

// localPath returns the path in an address that has no host, or "".
func localPath(address string) string {
	if address = strings.TrimSpace(address); elsewhere.MatchString(address) && !onThisPC.MatchString(address) {
		return ""
	}
	if end := strings.IndexAny(address, "?#"); end >= 0 {
		address = address[:end]
	}
	return strings.ReplaceAll(secret.Unescape(address), `\`, "/")
}

package paging

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// The grammar of RFC 8288, section 3. A comma or a semicolon may stand inside
// the target or inside a quoted value, so the header cannot just be split.
var (
	linkPattern      = regexp.MustCompile(`<([^>]*)>((?:"(?:[^"\\]|\\.)*"|[^,"<])*)`)
	linkParamPattern = regexp.MustCompile(`;\s*([^\s=;]+)\s*=\s*("(?:[^"\\]|\\.)*"|[^\s;]*)`)
)

// NextLink returns the target of the first link whose relation is "next", as it is written.
func NextLink(header http.Header) (string, bool) {
	for _, value := range header["Link"] {
		for _, link := range linkPattern.FindAllStringSubmatch(value, -1) {
			if isNext(link[2]) {
				return strings.TrimSpace(link[1]), true
			}
		}
	}
	return "", false
}

func isNext(params string) bool {
	values := map[string]string{}
	for _, param := range slices.Backward(linkParamPattern.FindAllStringSubmatch(params, -1)) { // the first one counts
		values[strings.ToLower(param[1])] = strings.Trim(param[2], `"'`)
	}
	// With an anchor, the link is about something other than this reply.
	// Sentry always links on, and says whether that has results.
	return values["anchor"] == "" && values["results"] != "false" && slices.Contains(strings.Fields(strings.ToLower(values["rel"])), "next")
}

// countsOn reports whether link differs from u only in a small number, as a page's number or an offset does.
func countsOn(u *url.URL, link string) bool {
	next, err := u.Parse(link)
	if err != nil || smallNumber.ReplaceAllString(next.Path, "") != smallNumber.ReplaceAllString(u.Path, "") {
		return false
	}
	query := u.Query()
	for name, values := range next.Query() {
		if query.Get(name) != values[0] && smallNumber.FindString(values[0]) != values[0] {
			return false
		}
	}
	return true
}

var smallNumber = regexp.MustCompile(`\b\d{1,8}\b`)

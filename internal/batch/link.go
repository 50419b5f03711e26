package batch

import (
	"net/http"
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

// nextLink returns the target of the first link whose relation is "next", as it is written.
func nextLink(header http.Header) (string, bool) {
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
	return values["anchor"] == "" && slices.Contains(strings.Fields(strings.ToLower(values["rel"])), "next")
}

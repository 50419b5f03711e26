package push

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/heed/heed/internal/push/site"
)

// A Pattern picks URLs by their path. In it, * stands for any text, slashes included.
type Pattern struct{ match *regexp.Regexp }

var patternOrigin = regexp.MustCompile(`(?i)^https?://[^/]*`)

// ParsePattern reads a pattern such as /tag/*, or the same as a full URL.
func ParsePattern(text string) (Pattern, error) {
	path := unescaped(patternOrigin.ReplaceAllString(strings.TrimSpace(text), ""))
	if !strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "*") {
		return Pattern{}, fmt.Errorf("%q is not a path: begin it with / or *, as in '/tag/*'", text)
	}
	match, err := regexp.Compile("^" + strings.ReplaceAll(regexp.QuoteMeta(path), `\*`, ".*") + "$")
	return Pattern{match}, err
}

// excludes goes by the path with and without its query, and its last slash.
func (c *Config) excludes(u site.URL) bool {
	return slices.ContainsFunc(c.Exclude, func(p Pattern) bool {
		path, _, _ := strings.Cut(u.Target, "?")
		return p.match.MatchString(unescaped(u.Target)) || p.match.MatchString(unescaped(path)) ||
			p.match.MatchString(unescaped(strings.TrimSuffix(path, "/")+"/")) || p.match.MatchString(unescaped(strings.TrimSuffix(path, "/")))
	})
}

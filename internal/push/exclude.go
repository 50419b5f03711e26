package push

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/heed/heed/internal/push/site"
	"github.com/heed/heed/internal/secret"
)

// A Pattern picks URLs by their path. In it, * stands for any text, slashes included.
type Pattern struct{ match *regexp.Regexp }

var patternOrigin = regexp.MustCompile(`(?i)^https?://[^/]*`)

// ParsePattern reads a pattern such as /tag/*, or the same as a full URL.
func ParsePattern(text string) (Pattern, error) {
	path := secret.Unescape(patternOrigin.ReplaceAllString(strings.TrimSpace(text), ""))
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
		path = secret.Unescape(strings.TrimSuffix(path, "/"))
		return slices.ContainsFunc([]string{secret.Unescape(u.Target), path, path + "/"}, p.match.MatchString)
	})
}

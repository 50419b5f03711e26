package proxy

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/heed/heed/internal/aswritten"
)

// An Upstream is an API that the sidecar forwards to.
type Upstream struct {
	// Name is the first segment of the paths that lead here. An upstream with
	// no name gets all paths.
	Name string
	// URL is the base that paths are added to. Its query is added to each
	// request's, and its user info is sent as Basic authentication.
	URL *url.URL
	// Holds says that the URL or the transport adds a credential: see [HoldsCredential].
	Holds bool
}

var namePattern = regexp.MustCompile(`^([A-Za-z0-9][\w.-]*)?$`)

func (u *Upstream) check() error {
	if !namePattern.MatchString(u.Name) {
		return fmt.Errorf("%q cannot name an upstream: use letters, digits, dots, dashes and underscores", u.Name)
	}
	if aswritten.CheckHTTP(u.URL, nil) != nil {
		return errors.New("an upstream is a URL such as https://api.example.com, starting with http:// or https://")
	}
	return nil
}

// Mount returns the path under which the sidecar serves u, with no final slash.
func (u *Upstream) Mount() string {
	if u.Name == "" {
		return ""
	}
	return "/" + u.Name
}

func (u *Upstream) basePath() string { return strings.TrimSuffix(u.URL.EscapedPath(), "/") }

// placeIn returns the start of a caller's path that stands for u's base path.
func (u *Upstream) placeIn(path string) string {
	return u.Mount() + aswritten.Overlap(u.basePath(), strings.TrimPrefix(path, u.Mount()))
}

// route picks the upstream for a request, and the URL to send it to. Only the
// path and the query come from the caller, each exactly as it was written.
func (s *Server) route(from *url.URL) (*Upstream, *url.URL, *problem) {
	if strings.ContainsAny(from.Path, ".%") && dotDot.MatchString(from.Path) {
		return nil, nil, denied(http.StatusBadRequest, "the path has a .. segment, which could lead outside the upstream's base path: resolve it first")
	}
	aswritten.KeepEscapes(from)
	path := from.EscapedPath()
	name, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	up := s.upstreams[name]
	if up == nil {
		up = s.upstreams[""]
	}
	if up == nil {
		names := strings.Join(slices.Sorted(maps.Keys(s.upstreams)), ", /")
		return nil, nil, denied(http.StatusNotFound, "the path names no upstream: start it with one of /"+names)
	}
	to := &url.URL{Scheme: up.URL.Scheme, Host: up.URL.Host, RawQuery: from.RawQuery, ForceQuery: from.ForceQuery}
	to.RawPath = up.basePath() + strings.TrimPrefix(path, up.placeIn(path))
	to.Path, _ = url.PathUnescape(to.RawPath) // both halves came from EscapedPath
	if up.URL.RawQuery != "" {
		to.RawQuery = strings.TrimSuffix(up.URL.RawQuery+"&"+from.RawQuery, "&")
	}
	return up, to, nil
}

// dotDot matches what some server or other takes for a parent segment: Windows
// splits at backslashes, Tomcat drops what follows a semicolon, and a gateway
// in front of either may decode the path once more.
var dotDot = regexp.MustCompile(`(?i)(^|[/\\]|%2f|%5c)(\.|%2e){2}($|[/\\;]|%2f|%5c|%3b)`)

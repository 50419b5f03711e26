package heed

import (
	"net/url"
	"strings"

	"github.com/heed/heed/internal/secret"
)

// An api is the options given with [For], and the requests that they apply to.
type api struct {
	origin string // or, without "://", a host
	path   string
	opts   []Option

	settings *settings // all the options, applied
}

func newAPI(prefix string, opts []Option) api {
	if u, err := url.Parse(prefix); err == nil && strings.Contains(prefix, "://") {
		return api{origin: secret.Origin(u), path: u.Path, opts: opts}
	}
	host, path, _ := strings.Cut(prefix, "/")
	return api{origin: strings.ToLower(host), path: "/" + path, opts: opts}
}

func (a *api) covers(u *url.URL, origin string) bool {
	sameHost := a.origin == origin || strings.EqualFold(a.origin, u.Host) || strings.EqualFold(a.origin, u.Hostname())
	return sameHost && under(u.Path, a.path)
}

func applyOptions(opts []Option) settings {
	var s settings
	for _, opt := range opts {
		opt(&s)
	}
	for i := range s.apis {
		own := s
		own.apis = nil
		for _, opt := range s.apis[i].opts {
			opt(&own)
		}
		s.apis[i].settings, s.err = &own, own.err
	}
	return s
}

// forURL returns the settings of the API that covers u most closely.
func (s *settings) forURL(u *url.URL, origin string) *settings {
	var best *api
	for i := range s.apis {
		a := &s.apis[i]
		if a.covers(u, origin) && (best == nil || len(a.path) > len(best.path) || len(a.path) == len(best.path) && len(a.origin) >= len(best.origin)) {
			best = a
		}
	}
	if best == nil {
		return s
	}
	return best.settings
}

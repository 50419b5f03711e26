// Package site says when two spellings are one URL, and whether a URL belongs to a site.
package site

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/idna"

	"github.com/heed/heed/internal/secret"
)

// MaxLength is the sitemap protocol's bound on the characters in a URL.
const MaxLength = 2047

// A URL is the address of a page, in ASCII and without a fragment.
type URL struct {
	Scheme string
	Host   string // in lower case, with its port unless that is the default
	// Target is the path and query. Escapes stay as the site wrote them, since
	// an engine may take another spelling for another page.
	Target string
}

// ParseURL reads a full http or https URL, whose text may be raw or percent-encoded.
// Its errors do not quote text.
func ParseURL(text string) (URL, error) {
	text, _, _ = strings.Cut(strings.TrimFunc(text, invisible), "#")
	scheme, rest, _ := strings.Cut(text, "://")
	scheme = strings.ToLower(scheme)
	switch {
	case scheme != "http" && scheme != "https":
		return URL{}, errors.New("not a full URL: begin it with https:// or http://")
	case !utf8.ValidString(rest) || strings.ContainsRune(rest, utf8.RuneError):
		return URL{}, errors.New("the URL's text is garbled: save it as UTF-8, or name the file's encoding with --encoding")
	case strings.ContainsFunc(rest, unicode.IsControl):
		return URL{}, errors.New("the URL has a tab, line break or control character in it: remove that")
	case len(text) > MaxLength && utf8.RuneCountInString(secret.Unescape(text)) > MaxLength: // both spellings fare alike
		return URL{}, fmt.Errorf("the URL is longer than the limit of %d characters", MaxLength)
	}
	authority, target := rest, ""
	if i := strings.IndexAny(rest, "/?"); i >= 0 {
		authority, target = rest[:i], rest[i:]
	}
	host, err := parseHost(scheme, authority)
	if err != nil {
		return URL{}, err
	}
	return URL{scheme, host, "/" + escape(strings.TrimPrefix(target, "/"))}, nil
}

// invisible matches what comes along when an address is copied from a page.
func invisible(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }

// validHost matches a name or an address. url.Parse lets more through, such as "::".
var validHost = regexp.MustCompile(`^([\w.-]+|\[[\da-f:.]+\])$`)

func parseHost(scheme, authority string) (string, error) {
	if strings.Contains(authority, "@") {
		return "", errors.New("the URL has a user name or password in it: remove that")
	}
	errHost := errors.New("the URL's host is not valid")
	u, err := url.Parse("//" + authority)
	if err != nil || u.Hostname() == "" {
		return "", errHost
	}
	port := ":" + u.Port()
	host := strings.ToLower(strings.TrimSuffix(u.Host, port))
	if strings.ContainsFunc(host, func(r rune) bool { return r >= utf8.RuneSelf }) {
		if host, err = idna.Lookup.ToASCII(host); err != nil {
			return "", errHost
		}
	}
	if !validHost.MatchString(host) {
		return "", errHost
	}
	if port == ":" || scheme+port == "http:80" || scheme+port == "https:443" {
		return host, nil
	}
	return host + port, nil
}

var (
	oneEscape  = regexp.MustCompile(`%[[:xdigit:]]{2}`)
	unreserved = regexp.MustCompile(`^[\w.~-]$`)
	// escapeOrUnfit matches an escape, or else a character that a URL may not hold.
	escapeOrUnfit = regexp.MustCompile(oneEscape.String() + `|[^\w.~!$&'()*+,/:;=?@\[\]-]`)
)

// escape percent-encodes what a URL may not hold, and leaves escapes alone.
func escape(target string) string {
	return escapeOrUnfit.ReplaceAllStringFunc(target, func(text string) string {
		if oneEscape.MatchString(text) {
			return text
		}
		return url.PathEscape(text)
	})
}

// String returns the URL as it is submitted.
func (u URL) String() string { return u.Origin() + u.Target }

// Origin returns the scheme and host.
func (u URL) Origin() string { return u.Scheme + "://" + u.Host }

// Key is the same for all spellings of one URL (RFC 3986, section 6.2.2).
func (u URL) Key() string { return u.Origin() + normalize(u.Target) }

func normalize(target string) string {
	return oneEscape.ReplaceAllStringFunc(target, func(escape string) string {
		if plain := secret.Unescape(escape); unreserved.MatchString(plain) {
			return plain
		}
		return strings.ToUpper(escape)
	})
}

// A Site is the pages on one host, or under one of its folders, by http and https alike.
type Site struct {
	Root URL // its Target ends in a slash
	bare bool
}

// Parse reads a site's address, with or without a scheme.
func Parse(text string) (Site, error) {
	text = strings.TrimFunc(text, invisible)
	bare := !strings.Contains(text, "://")
	if bare {
		text = "https://" + text
	}
	root, err := ParseURL(text)
	if err != nil {
		return Site{}, err
	}
	if strings.Contains(root.Target, "?") {
		return Site{}, errors.New("a site's address has no query")
	}
	root.Target = strings.TrimSuffix(normalize(root.Target), "/") + "/"
	return Site{root, bare}, nil
}

// Name identifies the site, whatever its scheme.
func (s Site) Name() string { return s.Root.Host + strings.TrimSuffix(s.Root.Target, "/") }

// String returns the site's address, with a scheme.
func (s Site) String() string { return s.Root.Scheme + "://" + s.Name() }

// Host returns the host, after a scheme only if the user gave one.
func (s Site) Host() string {
	if s.bare {
		return s.Root.Host
	}
	return s.Root.Origin()
}

// Has reports whether u is one of the site's pages.
func (s Site) Has(u URL) bool {
	path, _, _ := strings.Cut(u.Target, "?")
	return u.Host == s.Root.Host && strings.HasPrefix(normalize(path)+"/", s.Root.Target)
}

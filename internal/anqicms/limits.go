package anqicms

import (
	"bytes"
	"context"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/verdict"
)

// DefaultRate stays under the 100 requests in five minutes that the site's
// limiter allows by default, and leaves a few for a browser at the same address.
var DefaultRate = heed.Rate{Count: 90, Per: 5 * time.Minute}

const (
	banLength   = time.Hour // the limiter's default, and its least
	banBasis    = "AnQiCMS ban"
	memoryGuard = 5 * time.Second
	lookupLimit = 3 * time.Second
)

// Hook reads the site's limiter, which sends no Retry-After, and its replies
// that have status 200 and are no answer at all.
func Hook(resp *http.Response, body []byte, v *verdict.Verdict) {
	told := v.HasWait || resp.Header.Get("Retry-After") != "" // by something in front of the site
	isPage := bytes.HasPrefix(bytes.TrimSpace(body), []byte("<"))
	switch {
	case isBan(resp.StatusCode, body):
		if v.Kind = verdict.Limited; !told {
			v.SetWait(banLength, banBasis)
		}
	case resp.StatusCode == http.StatusTooManyRequests && !told:
		// The memory guard refuses everyone, however slowly they go. A web server's limiter sends a page.
		v.MinBackoff = max(v.MinBackoff, memoryGuard)
	case resp.StatusCode == http.StatusOK && (resp.ContentLength == 0 || isPage):
		v.Kind, v.Reason = verdict.ServerError, "not a reply of the import API"
	case resp.StatusCode == http.StatusOK:
		// The import code knows no limits, whatever a document's title or a database error may say.
		v.Kind, v.Alone = verdict.OK, false
	}
}

// isBan reports the limiter's one 429, with which the ban has already begun, and the 403s that follow.
func isBan(status int, body []byte) bool {
	return status == http.StatusTooManyRequests && bytes.Contains(body, []byte("Too many requests from this IP")) ||
		status == http.StatusForbidden && bytes.Contains(body, []byte("Your IP is blocked"))
}

// A Resolver looks up a host's addresses, as [net.Resolver] does.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// Exempt reports whether the limiter leaves alone a client that reaches the site
// at host: over loopback or a private network. In doubt, it does not.
func Exempt(ctx context.Context, resolver Resolver, host string) bool {
	public := func(addr netip.Addr) bool { return !addr.IsLoopback() && !addr.IsPrivate() }
	if addr, err := netip.ParseAddr(host); err == nil {
		return !public(addr)
	}
	if strings.EqualFold(host, "localhost") {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, lookupLimit)
	defer cancel()
	addrs, err := resolver.LookupNetIP(ctx, "ip", host)
	return err == nil && len(addrs) > 0 && !slices.ContainsFunc(addrs, public)
}

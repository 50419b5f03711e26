package limit

import (
	"cmp"
	"crypto/sha256"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/heed/heed/internal/secret"
)

// ByCredential counts by the credential in the named header, such as
// "Authorization" or "X-Api-Key", and by address where there is none. A signed
// request counts by its key's id.
//
// Name the header that you check, and put the limiter after that check: a
// made-up credential has an allowance of its own.
func ByCredential(header string) Option {
	header = http.CanonicalHeaderKey(header)
	return ByKey(func(r *http.Request) string {
		// Only this one value counts, or a client could shed its count by
		// sending a second credential that nobody checks.
		value := r.Header.Get(header)
		alone := &http.Request{URL: &url.URL{}, Header: http.Header{header: {value}}}
		return cmp.Or(secret.Fingerprint(alone), value)
	})
}

// ByKey counts by what key returns, such as the id of the signed-in user, and
// by address where it returns "". Only a hash of the key is kept.
func ByKey(key func(*http.Request) string) Option { return func(l *Limiter) { l.key = key } }

// TrustProxies names the networks of your own reverse proxies. A request from
// one of them counts by the last address in X-Forwarded-For that is not theirs.
// Without this option that header is ignored, since any client can write it.
func TrustProxies(networks ...netip.Prefix) Option {
	return func(l *Limiter) { l.proxies = append(l.proxies, networks...) }
}

// A client is a hash of whatever requests are counted by, so it is of a fixed
// size and gives no credential away.
type client [16]byte

func (l *Limiter) client(r *http.Request) client {
	name := ""
	if l.key != nil {
		name = l.key(r)
	}
	if name != "" {
		name = "key " + name
	} else {
		name = "address " + network(l.address(r)).String()
	}
	sum := sha256.Sum256([]byte(name))
	return client(sum[:len(client{})])
}

// address returns the request's sender. Requests that have no IP address, as
// on a Unix socket, all get the zero one.
func (l *Limiter) address(r *http.Request) netip.Addr {
	addr := parseAddress(r.RemoteAddr)
	if !l.trusts(addr) {
		return addr
	}
	hops := strings.Split(strings.Join(r.Header.Values("X-Forwarded-For"), ","), ",")
	for _, hop := range slices.Backward(hops) {
		from := parseAddress(strings.TrimSpace(hop))
		if !from.IsValid() {
			break
		}
		if addr = from; !l.trusts(addr) {
			break
		}
	}
	return addr
}

func (l *Limiter) trusts(addr netip.Addr) bool {
	return slices.ContainsFunc(l.proxies, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// parseAddress reads an IP address, with or without a port.
func parseAddress(text string) netip.Addr {
	addr, _ := netip.ParseAddr(text)
	if withPort, err := netip.ParseAddrPort(text); err == nil {
		addr = withPort.Addr()
	}
	return addr.Unmap().WithZone("")
}

// network is what one subscriber controls: an IPv4 address, or an IPv6 /64.
func network(addr netip.Addr) netip.Prefix {
	prefix, _ := addr.Prefix(min(addr.BitLen(), 64))
	return prefix
}

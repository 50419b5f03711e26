package proxy

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// guard refuses what the sidecar must not act on: a request meant for a
// forward proxy, one from a stranger, or one that a web page made a browser send.
func (s *Server) guard(r *http.Request) *problem {
	switch {
	case r.Method == http.MethodConnect || !strings.HasPrefix(r.RequestURI, "/"):
		return denied(http.StatusBadRequest, "this is not a forward proxy: use its address as the API's base URL, not as HTTP_PROXY")
	case s.Token == "" && !isLoopback(hostname(r.Host)):
		// After DNS rebinding a page is same-origin with the sidecar, and only Host gives it away.
		return denied(http.StatusForbidden, "the Host header must be localhost or a loopback address: to use another name, give the sidecar a token")
	case r.URL.Path == HealthPath:
		return nil
	case s.Token != "" && !s.takeToken(r):
		return denied(http.StatusUnauthorized, "send the sidecar's token as the API key, or in a "+headerToken+" header")
	case s.Token == "" && crossSite(r):
		return denied(http.StatusForbidden, "a request from another site's page is refused: leave out the Origin header, or give the sidecar a token")
	}
	return nil
}

// crossSite is stricter than [http.CrossOriginProtection], which lets a GET
// through: here a GET spends quota, perhaps under the sidecar's credential.
func crossSite(r *http.Request) bool {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "", "none", "same-origin":
		origin := r.Header.Get("Origin")
		return origin != "" && !strings.EqualFold(origin, "http://"+r.Host)
	}
	return true
}

func hostname(hostPort string) string { return (&url.URL{Host: hostPort}).Hostname() }

func isLoopback(host string) bool {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.IsLoopback()
	}
	return strings.EqualFold(strings.TrimSuffix(host, "."), "localhost")
}

// Package secret recognises credentials in requests, and keeps them out of
// scope names, logs, errors and results.
package secret

import (
	"slices"
	"strings"
)

// A rank says how well a value tells whose request this is. Only the values of
// the highest rank in a request go into its fingerprint: splitting one quota
// into two scopes sends requests early, while joining two only slows them.
type rank int

const (
	public   rank = iota
	volatile      // secret, but it changes between requests or is not the origin's
	cookie        // may rotate
	likely        // named like a credential, and like other things too: in doubt
	certain
	keyID // names the key that signed the request
)

// IsHeader reports whether a request header may carry a secret. Not all such
// headers tell scopes apart: see [Fingerprint].
func IsHeader(name string) bool { return headerRank(name) != public }

// IsParam reports whether a query parameter may carry a credential or a signature.
func IsParam(name string) bool { return paramRank(name) != public }

func headerRank(name string) rank {
	switch name { // the commonest, spared the rules
	case "Accept", "Accept-Encoding", "Accept-Language", "Content-Length", "Content-Type", "User-Agent":
		return public
	case "Authorization", "X-Api-Key":
		return certain
	}
	var buf [maxName]byte
	folded := fold(buf[:0], name)
	switch n := string(folded); {
	case n == "cookie":
		return cookie
	case n == "setcookie", n == "dpop", n == "xwsse", strings.HasPrefix(n, "proxyauth"), strings.HasPrefix(n, "xproxy") && nameRank(n) != public:
		return volatile
	case strings.HasSuffix(n, "key") && nameRank(n) == public && !hasAny(n, notCredentials):
		return likely // APIs put their own name before "-Key"
	default:
		return nameRank(n)
	}
}

func paramRank(name string) rank {
	switch name { // the commonest, spared the rules
	case "i", "id", "n", "q", "query", "page", "per_page", "limit", "offset", "cursor", "sort", "fields", "format":
		return public
	}
	var buf [maxName]byte
	folded := fold(buf[:0], name)
	switch n := string(folded); n {
	case "xamzcredential", "xgoogcredential", "xosscredential", "googleaccessid", "keypairid", "qak":
		return keyID
	case "key", "appid", "ak", "wskey", "pass", "pwd", "accountkey", "clientkey", "licensekey", "servicekey", "userkey":
		return likely
	case "sig":
		return volatile
	default:
		return nameRank(n)
	}
}

// nameRank holds the rules that headers and parameters have in common.
func nameRank(n string) rank {
	switch {
	case strings.HasSuffix(n, "token"):
		return tokenRank(strings.TrimSuffix(n, "token"))
	case strings.HasSuffix(n, "key"):
		if endsInAny(strings.TrimSuffix(n, "key"), keyKinds) {
			return certain
		}
	case endsInAny(n, []string{"authorization", "secret", "password", "passwd", "passphrase", "accesskeyid", "apikeyid", "secretid"}):
		return certain
	case endsInAny(n, []string{"auth", "authentication", "credential", "credentials", "jwt", "bearer", "sessionid"}):
		return likely
	case endsInAny(n, []string{"signature", "accesssign", "apisign", "hmac", "csrf", "xsrf"}), n == "sign":
		return volatile
	}
	return public
}

// tokenRank ranks a name that ends in "token" by what comes before.
func tokenRank(kind string) rank {
	switch {
	case hasAny(kind, []string{"csrf", "xsrf", "authenticity", "verification", "captcha"}):
		return volatile
	case endsInAny(kind, tokenKinds):
		return certain
	case hasAny(kind, notCredentials), endsInAny(kind, []string{"client", "from", "to", "max", "min"}) && !strings.HasPrefix(kind, "x"):
		return public
	default:
		return likely
	}
}

var (
	keyKinds = []string{
		"api", "access", "account", "admin", "app", "application", "auth", "client", "consumer", "developer",
		"functions", "license", "master", "private", "secret", "service", "subscription", "user",
	}
	tokenKinds = []string{"api", "access", "auth", "bearer", "private", "secret"}
	// notCredentials mark the keys and tokens that name a page, a request or a record.
	notCredentials = []string{
		"page", "paging", "pagination", "next", "prev", "continu", "cursor", "scroll", "skip", "start", "after",
		"before", "offset", "marker", "resum", "sync", "delta", "idempoten", "dedup", "request", "correlation",
		"trace", "lock", "cache", "surrogate", "partition", "shard", "routing", "sort", "object", "websocket",
	}
)

// maxName is as much of a name as the rules look at.
const maxName = 32

// fold appends name's last letters and digits in lower case, so that api_key,
// Api-Key and apiKey read alike.
func fold(dst []byte, name string) []byte {
	for i := max(0, len(name)-maxName); i < len(name); i++ {
		switch c := name[i]; {
		case 'A' <= c && c <= 'Z':
			dst = append(dst, c+'a'-'A')
		case 'a' <= c && c <= 'z', '0' <= c && c <= '9':
			dst = append(dst, c)
		}
	}
	return dst
}

func endsInAny(s string, suffixes []string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(s, suffix) })
}

func hasAny(s string, parts []string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}

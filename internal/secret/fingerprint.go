package secret

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"slices"
	"strings"
)

// Fingerprint returns twelve hex digits that stand for req's credential and
// do not reveal it, or "" if req has none.
//
// A credential has the same fingerprint in a header, the user info or the
// query. A signed request is known by its key's id. Signatures, CSRF tokens and
// the proxy's credential never count, and session cookies only when there is
// nothing else. A value in doubt counts only if it has a known token's shape
// or was [Declare]d, and nothing is certain.
func Fingerprint(req *http.Request) string { return FingerprintWith(req, nil) }

// FingerprintWith is [Fingerprint], but if req's headers and URL have no
// credential it looks for one in what body returns: a form or JSON.
func FingerprintWith(req *http.Request, body func() string) string {
	var found credentials
	for name, values := range req.Header {
		if r := headerRank(name); r > volatile {
			for _, value := range values {
				if r != likely || vendorHeaders[name] || hasScheme(value) || namesCaller(req, name, value) {
					found.addHeader(r, name, value)
				}
			}
		}
	}
	if u := req.URL; u != nil {
		if u.User != nil && req.Header.Get("Authorization") == "" {
			password, _ := u.User.Password() // as http.Client will send it
			found.add(certain, base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)))
		}
		found.addQuery(req)
		if found.rank < likely {
			if token, shared := tokenInPath(u.Path); !shared {
				found.add(likely, token)
			}
		}
	}
	if found.rank < likely && body != nil {
		for _, v := range BodyValues(body()) {
			if v.Kind == Certain || v.Kind == Token && !shapeOf(v.Text).shared {
				found.add(likely, v.Text)
			}
		}
	}
	if found.n == 0 {
		return ""
	}
	for _, name := range accountHeaders {
		if account := req.Header[name]; len(account) > 0 {
			found.add(found.rank, account[0])
		}
	}
	return digest(found.values[:found.n])
}

// namesCaller reports whether a value in doubt has a limit of its own.
func namesCaller(req *http.Request, name, value string) bool {
	s := shapeOf(value)
	return s != nil && !s.shared || isDeclared(req.Context(), name)
}

// credentials collects the distinct values of the highest rank seen, sorted,
// since the order of headers is random. It keeps the first few and never allocates.
type credentials struct {
	rank   rank
	n      int
	values [6]string
}

func (c *credentials) add(r rank, value string) {
	if r < c.rank || value == "" {
		return
	}
	if r > c.rank {
		c.rank, c.n = r, 0
	}
	if i, seen := slices.BinarySearch(c.values[:c.n], value); !seen && i < len(c.values) {
		copy(c.values[i+1:], c.values[i:])
		c.values[i] = value
		c.n = min(c.n+1, len(c.values))
	}
}

func (c *credentials) addHeader(r rank, name, value string) {
	value = strings.TrimSpace(value)
	switch {
	case r == cookie:
		c.addCookies(value)
	case strings.EqualFold(name, "Authorization"):
		c.addAuthorization(value)
	default:
		c.add(r, value)
	}
}

// addCookies takes session cookies only. The rest are preferences, analytics
// and load balancers' marks, which change without the caller changing.
func (c *credentials) addCookies(header string) {
	if c.rank > cookie {
		return
	}
	for pair := range strings.SplitSeq(header, ";") {
		name, value, _ := strings.Cut(pair, "=")
		name = strings.ToLower(strings.TrimSpace(name))
		if r := paramRank(name); r > volatile || r == public && hasAny(name, []string{"sess", "sid", "auth", "login", "logged"}) {
			c.add(cookie, value)
		}
	}
}

func (c *credentials) addQuery(req *http.Request) {
	for query := req.URL.RawQuery; query != ""; {
		var pair string
		pair, query, _ = strings.Cut(query, "&")
		name, value, _ := strings.Cut(pair, "=")
		r := paramRank(name)
		if r <= volatile {
			continue
		}
		if value = Unescape(value); r == likely && !namesCaller(req, name, value) {
			continue
		}
		if r == keyID {
			value, _, _ = strings.Cut(value, "/") // the date and region follow
		}
		c.add(r, value)
	}
}

func (c *credentials) addAuthorization(header string) {
	scheme, rest, ok := strings.Cut(header, " ")
	if !ok {
		scheme, rest = "", header
	}
	rest = strings.TrimSpace(rest)
	switch {
	case isOneOf(scheme, "Bearer", "Basic", "Token", "Bot", "Key", "ApiKey", "Api-Key"):
		c.add(certain, rest)
	case c.addSigned(rest):
	case strings.HasPrefix(rest, "bce-auth-"): // Baidu Cloud: version/id/time/…/signature
		_, rest, _ = strings.Cut(rest, "/")
		id, _, _ := strings.Cut(rest, "/")
		c.add(keyID, id)
	case scheme != "" && strings.Index(rest, ":") > 0: // "AWS id:signature", Azure's SharedKey and their like
		id, _, _ := strings.Cut(rest, ":")
		c.add(keyID, id)
	default:
		c.add(certain, rest)
	}
}

// addSigned takes the key's id from a list of parameters, as in SigV4, OAuth 1,
// Digest, Hawk and HTTP signatures. It reports whether there was one.
func (c *credentials) addSigned(params string) (found bool) {
	for params != "" {
		var param string
		param, params = cutParam(params)
		name, value, _ := strings.Cut(strings.TrimSpace(param), "=")
		value = strings.Trim(value, `"`)
		if strings.EqualFold(name, "Credential") {
			value, _, _ = strings.Cut(value, "/") // the date and region follow
		}
		if value != "" && isOneOf(name, "Credential", "oauth_consumer_key", "oauth_token", "keyId", "id",
			"username", "Access", "apiKey", "client_token", "access_token", "q-ak") {
			c.add(keyID, value)
			found = true
		}
	}
	return found
}

// cutParam cuts at the first separator that is not within quotes.
func cutParam(params string) (first, rest string) {
	quoted := false
	for i := range len(params) {
		switch params[i] {
		case '"':
			quoted = !quoted
		case ',', ';', '&':
			if !quoted {
				return params[:i], params[i+1:]
			}
		}
	}
	return params, ""
}

func isOneOf(s string, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(s, name) })
}

func digest(values []string) string {
	// The prefix keeps the digest from matching one that an API stores for the same token.
	text := append(make([]byte, 0, 512), "heed"...)
	for _, value := range values {
		text = append(append(text, 0), value...)
	}
	sum := sha256.Sum256(text)
	return string(hex.AppendEncode(text[:0], sum[:6]))
}

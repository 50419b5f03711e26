package proxy

import (
	"crypto/subtle"
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/heed/heed/internal/secret"
)

// minUnmistakable is the length from which the token will not turn up as data by chance.
const minUnmistakable = 16

// takeToken reports whether r has the sidecar's token, as Heed-Token or wherever
// an SDK puts its API key. It removes each such key, so that the token goes no
// further and the sidecar's own credential takes its place.
func (s *Server) takeToken(r *http.Request) (found bool) {
	anywhere := len(s.Token) >= minUnmistakable
	for name, values := range r.Header {
		if (anywhere || name == headerToken || secret.IsHeader(name)) && slices.ContainsFunc(values, s.inHeader) {
			delete(r.Header, name)
			found = true
		}
	}
	r.URL.RawQuery = strings.Join(slices.DeleteFunc(strings.Split(r.URL.RawQuery, "&"), func(field string) bool {
		name, value, _ := strings.Cut(field, "=")
		plain, _ := url.QueryUnescape(value)
		isKey := (anywhere || secret.IsParam(name)) && (s.isToken(value) || s.isToken(plain))
		found = found || isKey
		return isKey
	}), "&")
	return found
}

// inHeader finds the token alone, after a scheme such as Bearer, in Token token="…", or as either half of Basic.
func (s *Server) inHeader(value string) bool {
	scheme, rest, _ := strings.Cut(value, " ")
	rest = strings.TrimSpace(rest)
	_, parameter, _ := strings.Cut(rest, "=")
	places := []string{value, rest, strings.Trim(parameter, `"`)}
	if strings.EqualFold(scheme, "Basic") {
		pair, _ := base64.StdEncoding.DecodeString(rest)
		user, password, _ := strings.Cut(string(pair), ":")
		places = append(places, user, password)
	}
	return slices.ContainsFunc(places, s.isToken)
}

func (s *Server) isToken(text string) bool {
	return subtle.ConstantTimeCompare([]byte(text), []byte(s.Token)) == 1
}

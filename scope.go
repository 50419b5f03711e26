package heed

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/payload"
	"github.com/heed/heed/internal/secret"
)

// A Scope says which requests share a limit. The zero value is the default:
// those with the same origin and credential. The outgoing proxy is never part of it,
// nor is a value that is only named like a credential, such as ?key=PROJ-1.
type Scope struct {
	// Name puts all requests in one scope of that name, whatever their origin
	// and credential.
	Name string
	// Host leaves the credential out, for a limit on the address or the account.
	Host bool
	// Paths gives the requests under each of these prefixes a scope of their own.
	// A segment that is * stands for any, and each value has its own: "/channels/*".
	Paths []string
	// Endpoint gives each method and path a scope of its own. Paths that differ
	// only in ids, which are segments with a digit in them, are one endpoint.
	Endpoint bool
	// Field gives each value of this field of a JSON body a scope of its own.
	// Dots reach into nested objects.
	Field string
}

// ParseScope reads a comma-separated list of "credential" (the default),
// "host", "endpoint", "name:LABEL", "path:/PREFIX" and "body:FIELD".
func ParseScope(text string) (Scope, error) {
	var s Scope
	for part := range strings.SplitSeq(text, ",") {
		kind, value, _ := strings.Cut(strings.TrimSpace(part), ":")
		switch {
		case kind == "credential" && value == "":
		case kind == "host" && value == "":
			s.Host = true
		case kind == "endpoint" && value == "":
			s.Endpoint = true
		case kind == "name" && value != "":
			s.Name = value
		case kind == "path" && strings.HasPrefix(value, "/"):
			s.Paths = append(s.Paths, value)
		case kind == "body" && value != "":
			s.Field = value
		default:
			return Scope{}, fmt.Errorf("%q is not a scope: use credential, host, endpoint, name:LABEL, path:/PREFIX or body:FIELD", part)
		}
	}
	return s, nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Scope) UnmarshalText(text []byte) (err error) {
	*s, err = ParseScope(string(text))
	return err
}

// name returns the name of req's scope. What comes from a path or a body is
// hashed, since it might be a secret.
func (s *Scope) name(req *http.Request, origin string, body *payload.Body) string {
	name, prefix := cmp.Or(s.Name, origin), ""
	for _, p := range s.Paths {
		if start := startOf(req.URL.Path, p); len(start) > len(prefix) {
			prefix = start
		}
	}
	if prefix != "" {
		masked := secret.Path(prefix)
		if name += masked; masked != prefix {
			name += "~" + digest(prefix)
		}
	}
	if s.Endpoint {
		method := cmp.Or(req.Method, http.MethodGet)
		name += fmt.Sprintf("~endpoint=%08x", gate.RouteOf(method, req.URL.Path, "").Endpoint>>32)
	}
	if s.Field != "" {
		if value := gjson.GetBytes(body.JSON(), s.Field); value.Exists() {
			name += "~" + s.Field + "=" + digest(value.String())
		}
	}
	if s.Name == "" && !s.Host {
		if fingerprint := secret.FingerprintWith(req, body.Fields); fingerprint != "" {
			name += "#" + fingerprint
		}
	}
	return name
}

// startOf returns pattern with each * replaced by path's segment, or "" if path does not lie under that.
func startOf(path, pattern string) string {
	if strings.Contains(pattern, "*") {
		want, have := strings.Split(pattern, "/"), strings.Split(path, "/")
		for i := range min(len(want), len(have)) {
			if want[i] == "*" {
				want[i] = have[i]
			}
		}
		pattern = strings.Join(want, "/")
	}
	if !under(path, pattern) {
		return ""
	}
	return pattern
}

// under reports whether path is prefix or lies below it.
func under(path, prefix string) bool {
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(prefix, "/"))
	return ok && (rest == "" || rest[0] == '/')
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:4])
}

package heed

import (
	"fmt"
	"strings"
)

// A Scope says which requests share a limit. The zero value is the default:
// those with the same origin and credential. The outgoing proxy is never part of it.
type Scope struct {
	// Name puts all requests in one scope of that name, whatever their origin
	// and credential.
	Name string
	// Host leaves the credential out, for a limit on the address or the account.
	Host bool
	// Paths gives the requests under each of these prefixes a scope of their own.
	Paths []string
	// Field gives each value of this field of a JSON body a scope of its own.
	// Dots reach into nested objects.
	Field string
}

// ParseScope reads a comma-separated list of "credential" (the default),
// "host", "name:LABEL", "path:/PREFIX" and "body:FIELD".
func ParseScope(text string) (Scope, error) {
	var s Scope
	for part := range strings.SplitSeq(text, ",") {
		kind, value, _ := strings.Cut(strings.TrimSpace(part), ":")
		switch {
		case kind == "credential" && value == "":
		case kind == "host" && value == "":
			s.Host = true
		case kind == "name" && value != "":
			s.Name = value
		case kind == "path" && strings.HasPrefix(value, "/"):
			s.Paths = append(s.Paths, value)
		case kind == "body" && value != "":
			s.Field = value
		default:
			return Scope{}, fmt.Errorf("%q is not a scope: use credential, host, name:LABEL, path:/PREFIX or body:FIELD", part)
		}
	}
	return s, nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Scope) UnmarshalText(text []byte) (err error) {
	*s, err = ParseScope(string(text))
	return err
}

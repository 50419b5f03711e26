package cli

import (
	"net/url"
	"slices"
	"strings"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/config"
	"github.com/heed/heed/internal/secret"
)

const scopeNameHelp = `Name a scope as 'heed status' shows it, or by the part after its #. A URL, a host
or the name of an API in heed.toml stands for every scope there.`

// A scopeName is a user's word for one scope or several.
type scopeName struct {
	word        string
	url, origin string // if the word is a URL or names an API
}

func parseScopeName(word string, cfg *config.Config) scopeName {
	address := word
	if api := cfg.APIs[word]; api != nil {
		address = api.URL
	}
	// With a fingerprint it is a scope's full name, and means that one alone.
	if u, err := url.Parse(address); err == nil && u.Host != "" && !strings.Contains(address, "#") {
		return scopeName{word, address, secret.Origin(u)}
	}
	return scopeName{word: word}
}

// exactName returns a word that means the scope alone. The one with no
// credential is named like its origin, so it takes a # with nothing after it.
func exactName(scope heed.Status) string {
	if scope.Scope == scope.Origin {
		return scope.Scope + "#"
	}
	return scope.Scope
}

// origins returns the whole origins that the name stands for, given the scopes that it picked.
func (n scopeName) origins(picked []heed.Status) (origins []string) {
	for _, s := range picked {
		if exactName(s) != n.word && n.matches(s.Origin, s.Origin) {
			origins = append(origins, s.Origin)
		}
	}
	if len(picked) > 0 {
		return origins
	}
	if n.origin != "" {
		return []string{n.origin}
	}
	u, err := url.Parse("https://" + n.word)
	if err != nil || u.Host != n.word || !strings.ContainsAny(n.word, ".:") {
		return nil
	}
	return []string{secret.Origin(u), secret.Origin(&url.URL{Scheme: "http", Host: u.Host})}
}

// pick returns the scopes that the name covers. The full name of a scope under
// a path is also a URL, and then means that scope alone.
func (n scopeName) pick(scopes []heed.Status) []heed.Status {
	if i := slices.IndexFunc(scopes, func(s heed.Status) bool { return exactName(s) == n.word }); i >= 0 {
		return scopes[i : i+1]
	}
	return slices.DeleteFunc(scopes, func(s heed.Status) bool { return !n.matches(s.Scope, s.Origin) })
}

// matches reports whether the name covers a scope, which was used at origin.
func (n scopeName) matches(scope, origin string) bool {
	if strings.TrimSuffix(n.word, "#") == scope || strings.HasSuffix(scope, "#"+strings.TrimPrefix(n.word, "#")) {
		return true
	}
	if n.origin != "" {
		return n.origin == origin
	}
	u, err := url.Parse(origin)
	return err == nil && u.Host != "" && (strings.EqualFold(n.word, u.Host) || strings.EqualFold(n.word, u.Hostname()))
}

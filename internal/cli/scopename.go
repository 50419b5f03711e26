package cli

import (
	"net/url"
	"strings"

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
	// With a fragment or a space it is a scope's full name, and means that one alone.
	if u, err := url.Parse(address); err == nil && u.Host != "" && !strings.ContainsAny(address, "# ") {
		return scopeName{word, address, secret.Origin(u)}
	}
	return scopeName{word: word}
}

// matches reports whether the name covers a scope, which was used at origin.
func (n scopeName) matches(scope, origin string) bool {
	if n.word == scope || strings.HasSuffix(scope, "#"+strings.TrimPrefix(n.word, "#")) {
		return true
	}
	if n.origin != "" {
		return n.origin == origin
	}
	u, err := url.Parse(origin)
	return err == nil && u.Host != "" && (strings.EqualFold(n.word, u.Host) || strings.EqualFold(n.word, u.Hostname()))
}

package config

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/aswritten"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/internal/token"
	"github.com/heed/heed/verdict"
)

// An API is one [api.NAME] table: the settings for the requests under its URL.
type API struct {
	Name string `toml:"-"`
	URL  string `toml:"url"`
	Shared

	IdempotencyHeader string   `toml:"idempotency_header"`
	KeyLifetime       duration `toml:"key_lifetime"`
	Repeatable        bool     `toml:"repeatable"`
	Codes             []code   `toml:"codes"`

	// Headers and Query may refer to environment variables, as ${NAME}.
	Headers map[string]string `toml:"headers"`
	Query   map[string]string `toml:"query"`

	OAuth        *oauth  `toml:"oauth2"`
	TokenCommand command `toml:"token_command"`

	client    token.Client  // OAuth, filled in
	clientErr error         // or why it could not be
	tokens    *token.Source // nil for none

	prefix string // URL in the form that requests are compared with
	rows   verdict.Codes
	getenv func(string) string
}

func (a *API) check() error {
	u, err := aswritten.ParseHTTP(a.URL)
	switch {
	case err != nil:
		return errors.New(`it needs a url with a scheme and a host, such as url = "https://api.example.com"`)
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return errors.New("its url can have only a scheme, a host and a path: put credentials under headers or query")
	case a.IdempotencyHeader != "" && !httpguts.ValidHeaderFieldName(a.IdempotencyHeader):
		return errors.New(`idempotency_header is the name of a header, such as "Idempotency-Key"`)
	}
	a.prefix = secret.Origin(u) + strings.TrimRight(u.Path, "/")
	for name := range a.Headers {
		if !httpguts.ValidHeaderFieldName(name) {
			return errors.New(`a header's name has a space or a colon in it: write headers = { Name = "value" }`)
		}
	}
	for i, code := range a.Codes {
		if err := code.check(); err != nil {
			return fmt.Errorf("code %d: %w", i+1, err)
		}
		a.rows = append(a.rows, code.row(fmt.Sprintf("%s, code %d of [api.%s]", Name, i+1, a.Name)))
	}
	if a.OAuth != nil {
		a.client, a.clientErr = a.OAuth.client(a.getenv)
	}
	return a.checkTokens()
}

func (a *API) options() []heed.Option {
	opts := a.Shared.options()
	if a.IdempotencyHeader != "" {
		opts = append(opts, heed.WithIdempotencyKeys(a.IdempotencyHeader))
	}
	if a.KeyLifetime != 0 {
		// Zero would mean the default, and the user means that keys do not last at all.
		opts = append(opts, heed.WithKeyLifetime(max(time.Duration(a.KeyLifetime), time.Nanosecond)))
	}
	if a.Repeatable {
		opts = append(opts, heed.WithRepeatable())
	}
	if len(a.Codes) > 0 {
		opts = append(opts, heed.WithHook(a.Hook))
	}
	return opts
}

// Match returns the API with the longest URL that u is under, or nil.
func (c *Config) Match(u *url.URL) *API {
	if len(c.longestFirst) == 0 {
		return nil
	}
	target := secret.Origin(u) + u.Path
	for _, api := range c.longestFirst {
		if rest, ok := strings.CutPrefix(target, api.prefix); ok && (rest == "" || rest[0] == '/') {
			return api
		}
	}
	return nil
}

// Authorize returns req with its API's headers, query parameters and token, apart
// from those that it has already. It does not change req itself.
func (c *Config) Authorize(req *http.Request) (*http.Request, error) {
	api := c.Match(req.URL)
	// Left to the transport, a proxy that cannot be filled in would pass for an outage.
	if strings.Contains(string(c.proxyOf(api)), "${") {
		if _, err := c.ProxyFor(req); err != nil {
			return nil, &CredentialError{"proxy", err}
		}
	}
	if files := c.certificatesOf(api); files != (Certificates{}) {
		if _, err := c.load(files); err != nil {
			return nil, &CredentialError{"certificates", err}
		}
	}
	if api == nil || len(api.Headers)+len(api.Query)+len(api.IdempotencyHeader)+len(api.TokenCommand) == 0 && api.OAuth == nil {
		return req, nil
	}
	req = req.Clone(aswritten.WithNames(req.Context(), api.namesToAdd(req.Header)...))
	req = req.WithContext(secret.Declare(req.Context(), slices.AppendSeq(slices.Collect(maps.Keys(api.Headers)), maps.Keys(api.Query))...))
	err := errors.Join(api.addHeaders(req), api.addQuery(req.URL))
	if err == nil {
		req, err = api.addToken(req)
	}
	if err != nil {
		return nil, &CredentialError{"[api." + api.Name + "]", err}
	}
	return req, nil
}

// namesToAdd spells, as the file does, the headers that heed may add to the given ones.
func (a *API) namesToAdd(given http.Header) []string {
	return slices.DeleteFunc(append(slices.Collect(maps.Keys(a.Headers)), a.IdempotencyHeader), func(name string) bool {
		return name == "" || given.Values(name) != nil
	})
}

func (a *API) addHeaders(req *http.Request) error {
	if req.Header == nil {
		req.Header = http.Header{}
	}
	for name, template := range a.Headers {
		name = http.CanonicalHeaderKey(name)
		if _, given := req.Header[name]; given || name == "Authorization" && req.URL.User != nil {
			continue
		}
		value, err := expand(template, a.getenv)
		if err != nil {
			return err
		}
		if err := aswritten.AddHeader(req.Header, name, value); err != nil {
			return err
		}
	}
	return nil
}

// addQuery appends, so that the rest of the query keeps its order and spelling.
func (a *API) addQuery(u *url.URL) error {
	given, added := u.Query(), url.Values{}
	for name, template := range a.Query {
		if given.Has(name) {
			continue
		}
		value, err := expand(template, a.getenv)
		if err != nil {
			return err
		}
		added.Set(name, value)
	}
	if len(added) > 0 {
		u.RawQuery = strings.TrimPrefix(u.RawQuery+"&"+added.Encode(), "&")
	}
	return nil
}

// A CredentialError reports a request that was not sent because its
// headers, query parameters, token, certificates or proxy could not be filled in.
type CredentialError struct {
	Setting string
	Err     error
}

func (e *CredentialError) Error() string {
	return fmt.Sprintf("%s: %s: %v", Name, e.Setting, e.Err)
}

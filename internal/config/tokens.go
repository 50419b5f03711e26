package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/aswritten"
	"github.com/heed/heed/internal/token"
	"github.com/heed/heed/internal/wire"
)

// oauth is an API's oauth2 table. Its values may refer to environment variables.
type oauth struct {
	TokenURL     string            `toml:"token_url"`
	ClientID     string            `toml:"client_id"`
	ClientSecret string            `toml:"client_secret"`
	Scopes       list[string]      `toml:"scopes"`
	RefreshToken string            `toml:"refresh_token"`
	Params       map[string]string `toml:"params"`
}

func (a *API) checkTokens() error {
	o, ways := a.OAuth, 0
	for name := range a.Headers {
		if http.CanonicalHeaderKey(name) == "Authorization" {
			ways = 1
		}
	}
	if o != nil {
		ways++
	}
	switch {
	case ways+min(len(a.TokenCommand), 1) > 1:
		return errors.New("oauth2, token_command and an Authorization header each give the credential: keep one")
	case o == nil:
	case o.TokenURL == "" || o.ClientID == "":
		return errors.New("oauth2 needs a token_url and a client_id")
	case o.RefreshToken != "" && len(o.Params) > 0:
		return errors.New("oauth2's params are not sent with a refresh_token: remove them")
	}
	return nil
}

// client fills in the table's variables.
func (o *oauth) client(getenv func(string) string) (c token.Client, err error) {
	fill := func(template string) string {
		text, unset := expand(template, getenv)
		err = cmp.Or(err, unset)
		return text
	}
	c = token.Client{ID: fill(o.ClientID), Secret: fill(o.ClientSecret), RefreshToken: fill(o.RefreshToken), Params: url.Values{}}
	for _, scope := range o.Scopes {
		c.Scopes = append(c.Scopes, fill(scope))
	}
	for name, value := range o.Params {
		c.Params.Set(name, fill(value))
	}
	address, invalid := aswritten.ParseHTTP(fill(o.TokenURL))
	if c.URL = address; err == nil && invalid != nil {
		err = errors.New(`token_url needs a scheme and a host, as in "https://login.example.com/oauth/token"`)
	}
	return c, err
}

// SignIn readies the APIs' tokens, which are asked for through transport when they are first needed,
// and kept in dir. What a command has to say goes to stderr. The caller closes what is returned.
func (c *Config) SignIn(transport *heed.Transport, dir string, stderr io.Writer) (sources []io.Closer) {
	for _, api := range c.longestFirst {
		switch {
		case len(api.TokenCommand) > 0:
			api.tokens = token.FromCommand(fmt.Sprintf("token_command of [api.%s]", api.Name), api.TokenCommand, stderr)
		case api.OAuth != nil && api.clientErr == nil:
			api.tokens = token.FromOAuth(fmt.Sprintf("oauth2 of [api.%s]", api.Name), api.client, transport, dir)
		default:
			continue
		}
		sources = append(sources, api.tokens)
	}
	return sources
}

// addToken gives req a stand-in for the API's token, unless it has a credential of its own.
func (a *API) addToken(req *http.Request) (*http.Request, error) {
	if _, given := req.Header["Authorization"]; given || req.URL.User != nil {
		return req, nil
	} else if a.tokens == nil {
		return req, a.clientErr
	}
	return wire.WithTokens(req, a.tokens), nil
}

// reaching returns the API whose proxy and certificates a request for u uses: its own, or the one whose tokens come from there.
func (c *Config) reaching(u *url.URL) *API {
	if api := c.Match(u); api != nil {
		return api
	}
	for _, api := range c.longestFirst {
		if api.client.URL != nil && api.client.URL.String() == u.String() {
			return api
		}
	}
	return nil
}

package config

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// A Proxy is an outgoing proxy's URL, "direct" for none, or empty when not set.
type Proxy string

const direct Proxy = "direct"

// UnmarshalText checks the URL, unless it waits for an environment variable.
func (p *Proxy) UnmarshalText(text []byte) error {
	*p = Proxy(text)
	if variable.Match(text) {
		return nil
	}
	_, err := p.URL()
	return err
}

// URL returns the proxy's URL, or nil for none. As for curl, the scheme defaults to http.
func (p Proxy) URL() (*url.URL, error) {
	if p == direct || p == "" {
		return nil, nil
	}
	text := string(p)
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, u.Scheme) {
		// The value is left out, since it may hold a password.
		return nil, errors.New(`the proxy must be "direct" or an http, https or socks5 URL with a host; percent-encode any odd character in its password`)
	}
	return u, nil
}

// UseProxy replaces every proxy in the file with the one given, or with none if that is empty.
func (c *Config) UseProxy(proxy Proxy) error {
	c.Proxy = cmp.Or(proxy, direct)
	for _, api := range c.APIs {
		api.Proxy = ""
	}
	_, err := proxy.URL()
	return err
}

// ProxyFor is a proxy function for [http.Transport]. It takes the API's setting,
// else the file's, else the environment's.
func (c *Config) ProxyFor(req *http.Request) (*url.URL, error) {
	proxy := c.proxyOf(c.reaching(req.URL))
	if proxy == "" {
		return http.ProxyFromEnvironment(req)
	}
	text, err := expand(string(proxy), c.getenv)
	if err != nil {
		return nil, err
	}
	return Proxy(text).URL()
}

func (c *Config) proxyOf(api *API) Proxy {
	if api != nil && api.Proxy != "" {
		return api.Proxy
	}
	return c.Proxy
}

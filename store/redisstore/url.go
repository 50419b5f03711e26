package redisstore

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"
)

// A config is what a URL says.
type config struct {
	name    string // the URL without its user and parameters
	prefix  string
	timeout time.Duration
	options valkey.ClientOption
}

var (
	tlsParams = []string{"ca_file", "cert_file", "key_file", "server_name"}
	params    = slices.Concat([]string{"addr", "db", "master_set", "sentinel_username", "sentinel_password", "prefix", "timeout"}, tlsParams)
)

// parseURL's errors follow the words "the Redis URL". They quote none of it:
// in a malformed URL any part may be a piece of the password.
func parseURL(raw string) (config, error) {
	raw = strings.TrimSpace(raw) // secrets kept in files end in a newline
	u, query, err := splitURL(raw)
	if err != nil {
		return config{}, err
	}
	options, err := valkey.ParseURL(raw)
	if err != nil || options.SelectDB < 0 {
		return config{}, errors.New("may have only a database number after the host, as in redis://host:6379/0")
	}
	if options.Password == "" && options.Username != "" && !strings.Contains(u.User.String(), ":") {
		options.Username, options.Password = "", options.Username // as redis-cli reads redis://password@host
	}
	c := config{name: u.Scheme + "://" + options.InitAddress[0], prefix: cmp.Or(query.Get("prefix"), "heed"), options: options}
	if u.Scheme != "unix" && slices.ContainsFunc(options.InitAddress, badPort) {
		return config{}, errors.New("has a port that is not between 1 and 65535")
	}
	if strings.ContainsAny(c.prefix, "{}") {
		return config{}, errors.New("has a brace in its prefix: leave it out")
	}
	if c.timeout, err = time.ParseDuration(cmp.Or(query.Get("timeout"), "1s")); err != nil || c.timeout <= 0 {
		return config{}, errors.New("has a timeout that is not a length of time, such as 500ms or 2s")
	}
	if err := configureTLS(options.TLSConfig, query); err != nil {
		return config{}, err
	}
	c.tune(query)
	return c, nil
}

// splitURL refuses what valkey.ParseURL would ignore or misread.
func splitURL(raw string) (*url.URL, url.Values, error) {
	scheme, _, _ := strings.Cut(raw, "://")
	if scheme == raw || !slices.Contains([]string{"redis", "rediss", "valkey", "valkeys", "unix"}, strings.ToLower(scheme)) {
		return nil, nil, errors.New("must start with redis://, or with rediss:// for TLS")
	}
	malformed := errors.New("is malformed: write redis://user:password@host:port, and percent-encode any of / ? # @ % in a password")
	u, err := url.Parse(raw)
	if err != nil || strings.Contains(raw, "#") || strings.Contains(u.EscapedPath()+u.RawQuery, "@") {
		return nil, nil, malformed
	}
	query, err := url.ParseQuery(strings.ReplaceAll(u.RawQuery, "+", "%2B")) // in a password, + is no space
	switch {
	case err != nil:
		return nil, nil, malformed
	case strings.Contains(u.Host, ","):
		return nil, nil, errors.New("may have one host: give the others as ?addr=host:port&addr=host:port")
	case u.Scheme == "unix" && u.Path == "", u.Scheme != "unix" && u.Host == "":
		return nil, nil, errors.New("names no server")
	}
	for name := range query {
		if !slices.Contains(params, name) {
			return nil, nil, fmt.Errorf("has a parameter that is not one of %s", strings.Join(params, ", "))
		}
	}
	return u, query, nil
}

func badPort(addr string) bool {
	_, port, _ := net.SplitHostPort(addr)
	n, err := strconv.ParseUint(port, 10, 16)
	return err != nil || n == 0
}

func configureTLS(c *tls.Config, query url.Values) error {
	if c == nil {
		if slices.ContainsFunc(tlsParams, query.Has) {
			return errors.New("has TLS parameters, so it must start with rediss://")
		}
		return nil
	}
	if query.Has("server_name") {
		c.ServerName = query.Get("server_name") // if empty, each node's own
	}
	if query.Has("ca_file") {
		pem, err := os.ReadFile(query.Get("ca_file"))
		if err != nil {
			return fmt.Errorf("has a ca_file that cannot be read: %w", err)
		}
		if c.RootCAs = x509.NewCertPool(); !c.RootCAs.AppendCertsFromPEM(pem) {
			return errors.New("has a ca_file with no PEM certificate in it")
		}
	}
	if query.Has("cert_file") || query.Has("key_file") {
		cert, err := tls.LoadX509KeyPair(query.Get("cert_file"), cmp.Or(query.Get("key_file"), query.Get("cert_file")))
		if err != nil {
			return fmt.Errorf("has a cert_file and key_file that cannot be used: %w", err)
		}
		c.Certificates = []tls.Certificate{cert}
	}
	return nil
}

// tune fits the client to a few small commands at a time.
func (c *config) tune(query url.Values) {
	o := &c.options
	o.ClientName = "heed"
	o.DisableCache = true
	o.DisableRetry = true
	o.PipelineMultiplex = -1 // one connection
	o.RingScaleEachConn = 8
	o.ReadBufferEachConn, o.WriteBufferEachConn = 32<<10, 32<<10
	o.ConnWriteTimeout = c.timeout
	o.Dialer.Timeout = 3 * c.timeout // DNS, TCP and TLS; callers do not wait this long
	o.Sentinel.Dialer, o.Sentinel.TLSConfig = o.Dialer, o.TLSConfig
	o.Sentinel.Username, o.Sentinel.Password = query.Get("sentinel_username"), query.Get("sentinel_password")
}

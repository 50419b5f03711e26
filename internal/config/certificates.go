package config

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"sync"

	"github.com/heed/heed/internal/wire"
)

// Certificates names the PEM files of a private authority and of a client certificate.
type Certificates struct {
	CA   string `toml:"ca_file"`
	Cert string `toml:"cert_file"`
	Key  string `toml:"key_file"` // unless it is in Cert
}

var errLoneKey = errors.New("a key is given without its certificate: add --cert or cert_file")

// over returns c, with the authority or the client certificate of others where it has none.
func (c Certificates) over(others Certificates) Certificates {
	if c.CA = cmp.Or(c.CA, others.CA); c.Cert == "" && c.Key == "" {
		c.Cert, c.Key = others.Cert, others.Key
	}
	return c
}

// UseCertificates has the given files win over all of heed.toml's, once it has checked them.
func (c *Config) UseCertificates(given Certificates) (err error) {
	for _, path := range []*string{&given.CA, &given.Cert, &given.Key} {
		if *path != "" && err == nil {
			*path, err = filepath.Abs(*path)
		}
	}
	if err == nil {
		c.given = given
		_, err = c.load(given)
	}
	return err
}

func (c *Config) certificatesOf(api *API) Certificates {
	if api == nil {
		return c.given.over(c.Certificates)
	}
	return c.given.over(api.over(c.Certificates))
}

// HasCertificate reports whether requests for u present a client certificate.
func (c *Config) HasCertificate(u *url.URL) bool { return c.certificatesOf(c.Match(u)).Cert != "" }

// ClientName tells this set of client certificates from others. It is empty if there are none.
func (c *Config) ClientName() string {
	var all []byte
	for _, api := range slices.Concat([]*API{nil}, c.longestFirst) {
		if loaded, err := c.load(c.certificatesOf(api)); err == nil && len(loaded.Certificates) > 0 {
			all = append(all, loaded.Certificates[0].Certificate[0]...)
		}
	}
	if all == nil {
		return ""
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(all))
}

// load reads a set of files once, when a request first needs them, so that one API's missing file stops no other.
func (c *Config) load(files Certificates) (*tls.Config, error) {
	read, ok := c.loaded.Load(files)
	if !ok {
		read, _ = c.loaded.LoadOrStore(files, sync.OnceValues(func() (*tls.Config, error) { return files.read(c.readNamed) }))
	}
	return read.(func() (*tls.Config, error))()
}

// readNamed reads a file that heed.toml names, from heed.toml's own folder.
func (c *Config) readNamed(template string) ([]byte, error) {
	path, err := expand(template, c.getenv)
	if err != nil {
		return nil, err
	} else if !filepath.IsAbs(path) {
		path = filepath.Join(c.dir, path)
	}
	return readText(path)
}

func (c Certificates) read(readFile func(string) ([]byte, error)) (*tls.Config, error) {
	settings := new(tls.Config)
	if c.CA != "" {
		text, err := readFile(c.CA)
		if err != nil {
			return nil, err
		}
		if settings.RootCAs = x509.NewCertPool(); !settings.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("%s has no PEM certificate in it: convert a binary one with 'openssl x509 -inform der'", c.CA)
		}
	}
	if c.Cert == "" && c.Key != "" {
		return nil, errLoneKey
	} else if c.Cert == "" {
		return settings, nil
	}
	keyFile := cmp.Or(c.Key, c.Cert)
	cert, certErr := readFile(c.Cert)
	key, keyErr := readFile(keyFile)
	switch {
	case certErr != nil || keyErr != nil:
		return nil, cmp.Or(certErr, keyErr)
	case !bytes.Contains(cert, []byte("CERTIFICATE-----")):
		return nil, fmt.Errorf("%s has no PEM certificate in it: convert a .p12 or .pfx with 'openssl pkcs12 -nodes'", c.Cert)
	case !bytes.Contains(key, []byte("PRIVATE KEY-----")):
		return nil, fmt.Errorf("%s has no PEM private key in it: name the key's file with --key or key_file", keyFile)
	case bytes.Contains(key, []byte("ENCRYPTED PRIVATE KEY-----")), bytes.Contains(key, []byte(",ENCRYPTED")):
		return nil, fmt.Errorf("the key in %s has a password: make a copy without one with 'openssl pkey'", keyFile)
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("%s and %s are not a certificate and its key: %w", c.Cert, keyFile, err)
	}
	// It is held back from a server that lists other authorities. Node's then refuses with an alert, where it would just hang up.
	settings.Certificates = []tls.Certificate{pair}
	return settings, nil
}

// Connections returns a transport that sends through base, or through a copy that has a request's certificates.
func (c *Config) Connections(base *http.Transport) http.RoundTripper {
	return &router{config: c, base: base}
}

// A router is a [wire.Router]. A connection made with one certificate must not carry another's requests.
type router struct {
	config *Config
	base   *http.Transport
	copies sync.Map // by Certificates
}

func (r *router) For(req *http.Request) http.RoundTripper {
	files := r.config.certificatesOf(r.config.reaching(req.URL))
	if files == (Certificates{}) {
		return r.base
	} else if known, ok := r.copies.Load(files); ok {
		return known.(*http.Transport)
	}
	loaded, err := r.config.load(files)
	if err != nil {
		return unusable{err}
	}
	own := r.base.Clone()
	own.TLSClientConfig = loaded.Clone()
	own.TLSClientConfig.InsecureSkipVerify = r.base.TLSClientConfig != nil && r.base.TLSClientConfig.InsecureSkipVerify
	known, _ := r.copies.LoadOrStore(files, own)
	return known.(*http.Transport)
}

func (r *router) RoundTrip(req *http.Request) (*http.Response, error) {
	return r.For(req).RoundTrip(req)
}

func (r *router) CloseIdleConnections() {
	r.base.CloseIdleConnections()
	for _, own := range r.copies.Range {
		own.(*http.Transport).CloseIdleConnections()
	}
}

// unusable stands for a transport whose files could not be read.
type unusable struct{ err error }

func (u unusable) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil {
		req.Body.Close()
	}
	return nil, &wire.CertificateError{Err: u.err}
}

package cli

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heed/heed/internal/testenv"
)

// certify writes NAME.pem and NAME.key, for a certificate that is its own authority.
func (d jobDir) certify(name string) tls.Certificate {
	public, private, err := ed25519.GenerateKey(nil)
	testenv.Must(d, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	testenv.Must(d, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	testenv.Must(d, err)
	d.write(name+".pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})))
	d.write(name+".key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	pair, err := tls.X509KeyPair(d.read(name+".pem"), d.read(name+".key"))
	testenv.Must(d, err)
	return pair
}

// serveMutual starts a server with ca.pem, which takes the named clients and answers with the caller's name.
func (d jobDir) serveMutual(version uint16, http2 bool, clients ...string) (url string, served *atomic.Int32) {
	served = new(atomic.Int32)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		served.Add(1)
		w.Header().Set("Cache-Control", "max-age=600")
		fmt.Fprint(w, "hello ", r.TLS.PeerCertificates[0].Subject.CommonName)
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{d.certify("ca")}, MaxVersion: version, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
	for _, name := range clients {
		server.TLS.ClientCAs.AddCert(d.certify(name).Leaf)
	}
	server.EnableHTTP2, server.Config.ErrorLog = http2, log.New(io.Discard, "", 0)
	server.StartTLS()
	d.Cleanup(server.Close)
	return server.URL, served
}

func TestRefusedHandshakeLeavesRowsPending(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		for _, http2 := range []bool{false, true} {
			t.Run(fmt.Sprint(tls.VersionName(version), " h2=", http2), func(t *testing.T) {
				d := newJobDir(t)
				url, served := d.serveMutual(version, http2, "client")
				d.certify("stranger")
				var rows []string
				for i, size := range []int{1, 2 << 20, 10, 100_000, 20, 30} { // a large body's write fails before the alert is read
					rows = append(rows, fmt.Sprintf(`{"url":"%s/%d","body":"%s"}`, url, i, strings.Repeat("x", size)))
				}
				d.write("in.jsonl", append(rows, `{"url":"`+url+`/read"}`)...)
				d.run().exits(exitPerson, "7 pending", "is not trusted", "--cacert")
				d.run("--cacert", "ca.pem").exits(exitPerson, "7 pending", "may want a client certificate", "--cert")
				d.run("--cacert", "ca.pem", "--cert", "stranger.pem", "--key", "stranger.key").exits(exitPerson, "7 pending", `refused the client certificate "CN=stranger"`)
				d.start("fetch", "--cacert", "ca.pem", "-d", "a=1", url).exits(exitPerson, "not sent", "--cert")
				d.run("--cacert", "ca.pem", "--cert", "client.pem", "--key", "client.key").exits(0, "7 done")
				if got := served.Load(); got != 7 {
					t.Errorf("%d requests were served, want 7", got)
				}
			})
		}
	}
}

func TestEachAPIHasItsOwnCertificate(t *testing.T) {
	d := newJobDir(t)
	url, _ := d.serveMutual(tls.VersionTLS13, true, "ada", "bob")
	d.write("both.pem", "\ufeff"+strings.ReplaceAll(string(d.read("bob.pem"))+string(d.read("bob.key")), "\n", "\r\n"))
	d.write("heed.toml", `ca_file = "ca.pem"`,
		`[api.a]`, `url = "`+url+`/a"`, `cert_file = "ada.pem"`, `key_file = "ada.key"`,
		`[api.b]`, `url = "`+url+`/b"`, `cert_file = "both.pem"`,
		`[api.c]`, `url = "`+url+`/c"`, `cert_file = "missing.pem"`)
	d.write("in.jsonl", url+"/a", url+"/b")
	d.run("--config", "heed.toml", "--workers", "1").exits(0)
	if got := d.results("out.jsonl"); string(got[0].Body)+string(got[1].Body) != `"hello ada""hello bob"` {
		t.Errorf("got %s", d.read("out.jsonl"))
	}
	fetch := func(args ...string) *jobProcess {
		return d.start(append([]string{"fetch", "--config", "heed.toml", "--cache"}, args...)...)
	}
	fetch(url+"/a").exits(0, "hello ada")
	fetch(url+"/a", "--cert", "both.pem").exits(0, "hello bob")
	fetch(url+"/c").exits(exitUsage, "missing.pem")
	fetch(url, "--cert", "ada.pem").exits(exitUsage, "no PEM private key")
	fetch(url, "--cert", "ada.pem", "--key", "bob.key").exits(exitUsage, "not a certificate and its key")
	fetch(url, "--key", "ada.key").exits(exitUsage, "without its certificate")
	fetch(url, "--cacert", "heed.toml").exits(exitUsage, "no PEM certificate")
	d.start("proxy", "--config", "heed.toml", "--upstream", "a", "--listen", "127.0.0.1:0").exits(exitUsage, "HEED_PROXY_TOKEN")
}

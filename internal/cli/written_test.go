package cli

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// serveRaw starts a server that answers 200, and returns its URL and what it has been sent so far, byte for byte.
func (d jobDir) serveRaw() (url string, sent func() string) {
	listener, err := new(net.ListenConfig).Listen(d.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		d.Fatal(err)
	}
	d.Cleanup(func() { listener.Close() })
	var mu sync.Mutex
	var text bytes.Buffer
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			var request bytes.Buffer
			if req, err := http.ReadRequest(bufio.NewReader(io.TeeReader(conn, &request))); err == nil {
				_, _ = io.Copy(io.Discard, req.Body)
			}
			mu.Lock()
			text.Write(request.Bytes())
			mu.Unlock()
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
			conn.Close()
		}
	}()
	return "http://" + listener.Addr().String(), func() string {
		mu.Lock()
		defer mu.Unlock()
		defer text.Reset()
		return text.String()
	}
}

func (d jobDir) wantOnce(text string, parts ...string) {
	d.Helper()
	for _, part := range parts {
		if strings.Count(text, part) != 1 {
			d.Errorf("want %q once in:\n%s", part, text)
		}
	}
}

func TestPathsAndHeadersGoAsWritten(t *testing.T) {
	d := newJobDir(t)
	url, sent := d.serveRaw()
	d.write("heed.toml", "[api.a]", `url = "`+url+`"`, `idempotency_header = "x-request-ID"`, `headers = { api_key = "abcdefgh1234" }`)
	d.write("in.jsonl", `{"url":"/a%2Fя","headers":{"SOAPAction":"x","content-type":"text/xml"},"json":1}`)
	d.run("--config", "heed.toml", "--base-url", url+"/v%2F|", "-H", "x-tenant: 7").exits(0)
	d.wantOnce(sent(), "POST /v%2F%7C/a%2F%D1%8F ", "\nSOAPAction: x", "\ncontent-type: text/xml", "ype:", "\nx-tenant: 7", "\napi_key: ", "\nx-request-ID: ")
	d.start("fetch", "--config", "heed.toml", "-H", "SOAPAction: x", "-H", "API_KEY: mine", url+"/a%2fb|c").exits(0)
	d.wantOnce(sent(), "GET /a%2fb%7Cc ", "\nSOAPAction: x", "\nAPI_KEY: mine")
}

func TestCellsGoAsWritten(t *testing.T) {
	d := newJobDir(t)
	url, sent := d.serveRaw()
	d.write("a.csv", "n,note\r", "\" 1 \",\" up\r\ndown\rand\nout \"\r", " 2 , padded ")
	d.start("run", "a.csv", "--url", url, "--json-body", `{"n":{n},"note":"{note}"}`).exits(0)
	d.wantOnce(sent(), `{"n":1,"note":" up\r\ndown\rand\nout "}`, `{"n":2,"note":"padded"}`)
	d.write("b.jsonl", `{"id":" b ","code":"  pass\n"}`)
	d.start("run", "b.jsonl", "--url", url+"/?q={code}", "--form", "code={code}", "-H", "X-Code: {code}").exits(0)
	d.wantOnce(sent(), "/?q=%20%20pass%0A ", "\ncode=%20%20pass%0A", "X-Code: pass\r")
	d.write("c.csv", "url,body", url+",\"a\r\nb\r\n\"")
	d.start("run", "c.csv").exits(0)
	d.wantOnce(sent(), "\r\n\r\na\r\nb\r\n")
}

// The ledgers are those of finished jobs, from a heed that trimmed cells and encoded paths afresh.
func TestRowsThatNowGoDifferentlyAreNotSentAgain(t *testing.T) {
	d := newJobDir(t)
	proxy, sent := d.serveRaw()
	for name, job := range map[string][]string{
		"cells.csv": {
			"n,note\r\n1,\"up\r\ndown \"\r\n2,\" say \"\"hi\"\"\"\r\n3,plain\r\n4,new",
			"--url", "http://api.test/n", "--json-body", `{"note":"{note}","q":"{ a(s:\"{note}\"){ id } }"}`,
		},
		"table.csv": {"id,url,body\r\na,http://api.test/t,\" up\r\ndown\r\n\"\r\nb,http://api.test/t,new"},
		"paths.jsonl": {
			`{"method":"POST","url":"/docs%2Fотчёт(1)"}` + "\n" + `{"method":"POST","url":"/b"}` + "\n" + `{"method":"POST","url":"/new"}`,
			"--base-url", "http://api.test/я(2)",
		},
	} {
		results := strings.TrimSuffix(name, filepath.Ext(name))
		packed, err := os.ReadFile("testdata/written/" + results + ".ledger.gz")
		if err != nil {
			t.Fatal(err)
		}
		unpacker, err := gzip.NewReader(bytes.NewReader(packed))
		if err != nil {
			t.Fatal(err)
		}
		ledger, _ := io.ReadAll(unpacker)
		if err := os.WriteFile(filepath.Join(d.path, results+".ledger"), ledger, 0o600); err != nil {
			t.Fatal(err)
		}
		d.write(name, job[0])
		d.start(append([]string{"run", name, "-o", results, "--proxy", proxy}, job[1:]...)...).exits(0)
		if got := sent(); strings.Count(got, "POST ") != 1 || !strings.Contains(got, "new") {
			t.Errorf("%s: want only the new row, and sent:\n%s", name, got)
		}
	}
}

func TestRedirectsKeepEscapesAndCookies(t *testing.T) {
	d := newJobDir(t)
	var home *jobAPI
	other := d.serve(func(w http.ResponseWriter, r *http.Request, _ int) {
		if r.Header.Get("Cookie") != "" {
			t.Errorf("another origin got the cookie %s", r.Header.Get("Cookie"))
		}
		w.Header().Set("Set-Cookie", "other=1")
		w.Header().Set("Location", home.URL+"/end%2Fa|b")
		w.WriteHeader(http.StatusFound)
	})
	home = d.serve(func(w http.ResponseWriter, r *http.Request, _ int) {
		switch cookie := r.Header.Get("Cookie"); {
		case r.URL.Path == "/in/start" && cookie == "mine=1; s=old":
			w.Header().Set("Set-Cookie", "s=new")
			http.Redirect(w, r, "/next", http.StatusFound)
		case r.URL.Path == "/next" && cookie == "mine=1; s=new":
			http.Redirect(w, r, other.URL, http.StatusFound)
		case r.RequestURI != "/end%2Fa%7Cb" || cookie != "s=new":
			t.Errorf("%s came with %q", r.RequestURI, cookie)
		}
	})
	d.write("in.jsonl", `{"id":"a","url":"`+home.URL+`/in/start"}`, `{"id":"b","url":"`+home.URL+`/in/start"}`)
	d.run("-H", "Cookie: mine=1; s=old", "--workers", "1").exits(0)
	if want := `"final_url":"` + home.URL + `/end%2Fa%7Cb"`; bytes.Count(d.read("out.jsonl"), []byte(want)) != 2 {
		t.Errorf("want %s in %s", want, d.read("out.jsonl"))
	}
	d.start("fetch", "-L", "-H", "Cookie: mine=1; s=old", home.URL+"/in/start").exits(0)
	d.wantSent(home, map[string]int{"GET /end/a|b": 3})
}

func TestARedirectsCookieIsNoWayRoundAWait(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(func(w http.ResponseWriter, r *http.Request, nth int) {
		if r.URL.Path == "/start" {
			w.Header().Set("Set-Cookie", fmt.Sprint("session=0123456789abcdef", nth))
			http.Redirect(w, r, "/limited", http.StatusFound)
			return
		}
		w.Header().Set("Retry-After", "3600")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	for range 2 {
		d.start("fetch", "-L", api.URL+"/start").exits(exitDeferred)
	}
	d.wantSent(api, map[string]int{"GET /start": 1, "GET /limited": 1})
}

func TestFetchThroughAProxyThatForbidsTheTunnel(t *testing.T) {
	d := newJobDir(t)
	proxy := d.serve(func(w http.ResponseWriter, _ *http.Request, _ int) { w.WriteHeader(http.StatusForbidden) })
	d.start("fetch", "-x", proxy.URL, "https://api.test/").exits(exitPerson, "403", "allows this host")
}

package heed_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/testenv"
	"github.com/heed/heed/store"
	"github.com/heed/heed/verdict"
)

// These tests use real connections, because what net/http does by itself matters.

// A server counts its requests, and gives each to its handler with that number.
type server struct {
	*httptest.Server
	requests, open atomic.Int32
}

func unstartedServer(t *testing.T, handle func(n int32, w http.ResponseWriter, r *http.Request)) *server {
	s := new(server)
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(s.requests.Add(1), w, r) }))
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		s.open.Add(map[http.ConnState]int32{http.StateNew: 1, http.StateClosed: -1, http.StateHijacked: -1}[state])
	}
	t.Cleanup(s.Close)
	return s
}

func startServer(t *testing.T, handle func(n int32, w http.ResponseWriter, r *http.Request)) *server {
	s := unstartedServer(t, handle)
	s.Start()
	return s
}

// isolated returns a client with a store of its own, since a port may have been another test's.
func isolated(t *testing.T, base http.RoundTripper) *http.Client {
	client := &http.Client{Transport: heed.NewTransport(base, heed.WithStore(store.NewMemory()))}
	t.Cleanup(client.CloseIdleConnections)
	return client
}

func post(ctx context.Context, client *http.Client, url, body string, header http.Header) result {
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	req.Header = header
	return resultOf(client.Do(req))
}

func refuse(w http.ResponseWriter, wait string) {
	w.Header().Set("Retry-After", wait)
	w.WriteHeader(http.StatusTooManyRequests)
}

func TestNetHTTPResendsNoWriteByItself(t *testing.T) {
	for _, key := range []string{"X-No-Key", "X-Idempotency-Key", "Idempotency-Key"} {
		for _, body := range []string{"", "order"} {
			t.Run(key+" "+body, func(t *testing.T) {
				s := startServer(t, func(n int32, _ http.ResponseWriter, r *http.Request) {
					if got, _ := io.ReadAll(r.Body); string(got) != body || r.ContentLength != int64(len(body)) || r.Header.Get(key) != "k1" {
						t.Errorf("got %q, of length %d, with %v", got, r.ContentLength, r.Header)
					}
					if n == 2 {
						panic(http.ErrAbortHandler)
					}
				})
				client, header := isolated(t, nil), http.Header{key: {"k1"}}
				wantStatus(t, post(t.Context(), client, s.URL, body, header), 200) // warms the connection

				var report heed.Report
				r := post(heed.WithCall(t.Context(), heed.Call{Report: &report}), client, s.URL, body, header)
				if key == "Idempotency-Key" {
					wantStatus(t, r, 200)
				} else {
					_ = wantError[*heed.UncertainError](t, r)
				}
				if seen := int(s.requests.Load()) - 1; seen != report.Attempts {
					t.Errorf("the server saw %d requests, and heed sent %d", seen, report.Attempts)
				}
			})
		}
	}
}

func TestAWriteIsSentAgainAfterARefusedDial(t *testing.T) {
	s, nobody := startServer(t, func(int32, http.ResponseWriter, *http.Request) {}), testenv.FreeAddr(t)
	var dials atomic.Int32
	client := isolated(t, &http.Transport{DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		if dials.Add(1) == 1 {
			address = nobody
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}})
	if wantStatus(t, post(t.Context(), client, s.URL, "order", nil), 200); s.requests.Load() != 1 {
		t.Errorf("%d requests", s.requests.Load())
	}
}

// The kinds of HTTP/2 frame.
const dataFrame, headersFrame, resetFrame, settingsFrame, goAwayFrame = 0, 1, 3, 4, 7

func frame(kind, flags, stream byte, payload ...byte) []byte {
	return append([]byte{0, 0, byte(len(payload)), kind, flags, 0, 0, 0, stream}, payload...)
}

// serveHTTP2 takes one request on each connection. It answers the nth with the given frames, and the others with 200.
func serveHTTP2(listener net.Listener, n int, nth []byte, bodies chan<- string) {
	const endStream, endHeaders, status200 = 1, 4, 0x88
	for ; ; n-- {
		answer := frame(headersFrame, endStream|endHeaders, 1, status200)
		if n == 1 {
			answer = nth
		}
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		conn.Write(frame(settingsFrame, 0, 0))
		io.Copy(io.Discard, io.LimitReader(conn, 24)) // the preface
		var body []byte
		for head := make([]byte, 9); head[3] > headersFrame || head[4]&endStream == 0; {
			if _, err := io.ReadFull(conn, head); err != nil {
				break
			}
			if payload, _ := io.ReadAll(io.LimitReader(conn, int64(head[1])<<8|int64(head[2]))); head[3] == dataFrame {
				body = append(body, payload...)
			}
		}
		bodies <- string(body)
		conn.Write(answer)
		_ = conn.(*net.TCPConn).CloseWrite()
		go func() { io.Copy(io.Discard, conn); conn.Close() }()
	}
}

func TestAWriteOverHTTP2IsSentAgainOnlyIfUnprocessed(t *testing.T) {
	const protocolError, refusedStream = 1, 7
	upTo := func(stream byte) []byte { return frame(goAwayFrame, 0, 0, 0, 0, 0, stream, 0, 0, 0, 0) }
	reset := func(code byte) []byte { return append(upTo(1), frame(resetFrame, 0, 1, 0, 0, 0, code)...) }
	for name, c := range map[string]struct {
		answer  []byte
		body    string
		header  http.Header
		wrapped bool
		sent    int
	}{
		"above GOAWAY's last stream":     {upTo(0), "order", nil, false, 2},
		"the same with a key":            {upTo(0), "order", http.Header{"X-Idempotency-Key": {"k1"}}, false, 2},
		"the same, a wrapped base":       {upTo(0), "order", nil, true, 2},
		"GOAWAY's last stream":           {upTo(1), "order", nil, false, 1},
		"REFUSED_STREAM":                 {reset(refusedStream), "order", nil, false, 2},
		"PROTOCOL_ERROR":                 {reset(protocolError), "order", nil, false, 1},
		"PROTOCOL_ERROR, a wrapped base": {reset(protocolError), "order", nil, true, 1},
		"PROTOCOL_ERROR, no body":        {reset(protocolError), "", nil, false, 1},

		"later, no body: above GOAWAY's last stream": {upTo(0), "", nil, false, 2},
		"later, no body: GOAWAY's last stream":       {upTo(1), "", nil, false, 1},
		"later, no body: REFUSED_STREAM":             {reset(refusedStream), "", nil, false, 2},
		"later, no body: PROTOCOL_ERROR":             {reset(protocolError), "", nil, false, 1},
	} {
		t.Run(name, func(t *testing.T) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			defer listener.Close()
			bodies := make(chan string, 10)
			earlier := strings.Count(name, "later")
			go serveHTTP2(listener, earlier+1, c.answer, bodies)
			direct := &http.Transport{Protocols: new(http.Protocols)}
			direct.Protocols.SetUnencryptedHTTP2(true)
			var base http.RoundTripper = direct
			if c.wrapped {
				base = struct{ http.RoundTripper }{direct}
			}

			client, address := isolated(t, base), "http://"+listener.Addr().String()
			for range earlier {
				wantStatus(t, resultOf(client.Get(address)), 200)
				<-bodies
			}
			if r := post(t.Context(), client, address, c.body, c.header); c.sent == 2 {
				wantStatus(t, r, 200)
			} else {
				_ = wantError[*heed.UncertainError](t, r)
			}
			if len(bodies) != c.sent {
				t.Fatalf("sent %d times, want %d", len(bodies), c.sent)
			}
			for range c.sent {
				if body := <-bodies; body != c.body {
					t.Errorf("sent %q", body)
				}
			}
		})
	}
}

// throughProxies returns a client for origin that takes the proxies in turn.
func throughProxies(t *testing.T, origin *server, proxies ...*server) *http.Client {
	base := origin.Client().Transport.(*http.Transport).Clone()
	var turn atomic.Int32
	base.Proxy = func(*http.Request) (*url.URL, error) {
		return url.Parse(strings.Replace(proxies[int(turn.Add(1)-1)%len(proxies)].URL, "//", "//session:MARKER@", 1))
	}
	return isolated(t, base)
}

func tunnelTo(origin *server, w http.ResponseWriter) {
	far, err := net.Dial("tcp", origin.Listener.Addr().String())
	if err != nil {
		panic(err)
	}
	defer far.Close()
	near, _, _ := http.NewResponseController(w).Hijack()
	defer near.Close()
	io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { io.Copy(far, near); far.Close() }()
	io.Copy(near, far)
}

func TestWritesWithNoBodyKeepTheirFormAndTheirWayOverHTTP2(t *testing.T) {
	for _, proxied := range []bool{false, true} {
		origin := unstartedServer(t, func(_ int32, _ http.ResponseWriter, r *http.Request) {
			if r.ProtoMajor != 2 || r.Header.Get("Content-Length") != "0" {
				t.Errorf("got %s with %v", r.Proto, r.Header)
			}
		})
		origin.EnableHTTP2 = true
		origin.StartTLS()
		proxy := startServer(t, func(_ int32, w http.ResponseWriter, _ *http.Request) { tunnelTo(origin, w) })
		base := &http.Transport{Proxy: func(req *http.Request) (*url.URL, error) {
			if proxied == (req.URL.Port() == "") { // the host alone would get the other choice
				return nil, nil
			}
			return url.Parse(proxy.URL)
		}}
		base.CloseIdleConnections() // has net/http set up HTTP/2, as it does for a transport with no TLS settings
		base.TLSClientConfig.RootCAs = origin.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
		client := isolated(t, base)
		for range 5 {
			wantStatus(t, post(t.Context(), client, origin.URL, "", nil), 200)
		}
		if open, tunnels := origin.open.Load(), proxy.requests.Load(); open > 2 || proxied && tunnels != open || !proxied && tunnels > 0 {
			t.Errorf("proxied %v: %d connections, %d of them tunnels", proxied, open, tunnels)
		}
	}
}

func TestARefusedTunnel(t *testing.T) {
	origin := unstartedServer(t, func(int32, http.ResponseWriter, *http.Request) {})
	origin.StartTLS()

	t.Run("is waited for, at the same proxy", func(t *testing.T) {
		proxy := startServer(t, func(n int32, w http.ResponseWriter, _ *http.Request) {
			if n == 1 {
				refuse(w, "0.2")
			} else {
				tunnelTo(origin, w)
			}
		})
		other := startServer(t, func(int32, http.ResponseWriter, *http.Request) { t.Error("heed went round the limit") })
		began := time.Now()
		wantStatus(t, post(t.Context(), throughProxies(t, origin, proxy, other), origin.URL, "order", nil), 200)
		if time.Since(began) < 200*ms || origin.requests.Load() != 1 {
			t.Errorf("%d requests after %v", origin.requests.Load(), time.Since(began))
		}
	})
	t.Run("pauses the proxy and not the origin", func(t *testing.T) {
		proxy := startServer(t, func(_ int32, w http.ResponseWriter, _ *http.Request) { refuse(w, "3600") })
		client := throughProxies(t, origin, proxy)
		for range 2 {
			e := wantError[*heed.DeferredError](t, post(t.Context(), client, origin.URL, "order", nil))
			if e.Source != heed.SourceProxy || e.Scope != "proxy:"+proxy.URL || strings.Contains(e.Error(), "MARKER") || proxy.requests.Load() != 1 {
				t.Errorf("got %v after %d tries", e, proxy.requests.Load())
			}
		}
		req, _ := http.NewRequest(http.MethodGet, origin.URL, nil)
		if o, err := client.Transport.(*heed.Transport).Peek(req); err != nil || !o.At.IsZero() {
			t.Errorf("the origin: %+v, %v", o, err)
		}
	})
	t.Run("for want of a password is not retried", func(t *testing.T) {
		proxy := startServer(t, func(_ int32, w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusProxyAuthRequired) })
		e := wantError[*heed.ProxyError](t, post(t.Context(), throughProxies(t, origin, proxy), origin.URL, "order", nil))
		if e.StatusCode != 407 || proxy.requests.Load() != 1 {
			t.Errorf("got %v after %d tries", e, proxy.requests.Load())
		}
	})
}

func TestWhoRefusedPlainHTTPThroughAProxyIsNotKnown(t *testing.T) {
	origin := startServer(t, func(int32, http.ResponseWriter, *http.Request) {})
	proxy := startServer(t, func(_ int32, w http.ResponseWriter, _ *http.Request) { refuse(w, "3600") })
	if e := wantError[*heed.DeferredError](t, resultOf(throughProxies(t, origin, proxy).Get(origin.URL))); e.Source != heed.SourceUnknown {
		t.Errorf("got %v", e)
	}
}

func TestRedirects(t *testing.T) {
	elsewhere := startServer(t, func(_ int32, w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); string(body) != "order" || strings.Contains(fmt.Sprint(r.Header), "MARKER") {
			t.Errorf("the other origin got %q with %v", body, r.Header)
		}
		refuse(w, "3600")
	})
	first := startServer(t, func(_ int32, w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, elsewhere.URL, http.StatusTemporaryRedirect)
	})
	client, header := isolated(t, nil), http.Header{"Authorization": {"Bearer MARKER"}, "X-Api-Key": {"MARKER"}}
	if e := wantError[*heed.DeferredError](t, post(t.Context(), client, first.URL+"?key=MARKER", "order", header)); e.Scope != elsewhere.URL {
		t.Errorf("the refusal was charged to %s", e.Scope)
	}
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	wantStatus(t, post(t.Context(), client, first.URL+"?key=MARKER", "order", header), 307)
}

func TestRefusalsLeakNothing(t *testing.T) {
	const calls = 1000
	s := startServer(t, func(n int32, w http.ResponseWriter, r *http.Request) {
		if n%2 == 0 {
			return
		}
		refuse(w, "0.001")
		_, err := io.WriteString(w, "slow down")
		for n == 1 && err == nil { // an endless body
			_, err = w.Write(make([]byte, 1<<16))
		}
		if n == 3 { // a stalled one
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}
	})
	goroutines, client := runtime.NumGoroutine(), isolated(t, new(http.Transport))
	for i := range calls {
		// A scope for each, so that no pace is learned.
		wantStatus(t, post(heed.WithCall(t.Context(), heed.Call{Scope: fmt.Sprint(i)}), client, s.URL, "order", nil), 200)
	}
	testenv.Eventually(t, time.Minute, "one connection is open", func() bool { return s.open.Load() <= 1 })
	client.CloseIdleConnections()
	testenv.Eventually(t, time.Minute, "no goroutine is left", func() bool { return runtime.NumGoroutine() <= goroutines })
}

func TestAStreamFlowsAndIsNeverReplayed(t *testing.T) {
	taken := make(chan struct{}, 3)
	s := startServer(t, func(_ int32, w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for i := range 3 {
			fmt.Fprintln(w, "data:", i)
			w.(http.Flusher).Flush()
			<-taken
		}
		panic(http.ErrAbortHandler)
	})
	resp, err := isolated(t, nil).Get(s.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	lines, got := bufio.NewScanner(resp.Body), ""
	for lines.Scan() {
		got += lines.Text() + ";"
		taken <- struct{}{}
	}
	if got != "data: 0;data: 1;data: 2;" || !errors.Is(lines.Err(), io.ErrUnexpectedEOF) || s.requests.Load() != 1 {
		t.Errorf("got %q and %v from %d requests", got, lines.Err(), s.requests.Load())
	}
}

// filler reads as whatever is in the buffer already.
type filler struct{}

func (filler) Read(p []byte) (int, error) { return len(p), nil }

func TestAHugeUploadIsNotHeldInMemory(t *testing.T) {
	size := int64(2 << 30)
	if testing.Short() {
		size = 256 << 20
	}
	s := startServer(t, func(_ int32, w http.ResponseWriter, r *http.Request) {
		if got, _ := io.CopyBuffer(struct{ io.Writer }{io.Discard}, r.Body, make([]byte, 1<<20)); got != size {
			t.Errorf("%d bytes arrived", got)
		}
		refuse(w, "1")
	})
	req, _ := http.NewRequest(http.MethodPost, s.URL, io.LimitReader(filler{}, size))
	req.ContentLength = size
	var report heed.Report
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	wantStatus(t, resultOf(isolated(t, nil).Do(req.WithContext(heed.WithCall(t.Context(), heed.Call{Report: &report})))), 429)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 32<<20 || s.requests.Load() != 1 || report.Verdict.Kind != verdict.Limited {
		t.Errorf("%d bytes allocated, %d requests, report %+v", allocated, s.requests.Load(), report)
	}
}

func TestAKilledProcessLeaksNoSlot(t *testing.T) {
	const holdAt = "HEED_TEST_HOLD_AT"
	get := func(url string) result {
		return resultOf(heed.NewClient(heed.WithMachineStore(), heed.WithConcurrency(1)).Get(url))
	}
	if url := os.Getenv(holdAt); url != "" {
		get(url)
		return
	}
	var killed atomic.Bool
	s := startServer(t, func(n int32, _ http.ResponseWriter, r *http.Request) {
		if n == 1 {
			<-r.Context().Done()
		} else if !killed.Load() {
			t.Error("a request was sent while another process held the only slot")
		}
	})
	t.Setenv("HEED_HOME", t.TempDir())
	holder := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	holder.Env = append(os.Environ(), holdAt+"="+s.URL)
	if err := holder.Start(); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, time.Minute, "the other process holds the slot", func() bool { return s.requests.Load() == 1 })
	time.AfterFunc(200*ms, func() {
		killed.Store(true)
		_ = holder.Process.Kill()
	})
	wantStatus(t, get(s.URL), 200)
	_ = holder.Wait() // it was killed
}

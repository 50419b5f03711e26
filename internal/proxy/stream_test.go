package proxy

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/spool"
	"github.com/heed/heed/internal/testenv"
)

func wantLine(t *testing.T, r *bufio.Reader, want string) {
	t.Helper()
	if got, err := r.ReadString('\n'); got != want+"\n" {
		t.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

func flush(w http.ResponseWriter) { _ = http.NewResponseController(w).Flush() }

func TestEventsArriveAsSentAndABreakIsNotAnEnd(t *testing.T) {
	t.Parallel()
	received := make(chan struct{}, 3)
	up := newAPI(t, func(w http.ResponseWriter, r *http.Request, _ int64) {
		w.Header().Set("Content-Type", "text/event-stream")
		for i := range 3 {
			fmt.Fprintf(w, "data: %d\n", i)
			flush(w)
			select {
			case <-received:
			case <-r.Context().Done():
			}
		}
		panic(http.ErrAbortHandler)
	})
	resp, err := plain.RoundTrip(request(t.Context(), http.MethodGet, startFor(t, up.URL).url, nil))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	events := bufio.NewReader(resp.Body)
	for i := range 3 {
		wantLine(t, events, fmt.Sprint("data: ", i))
		received <- struct{}{}
	}
	if rest, err := io.ReadAll(events); err == nil || len(rest) > 0 {
		t.Errorf("the stream ended with %q, %v", rest, err)
	}
	up.wantHits(t, 1)
}

func TestABrokenBodyStillShowsItsStatus(t *testing.T) {
	t.Parallel()
	up := newAPI(t, func(w http.ResponseWriter, _ *http.Request, _ int64) {
		w.Header().Set("Content-Type", "image/png")
		w.Header().Set("Content-Length", "100")
		w.WriteHeader(http.StatusCreated)
		flush(w)
		panic(http.ErrAbortHandler)
	})
	if r := startFor(t, up.URL).post(t); r.StatusCode != http.StatusCreated || r.err == nil {
		t.Errorf("got %d, %v; want 201 and then an error", r.StatusCode, r.err)
	}
}

// echoLines answers each line of the request before the next is sent.
func echoLines(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).EnableFullDuplex()
	w.Header().Set("Content-Type", "application/x-ndjson")
	for lines := bufio.NewScanner(r.Body); lines.Scan(); {
		fmt.Fprintln(w, r.Proto, lines.Text())
		flush(w)
	}
	w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
}

func TestStreamsBothWays(t *testing.T) {
	t.Parallel()
	for _, proto := range []string{"HTTP/1.1", "HTTP/2.0"} {
		t.Run(proto, func(t *testing.T) {
			up := httptest.NewUnstartedServer(http.HandlerFunc(echoLines))
			up.EnableHTTP2 = proto == "HTTP/2.0"
			up.StartTLS()
			t.Cleanup(up.Close)
			s := start(t, up.URL, Config{Transport: newTransport(t, up.Client().Transport)})

			client := &http.Transport{Protocols: new(http.Protocols)}
			client.Protocols.SetUnencryptedHTTP2(up.EnableHTTP2)
			defer client.CloseIdleConnections()
			body, feed := io.Pipe()
			defer feed.Close()
			resp, err := client.RoundTrip(request(t.Context(), http.MethodPost, s.url, io.MultiReader(strings.NewReader("one\n"), body)))
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			lines := bufio.NewReader(resp.Body)
			wantLine(t, lines, proto+" one")
			for _, word := range []string{"two", "three"} {
				fmt.Fprintln(feed, word)
				wantLine(t, lines, proto+" "+word)
			}
			feed.Close()
			if _, err := io.ReadAll(lines); err != nil || resp.Trailer.Get("Grpc-Status") != "0" || resp.Proto != proto {
				t.Errorf("%s ended with %v and trailers %v", resp.Proto, err, resp.Trailer)
			}
		})
	}
}

func TestAReplyBreaksOffDuringTheUpload(t *testing.T) {
	t.Parallel()
	up := newAPI(t, func(w http.ResponseWriter, _ *http.Request, _ int64) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: 9\r\n\r\n")
		_ = conn.(*net.TCPConn).CloseWrite()
		_, _ = io.Copy(io.Discard, conn)
	})
	s := startFor(t, up.URL)
	conn, err := net.Dial("tcp", s.addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, "POST / HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n")
	if got, _ := io.ReadAll(conn); !bytes.HasPrefix(got, []byte("HTTP/1.1 200 OK")) {
		t.Errorf("got %q", got)
	}
	s.get(t, HealthPath).want(t, http.StatusOK, "ok")
}

func TestRequestTrailers(t *testing.T) {
	t.Parallel()
	up := newAPI(t, func(w http.ResponseWriter, r *http.Request, _ int64) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s %s", body, r.Trailer.Get("Checksum"))
	})
	req := request(t.Context(), http.MethodPost, startFor(t, up.URL).url, io.MultiReader(strings.NewReader("data")))
	req.Trailer = http.Header{"Checksum": {"abc"}}
	do(req).want(t, http.StatusOK, "data abc")
}

func TestUpgrade(t *testing.T) {
	t.Parallel()
	up := newAPI(t, func(w http.ResponseWriter, _ *http.Request, n int64) {
		if n == 1 {
			refuse(w, "0.05")
			return
		}
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(conn, conn)
	})
	resp, err := http.DefaultTransport.RoundTrip(request(t.Context(), http.MethodGet, startFor(t, up.URL).url, nil, "Connection", "Upgrade", "Upgrade", "websocket"))
	if err != nil || resp.StatusCode != http.StatusSwitchingProtocols {
		t.Fatalf("got %v, %v", resp, err)
	}
	defer resp.Body.Close()
	fmt.Fprintln(resp.Body.(io.Writer), "ping")
	wantLine(t, bufio.NewReader(resp.Body), "ping")
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestBodiesAreSentAgainWhole(t *testing.T) {
	t.Parallel()
	const space = 8 * spool.InMemory
	for _, c := range []struct {
		size     int
		chunked  bool
		attempts int64
	}{{10, false, 2}, {10, true, 2}, {space, false, 2}, {space, true, 2}, {2 * space, false, 1}, {2 * space, true, 1}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			data := noise(c.size)
			up := newAPI(t, func(w http.ResponseWriter, r *http.Request, n int64) {
				got, _ := io.ReadAll(r.Body)
				if sha256.Sum256(got) != sha256.Sum256(data) || (r.ContentLength < 0) != c.chunked {
					t.Errorf("attempt %d had %d bytes, announced as %d", n, len(got), r.ContentLength)
				}
				if n == 1 {
					refuse(w, "0.05")
				}
			})
			s := start(t, up.URL, Config{}, func(s *Server) { s.space = spool.NewSpace(space) })
			req := request(t.Context(), http.MethodPost, s.url, bytes.NewReader(data), "Content-Type", "application/json")
			if c.chunked {
				req.ContentLength = -1
			}
			if r := do(req); c.attempts == 1 {
				r.want(t, http.StatusTooManyRequests, "slow down")
			} else {
				r.want(t, http.StatusOK, "")
			}
			up.wantHits(t, c.attempts)
			testenv.Eventually(t, 30*time.Second, "the space is given back", func() bool { return s.space.Fits(space + spool.InMemory) })
		})
	}
}

func TestARefusalReachesACallerThatReadsOnlyAfterSending(t *testing.T) {
	t.Parallel()
	s := pausedSidecar(t, Config{})
	conn, err := net.Dial("tcp", s.addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	req := request(t.Context(), http.MethodPost, s.url, bytes.NewReader(make([]byte, 32<<20)), "Heed-Max-Wait", "0")
	if err := req.Write(conn); err != nil {
		t.Fatal(err)
	}
	wantLine(t, bufio.NewReader(conn), "HTTP/1.1 429 Too Many Requests\r")
}

func TestACallerThatStopsReadingLosesItsSlot(t *testing.T) {
	t.Parallel()
	up := newAPI(t, func(w http.ResponseWriter, _ *http.Request, n int64) {
		for block := make([]byte, 1<<20); n == 1; {
			if _, err := w.Write(block); err != nil {
				return
			}
		}
	})
	s := start(t, up.URL, Config{Stall: time.Second, Transport: newTransport(t, nil, heed.WithConcurrency(1))})
	stuck, err := plain.RoundTrip(request(t.Context(), http.MethodGet, s.url, nil))
	if err != nil {
		t.Fatal(err)
	}
	defer stuck.Body.Close()
	s.get(t, "/").want(t, http.StatusOK, "")
}

func TestAQuietStreamIsNotAStall(t *testing.T) {
	t.Parallel()
	up := newAPI(t, func(w http.ResponseWriter, _ *http.Request, _ int64) {
		for _, word := range []string{"one ", "two"} {
			fmt.Fprint(w, word)
			flush(w)
			time.Sleep(1200 * time.Millisecond)
		}
	})
	start(t, up.URL, Config{Stall: time.Second}).get(t, "/").want(t, http.StatusOK, "one two")
}

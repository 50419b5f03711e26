package verdict

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

func withBody(status int, headers string, body io.Reader) *http.Response {
	resp := response(status, headers)
	resp.ContentLength, resp.Body = -1, io.NopCloser(body)
	if closer, ok := body.(io.ReadCloser); ok {
		resp.Body = closer
	}
	return resp
}

func TestPeekLeavesTheBodyWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		status := rapid.SampledFrom([]int{200, 429}).Draw(t, "status")
		sizes := rapid.SliceOfN(rapid.IntRange(0, 40_000), 0, 6).Draw(t, "chunks")
		gap := time.Duration(rapid.IntRange(0, 700).Draw(t, "gap")) * ms
		end := rapid.SampledFrom([]error{nil, io.ErrUnexpectedEOF}).Draw(t, "end")
		rapid.SyncTest(t, func(t *rapid.T) {
			r, w := io.Pipe()
			var sent bytes.Buffer
			go func() {
				for i, size := range sizes {
					time.Sleep(gap)
					io.MultiWriter(&sent, w).Write(append([]byte("{"), bytes.Repeat([]byte{byte('a' + i)}, size)...))
				}
				w.CloseWithError(end)
			}()
			resp, began := withBody(status, "", r), time.Now()
			start := Peek(resp)
			took := time.Since(began)
			all, err := io.ReadAll(resp.Body)
			if took > bodyPatience || len(start) > PeekLimit || !bytes.HasPrefix(all, start) {
				t.Errorf("looked at %d bytes for %v", len(start), took)
			}
			if !bytes.Equal(all, sent.Bytes()) || !errors.Is(err, end) {
				t.Errorf("got %d bytes and %v, want %d and %v", len(all), err, sent.Len(), end)
			}
		})
	})
}

func TestWhatIsPeeked(t *testing.T) {
	const body = `{"errcode":45011}`
	for _, c := range []struct {
		status  int
		headers string
		want    bool
	}{
		{200, "", true},
		{200, "Content-Type: application/graphql-response+json", true},
		{200, "Content-Type: text/plain; charset=utf-8", true},
		{200, "Content-Type: Text/HTML", true},
		{503, "Content-Type: application/xml", true},
		{200, "Content-Type: application/octet-stream", false},
		{200, "Content-Type: text/event-stream", false},
		{200, "Content-Type: application/x-ndjson", false},
		{200, "Content-Encoding: br", false},
		{404, "Content-Type: image/png", false},
		{101, "", false},
	} {
		resp := withBody(c.status, c.headers, iotest.OneByteReader(strings.NewReader(body)))
		before := resp.Body
		if start := Peek(resp); (string(start) == body) != c.want || !c.want && resp.Body != before {
			t.Errorf("%d %s: saw %q", c.status, c.headers, start)
		}
	}
	large, head := withBody(200, "", strings.NewReader(body)), withBody(429, "", strings.NewReader(body))
	large.ContentLength, head.Request = PeekLimit+1, &http.Request{Method: http.MethodHead}
	if Peek(large) != nil || Peek(head) != nil {
		t.Error("looked at a large success, or at the reply to a HEAD")
	}
}

func TestPeekDoesNotHoldUpAnUnlabelledStream(t *testing.T) {
	for _, first := range []string{`{"n":1}`, "{\"n\":1}\n{\"n\"", "data: 1\n\n", `[{"n":1},`} {
		synctest.Test(t, func(t *testing.T) {
			r, w := io.Pipe()
			go io.WriteString(w, first)
			resp, began := withBody(200, "Content-Type: application/json", r), time.Now()
			defer resp.Body.Close()
			Peek(resp)
			got := make([]byte, 100)
			if n, _ := resp.Body.Read(got); string(got[:n]) != first || time.Since(began) != 0 {
				t.Errorf("got %q after %v, want %q at once", got[:n], time.Since(began), first)
			}
		})
	}
}

func TestCloseEndsAStalledLook(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // which fails if a goroutine is left behind
		r, w := io.Pipe()
		go io.WriteString(w, `{"retry_after":3,`)
		resp := withBody(429, "", r)
		if v := Read(resp, Peek(resp), now); v.Wait != 3*sec {
			t.Errorf("wait %v, want the 3s that did arrive", v.Wait)
		}
		time.AfterFunc(sec, func() { resp.Body.Close() })
		if _, err := io.ReadAll(resp.Body); err == nil {
			t.Error("a body that was cut off ended cleanly")
		}
	})
}

func TestPeekLooksThroughGzip(t *testing.T) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	io.WriteString(w, `{"errcode":45011,"padding":"`+strings.Repeat("x", 1<<20))
	w.Close()
	resp := withBody(200, "Content-Encoding: gzip", bytes.NewReader(packed.Bytes()))
	if start := Peek(resp); len(start) != PeekLimit || Read(resp, start, now).Kind != Limited {
		t.Errorf("saw %d bytes: %.30q", len(start), start)
	}
	if all, _ := io.ReadAll(resp.Body); !bytes.Equal(all, packed.Bytes()) {
		t.Error("the caller did not get the packed bytes")
	}
}

func TestPeekKeepsTrailers(t *testing.T) {
	for _, declared := range []bool{true, false} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if declared {
				w.Header().Set("Trailer", "Sum")
			}
			io.WriteString(w, "{")
			http.NewResponseController(w).Flush()
			w.Header().Set(http.TrailerPrefix+"Sum", "7")
		}))
		defer server.Close()
		resp, err := server.Client().Get(server.URL)
		if err != nil {
			t.Fatal(err)
		}
		Peek(resp)
		if all, _ := io.ReadAll(resp.Body); string(all) != "{" || resp.Trailer.Get("Sum") != "7" {
			t.Errorf("body %q, trailers %v", all, resp.Trailer)
		}
		resp.Body.Close()
	}
}

package fetch_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heed/heed/internal/testenv"
)

// A shell runs heed commands that share a home, against one server.
type shell struct {
	t        *testing.T
	dir, url string
	hits     atomic.Int64
}

type handler func(w http.ResponseWriter, r *http.Request, n int64)

func newShell(t *testing.T, handle handler) *shell {
	s := &shell{t: t, dir: t.TempDir()}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, s.hits.Add(1)) }))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

// heed splits line at spaces, and puts the server's URL for ~.
func (s *shell) heed(line, stdin string) run {
	cmd := command(s.t, s.dir, testenv.Heed(s.t), strings.Split(strings.ReplaceAll(line, "~", s.url), " ")...)
	cmd.Stdin = strings.NewReader(stdin)
	return finish(s.t, cmd)
}

func (s *shell) want(line string, code int, stderr string) run {
	s.t.Helper()
	r := s.heed(line, "")
	if r.code != code || !strings.Contains(r.stderr, stderr) || strings.Contains(r.stderr, "SECRET") {
		s.t.Errorf("heed %s exited with %d and said %q; want %d and %q", line, r.code, r.stderr, code, stderr)
	}
	return r
}

func answer(status int, body string, headers ...string) handler {
	return func(w http.ResponseWriter, _ *http.Request, _ int64) {
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

// inTurn repeats its last handler.
func inTurn(handlers ...handler) handler {
	return func(w http.ResponseWriter, r *http.Request, n int64) {
		handlers[min(int(n), len(handlers))-1](w, r, n)
	}
}

func drop(_ http.ResponseWriter, r *http.Request, _ int64) {
	_, _ = io.Copy(io.Discard, r.Body)
	panic(http.ErrAbortHandler)
}

func hang(_ http.ResponseWriter, r *http.Request, _ int64) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

var longWait = answer(429, "slow down", "Retry-After", "300")

func TestOutcomes(t *testing.T) {
	t.Parallel()
	closed := testenv.FreeAddr(t)
	for name, c := range map[string]struct {
		handle         handler
		flags          string
		code           int
		stdout, stderr string
		hits           int64
	}{
		"a short wait":              {inTurn(answer(429, "no", "Retry-After", "0.1"), answer(200, "yes")), "-d a", 0, "yes", "", 2},
		"a long wait":               {longWait, "-w %{http_code}", 75, "429", "run it again at", 1},
		"a wait beyond -m":          {answer(429, "", "Retry-After", "60"), "-m 30", 75, "", "answered 429", 1},
		"refusals to the last":      {answer(429, "no", "Retry-After", "0.01"), "-d a", 75, "", "last of 2 attempts", 2},
		"an unreadable wait":        {answer(429, "no", "Retry-After", "soon"), "-f", 3, "", `"soon"`, 1},
		"a spent balance":           {answer(429, `{"error":{"code":"insufficient_quota"}}`), "-f", 3, "", "insufficient_quota", 1},
		"a bad credential":          {answer(401, ""), "-f", 3, "", "answered 401", 1},
		"not found":                 {answer(404, "gone"), "-fsS", 1, "", "the server at http://127.0.0.1", 1},
		"a server error":            {answer(500, "why"), "-s", 0, "why", "", 2},
		"a server error with -f":    {answer(500, "why"), "-f", 1, "", "answered 500", 2},
		"a write with no reply":     {drop, "-d a", 3, "", "may or may not", 1},
		"a write that gets a 502":   {answer(502, "why"), "-d a", 3, "why", "answered 502", 1},
		"a repeatable write":        {inTurn(drop, answer(200, "yes")), "-d a --repeatable", 0, "yes", "", 2},
		"a read that times out":     {hang, "-m 2", 1, "", "no reply from", 1},
		"a write that times out":    {hang, "-m 2 -d a", 3, "", "may or may not", 1},
		"a write, then a long wait": {inTurn(answer(303, "", "Location", "/done"), longWait), "-L -d a", 3, "", "may have been applied", 2},
		"a body that breaks off":    {answer(200, "half", "Content-Length", "8"), "-d a", 1, "half", "answered 200 OK, but", 1},
		"a proxy that is down":      {nil, "-d a -x u:SECRET@" + closed, 75, "", closed, 0},
		"an output that is no file": {nil, "-d a -o missing/out", 2, "", "-o", 0},
		"a body that is no file":    {nil, "-d @missing", 2, "", "missing", 0},
		"a header with no colon":    {nil, "-H SECRET", 2, "", "Name: value", 0},
		"a header with two lines":   {nil, "-H A:SECRET\nB:2", 2, "", "line break", 0},
		"a user with no password":   {nil, "-u SECRET", 2, "", "USER:PASSWORD", 0},
		"two methods":               {nil, "-I -d a", 2, "", "give one", 0},
		"an unknown variable":       {nil, "-w %{speed}", 2, "", "http_code", 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShell(t, c.handle)
			write(t, filepath.Join(s.dir, "home", "heed.toml"), "max_refusals = 2\nmax_errors = 2\n")
			r := s.want("fetch "+c.flags+" ~/botSECRET/send?key=SECRET", c.code, c.stderr)
			if r.stdout != c.stdout || s.hits.Load() != c.hits {
				t.Errorf("printed %q after %d requests, want %q after %d", r.stdout, s.hits.Load(), c.stdout, c.hits)
			}
		})
	}
}

func TestNamesTheProxyThatRefusedTheTunnel(t *testing.T) {
	t.Parallel()
	origin := "https://" + testenv.FreeAddr(t)
	for _, c := range []struct {
		handle handler
		code   int
		status string
	}{{longWait, 75, "429"}, {answer(407, ""), 3, "407"}} {
		s := newShell(t, c.handle)
		if r := s.want("fetch -d a -x ~ "+origin, c.code, c.status); !strings.Contains(r.stderr, "the proxy") || s.hits.Load() != 1 {
			t.Errorf("said %q after %d tunnels", r.stderr, s.hits.Load())
		}
	}
}

func TestHeadersStayWithTheirOrigin(t *testing.T) {
	t.Parallel()
	other := httptest.NewServer(http.HandlerFunc(echo))
	defer other.Close()
	s := newShell(t, answer(302, "", "Location", other.URL))
	r := s.want("fetch -L -u a:SECRET -H X-Shop:SECRET -H Cookie:SECRET -H Accept:text/csv ~/?key=SECRET", 0, "")
	if strings.Contains(r.stdout, "SECRET") || strings.Contains(r.stdout, "Basic") || !strings.Contains(r.stdout, "text/csv") {
		t.Errorf("the other origin saw:\n%s", r.stdout)
	}
}

func TestTheStandardInputIsSentAgainWhole(t *testing.T) {
	t.Parallel()
	input := strings.Repeat("0123456789\n", 100_000)
	for _, flags := range []string{"--data-binary @-", "-T -"} {
		s := newShell(t, func(w http.ResponseWriter, r *http.Request, n int64) {
			if body, _ := io.ReadAll(r.Body); string(body) != input {
				t.Errorf("%s: attempt %d had %d bytes", flags, n, len(body))
			}
			inTurn(answer(429, "", "Retry-After", "0.05"), answer(200, "stored"))(w, r, n)
		})
		if r := s.heed("fetch "+flags+" ~", input); r.stdout != "stored" {
			t.Errorf("%s: %+v", flags, r)
		}
	}
}

func TestSeparateCallsKeepOnePace(t *testing.T) {
	t.Parallel()
	s := newShell(t, answer(200, ""))
	const calls, gap = 6, 400 * time.Millisecond
	testenv.Heed(t)
	start := time.Now()
	var wg sync.WaitGroup
	for range 2 {
		wg.Go(func() {
			for range calls / 2 {
				s.want("fetch --rate 1/400ms ~", 0, "")
			}
		})
	}
	wg.Wait()
	if took := time.Since(start); took < (calls-1)*gap {
		t.Errorf("%d calls took only %v", calls, took)
	}
}

func TestAPauseHoldsLaterCalls(t *testing.T) {
	t.Parallel()
	s := newShell(t, longWait)
	write(t, filepath.Join(s.dir, "out"), "yesterday's")
	s.want("wait -u a:SECRET ~", 0, "")
	s.want("fetch -u a:SECRET -o out ~", 75, "run it again at")
	if r := s.want("fetch -s -u a:SECRET -o out ~", 75, ""); r.stderr != "" {
		t.Errorf("-s said %q", r.stderr)
	}
	s.want("wait -u a:SECRET --max-wait 1m ~/other", 75, "run it again at")
	s.want("wait -u b:SECRET ~", 0, "")
	s.want("wait --max-wait 1m ~", 75, "run it again at")
	if out, _ := os.ReadFile(filepath.Join(s.dir, "out")); string(out) != "yesterday's" || s.hits.Load() != 1 {
		t.Errorf("the output is %q after %d requests", out, s.hits.Load())
	}
}

func TestWaitOutlastsThePause(t *testing.T) {
	t.Parallel()
	var refused atomic.Pointer[time.Time]
	s := newShell(t, func(w http.ResponseWriter, r *http.Request, n int64) {
		refused.Store(new(time.Now()))
		answer(429, "", "Retry-After", "2")(w, r, n)
	})
	s.want("fetch --max-wait 0 ~", 75, "")
	s.want("wait ~", 0, "")
	if waited := time.Since(*refused.Load()); waited < 2*time.Second || s.hits.Load() != 1 {
		t.Errorf("returned after %v and %d requests", waited, s.hits.Load())
	}
}

func TestRetryCountsErrorsAndRepeatsNoWrite(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]int64{"--retry 0": 1, "--retry 1": 2, "--retry 5 --retry-all-errors -d a": 1} {
		s := newShell(t, answer(500, "oops"))
		write(t, filepath.Join(s.dir, "heed.toml"), "[api.a]\nmax_errors = 3\nurl = '"+s.url+"'")
		if s.heed("fetch --config heed.toml "+line+" ~", ""); s.hits.Load() != want {
			t.Errorf("%s made %d requests, want %d", line, s.hits.Load(), want)
		}
	}
}

func TestConnectTimeoutBoundsAHandshake(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	// Left to itself, the handshake would last longer than -m.
	newShell(t, hang).want("fetch -m 9 --retry 0 --connect-timeout 0.1 https://"+silent.Addr().String(), 75, "handshake timeout")
}

func TestCompressedAsksOnlyForWhatItCanUnpack(t *testing.T) {
	t.Parallel()
	s := newShell(t, func(w http.ResponseWriter, r *http.Request, _ int64) { fmt.Fprint(w, r.Header.Get("Accept-Encoding")) })
	for typed, want := range map[string]string{"br,gzip;q=0.5,zstd,deflate": "gzip;q=0.5,deflate", "br": "gzip"} {
		if got := s.want("fetch --compressed -H Accept-Encoding:"+typed+" ~", 0, "").stdout; got != want {
			t.Errorf("%s was sent as %q, want %q", typed, got, want)
		}
	}
}

func TestALimitInAPackedBodyIsSeen(t *testing.T) {
	t.Parallel()
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	fmt.Fprint(packer, `{"ok":false,"error":"ratelimited","retry_after":600}`)
	packer.Close()
	newShell(t, answer(200, packed.String(), "Content-Type", "application/json", "Content-Encoding", "gzip")).want("fetch --compressed ~", 75, "deferred")
}

func TestBadCurlFlagsSendNothing(t *testing.T) {
	t.Parallel()
	s := newShell(t, answer(200, ""))
	for line, says := range map[string]string{"--url ~ ~": "one URL", "-w @absent ~": "-w: ", "--retry -1 ~": "a count", "-b . ~": "folder"} {
		s.want("fetch "+line, 2, says)
	}
	if s.hits.Load() != 0 {
		t.Error("a request was sent")
	}
}

//go:build unix

package cli

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/heed/heed/internal/testenv"
)

func (p *jobProcess) signal(s os.Signal) {
	p.Helper()
	if err := p.Process.Signal(s); err != nil {
		p.Fatal(err)
	}
}

func (p *jobProcess) untilSays(text string) {
	p.Helper()
	p.until("it says "+text, func() bool { return strings.Contains(string(p.read(p.log)), text) })
}

// serveHeld starts an API that keeps the first POST /b waiting until release is closed, or its client leaves.
func (d jobDir) serveHeld(release <-chan struct{}) (api *jobAPI, p *jobProcess) {
	api = d.serve(func(_ http.ResponseWriter, r *http.Request, nth int) {
		if r.URL.Path == "/b" && nth == 1 {
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
	})
	d.write("in.jsonl", api.rows("POST a", "POST b", "POST c")...)
	p = d.run("--workers", "1")
	d.until("b is in flight", func() bool { return len(api.got("POST /b")) > 0 })
	return api, p
}

func TestRunKilledWithAWriteInFlight(t *testing.T) {
	d := newJobDir(t)
	api, p := d.serveHeld(nil)
	d.run().exits(4, "already running")
	p.signal(os.Kill)
	p.exits(-1)

	d.run().exits(3, "heed settle out.jsonl")
	d.wantStates("a=done b=uncertain c=done")
	d.wantSent(api, map[string]int{"POST /a": 1, "POST /b": 1, "POST /c": 1})

	d.start("settle", "out.jsonl").exits(0, "b\tsince 20")
	d.start("settle", "out.jsonl", "--resend", "a").exits(2)
	d.start("settle", "out.jsonl", "--resend", "b").exits(0)
	d.run().exits(0)
	d.wantSent(api, map[string]int{"POST /a": 1, "POST /b": 2})
}

func TestRunCtrlCLetsRequestsInFlightFinish(t *testing.T) {
	d := newJobDir(t)
	release := make(chan struct{})
	api, p := d.serveHeld(release)
	p.signal(os.Interrupt)
	p.untilSays("stopping")
	close(release)
	_ = p.Wait() // whether a and c were already on their way is a race, and so is the status
	if results := d.results("out.jsonl"); !slices.ContainsFunc(results, func(r jobResult) bool { return r.ID == "b" && r.State == "done" }) {
		t.Fatalf("got %+v", results)
	}
	d.run().exits(0)
	d.wantSent(api, map[string]int{"POST /a": 1, "POST /b": 1, "POST /c": 1})
}

func TestRunHangUpsLeaveNoWriteUncertain(t *testing.T) {
	d := newJobDir(t)
	release := make(chan struct{})
	api, p := d.serveHeld(release)
	p.signal(syscall.SIGHUP)
	if !signal.Ignored(syscall.SIGHUP) { // under nohup, heed ignores it too
		p.untilSays("stopping")
	}
	p.signal(syscall.SIGHUP)
	close(release)
	_ = p.Wait() // whether a and c were already on their way is a race, and so is the status
	d.run().exits(0)
	d.wantSent(api, map[string]int{"POST /a": 1, "POST /b": 1, "POST /c": 1})
}

func TestRunOutlivesTheReaderOfItsMessages(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(func(w http.ResponseWriter, _ *http.Request, nth int) {
		if nth == 1 {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
	d.write("in.jsonl", api.rows("POST a")...)
	d.startProgram(testenv.Program(t, "sh"), "-c", "heed run in.jsonl -o out.jsonl 2>&1 | true").exits(0)
	d.wantStates("a=done")
}

func TestRunSecondCtrlCCutsThemOff(t *testing.T) {
	d := newJobDir(t)
	_, p := d.serveHeld(nil)
	p.signal(os.Interrupt)
	p.untilSays("stopping")
	p.signal(os.Interrupt)
	p.exits(3, "1 uncertain")
	d.start("settle", "out.jsonl", "--done", "--all").exits(0, "1 write now done")
	d.run().exits(0)
	d.wantStates("a=done b=done c=done")
}

func TestRunCtrlCEndsAWait(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(func(w http.ResponseWriter, _ *http.Request, _ int) {
		w.Header().Set("Retry-After", "1800")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	d.write("in.jsonl", api.rows("POST a")...)
	p := d.run()
	p.untilSays("Retry-After, from the server")
	p.signal(os.Interrupt)
	p.exits(75, "1 pending", "interrupted")
}

func TestRunThroughAnHTTPProxy(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(answerOK)
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.Header.Set("Via", r.In.Header.Get("Proxy-Authorization"))
	}})
	defer proxy.Close()
	d.write("in.jsonl", api.rows("POST a", "POST b")...)
	d.run("--proxy", "http://user:SECRET@"+proxy.Listener.Addr().String(), "--limit", "1").exits(0, "the same command (not shown, since it may hold a credential); leave out --limit")
	if got := api.got("POST /a")[0].Header.Get("Via"); got != "Basic dXNlcjpTRUNSRVQ=" {
		t.Errorf("came by %q", got)
	}
	d.wantNoSecret()
}

func TestRunThroughASOCKS5Proxy(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(answerOK)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	var tunnels atomic.Int32
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			tunnels.Add(1)
			go tunnelSOCKS5(client, api.Listener.Addr().String())
		}
	}()
	d.write("in.jsonl", api.rows("POST a")...)
	d.run("--proxy", "socks5://"+listener.Addr().String()).exits(0)
	if d.wantSent(api, map[string]int{"POST /a": 1}); tunnels.Load() == 0 {
		t.Error("the proxy was not used")
	}
}

// tunnelSOCKS5 grants a request for an IPv4 address with no authentication
// (RFC 1928).
//
//nolint:errcheck // the test notices an error by the request that does not arrive
func tunnelSOCKS5(client net.Conn, target string) {
	defer client.Close()
	from := bufio.NewReader(client)
	from.Discard(3)
	client.Write([]byte{5, 0})
	from.Discard(10)
	client.Write([]byte{5, 0, 0, 1, 0, 0, 0, 0, 0, 0})
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	go io.Copy(client, server)
	io.Copy(server, from)
}

func TestFourRunsThroughNginx(t *testing.T) {
	if testing.Short() {
		t.Skip("1,000 requests at 40 a second take 25 s")
	}
	t.Parallel()
	for _, status := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			d := newJobDir(t)
			nginx, err := testenv.RunNginx(testenv.Program(t, "nginx"), t.TempDir(), testenv.NginxLimit{PerSecond: 40, Burst: 20, Status: status})
			testenv.Must(t, err)
			defer nginx.Stop()
			var processes []*jobProcess
			for p := range 4 {
				var urls []string
				for i := range 250 {
					urls = append(urls, fmt.Sprintf("%s/items/%d-%d", nginx.URL, p, i))
				}
				d.write(fmt.Sprint(p), urls...)
				processes = append(processes, d.start("run", fmt.Sprint(p)))
			}
			for p, process := range processes {
				process.exits(0, "250 items: 250 done")
				if results := d.results(fmt.Sprint(p, ".results.jsonl")); len(results) != 250 {
					t.Errorf("process %d has %d results", p, len(results))
				}
			}
			served, refused, err := nginx.ReadLog()
			testenv.Must(t, err)
			if len(served) != 1000 || refused > 100 {
				t.Errorf("nginx served %d of the paths, and refused %d requests", len(served), refused)
			}
		})
	}
}

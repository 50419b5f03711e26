package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/heed/heed/internal/testenv"
)

const (
	proxyCallers = 32
	proxyRound   = 3200 // requests
)

// BenchmarkSidecar runs heed proxy, with its file store, log and metrics, beside
// a bare httputil.ReverseProxy. Each is a process of its own, and they take
// turns. "x-bare" is the ratio of their throughputs, and "x-bare-cpu" that of
// the requests they serve for a second of their own CPU time.
func BenchmarkSidecar(b *testing.B) {
	bare := filepath.Join(b.TempDir(), "bareproxy.exe")
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-o", bare, "./bareproxy").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, output)
	}
	reply := `{"id":1,"text":"` + strings.Repeat("x", 1000) + `"}`
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, reply)
	}))
	defer upstream.Close()

	for _, kind := range [][2]string{{http.MethodGet, ""}, {http.MethodPost, reply}} {
		b.Run(kind[0], func(b *testing.B) {
			peer := startProxy(b, kind[0], kind[1], bare, upstream.URL)
			sidecar := startProxy(b, kind[0], kind[1], testenv.Heed(b), "proxy", "--upstream", upstream.URL, "--listen")
			var peerTook, sidecarTook time.Duration
			for b.Loop() {
				peerTook += peer.round(b)
				sidecarTook += sidecar.round(b)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(b.N*proxyRound)/sidecarTook.Seconds(), "req/s")
			b.ReportMetric(peerTook.Seconds()/sidecarTook.Seconds(), "x-bare")
			b.ReportMetric(peer.stop().Seconds()/sidecar.stop().Seconds(), "x-bare-cpu")
		})
	}
}

type proxyProcess struct {
	cmd               *exec.Cmd
	client            *http.Client
	method, url, body string
}

// startProxy runs a program with an address as its last argument, and warms it up.
func startProxy(b *testing.B, method, body, program string, args ...string) *proxyProcess {
	addr := testenv.FreeAddr(b)
	p := &proxyProcess{
		cmd:    exec.CommandContext(b.Context(), program, append(args, addr)...),
		client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: proxyCallers}, Timeout: time.Minute},
		method: method, url: "http://" + addr + "/v1/items/1", body: body,
	}
	p.cmd.Env = append(os.Environ(), "HEED_HOME="+b.TempDir(), "HEED_STORE=", "HEED_CONFIG=", "HEED_PROXY_TOKEN=")
	if err := p.cmd.Start(); err != nil {
		b.Fatal(err)
	}
	for start := time.Now(); p.send() != nil; time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > 30*time.Second {
			b.Fatal(p.send())
		}
	}
	p.round(b)
	return p
}

func (p *proxyProcess) send() error {
	req, err := http.NewRequest(p.method, p.url, strings.NewReader(p.body))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer benchmark")
	req.Header.Set("Content-Type", "application/json")
	resp, err := p.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil {
		return err
	}
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("got %s", resp.Status)
	}
	return nil
}

func (p *proxyProcess) round(b *testing.B) time.Duration {
	start := time.Now()
	var wg sync.WaitGroup
	for range proxyCallers {
		wg.Go(func() {
			for range proxyRound / proxyCallers {
				if err := p.send(); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
	return time.Since(start)
}

// stop returns the CPU time that the process used.
func (p *proxyProcess) stop() time.Duration {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait() // reports the kill
	return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
}

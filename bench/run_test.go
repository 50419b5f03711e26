//go:build unix

package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/heed/heed/internal/testenv"
)

// BenchmarkRunThroughput sets heed run, with its ledger, beside a bare pool: GETs with 32 workers, and
// POSTs with the workers that heed sets itself, beside the 8 that it starts with. Each POST has its intent synced to disk first, so that ratio
// depends on the disk under TMPDIR.
func BenchmarkRunThroughput(b *testing.B) {
	const items = 50_000
	barepool := filepath.Join(b.TempDir(), "barepool")
	if out, err := exec.Command("go", "build", "-o", barepool, "./barepool").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	for _, c := range []struct {
		method, pool string
		flags        []string
	}{{"GET", "32", []string{"--workers", "32"}}, {"POST", "8", nil}} {
		b.Run(c.method, func(b *testing.B) {
			api := newOpenAPI(b)
			input := api.writeInput(b, c.method, items)
			var bare, heed runCost
			for b.Loop() {
				bare.add(api.measure(b, items, exec.Command(barepool, input, c.pool)))
				heed.add(api.measure(b, items, heedRun(b, b.TempDir(), input, c.flags...)))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(b.N*items)/heed.wall.Seconds(), "items/s")
			b.ReportMetric(bare.wall.Seconds()/heed.wall.Seconds(), "x-bare-throughput")
			b.ReportMetric(heed.cpu.Seconds()/bare.cpu.Seconds(), "x-bare-cpu")
		})
	}
}

// BenchmarkRunMillion runs 1,000,000 items beside 100,000. The large job stops
// short of its end and is resumed, which is the worst case for resuming.
func BenchmarkRunMillion(b *testing.B) {
	const small, large, left = 100_000, 1_000_000, 1_000
	for _, method := range []string{"GET", "POST"} {
		b.Run(method, func(b *testing.B) {
			api := newOpenAPI(b)
			smallInput, largeInput := api.writeInput(b, method, small), api.writeInput(b, method, large)
			for b.Loop() {
				base := api.measure(b, small, heedRun(b, b.TempDir(), smallInput, "--workers", "64"))
				dir := b.TempDir()
				first := api.measure(b, large-left, heedRun(b, dir, largeInput, "--workers", "64", "--limit", strconv.Itoa(large-left)))
				resumed := api.measure(b, left, heedRun(b, dir, largeInput, "--workers", "64"))
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(max(first.resident, resumed.resident))/1e6, "MB-resident")
				b.ReportMetric(first.wall.Seconds()/(large-left)/(base.wall.Seconds()/small), "x-linear")
				b.ReportMetric(resumed.toFirst.Seconds(), "s-to-resume")
			}
		})
	}
}

// An openAPI has no limit.
type openAPI struct {
	url      string
	requests atomic.Int64
	first    atomic.Pointer[time.Time]
}

func newOpenAPI(b *testing.B) *openAPI {
	api := new(openAPI)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if api.requests.Add(1) == 1 {
			api.first.Store(new(time.Now()))
		}
		_, _ = io.Copy(io.Discard, req.Body)
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"id":12345,"name":"Ada Lovelace","active":true}`)
	}))
	b.Cleanup(server.Close)
	api.url = server.URL
	return api
}

func (api *openAPI) writeInput(b *testing.B, method string, items int) string {
	file, err := os.Create(filepath.Join(b.TempDir(), "requests.jsonl"))
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	out := bufio.NewWriter(file)
	for i := range items {
		fmt.Fprintf(out, `{"id":"row-%d","method":%q,"url":"%s/v1/users/%[1]d"`, i, method, api.url)
		if method == "POST" {
			fmt.Fprintf(out, `,"json":{"name":"user %d","active":true}`, i)
		}
		fmt.Fprintln(out, "}")
	}
	if err := out.Flush(); err != nil {
		b.Fatal(err)
	}
	return file.Name()
}

// heedRun returns a command whose state and results are in dir.
func heedRun(b *testing.B, dir, input string, flags ...string) *exec.Cmd {
	cmd := exec.Command(testenv.Heed(b), append([]string{"run", input, "-o", filepath.Join(dir, "results.jsonl")}, flags...)...)
	cmd.Env = append(os.Environ(), "HEED_HOME="+dir, "HEED_STORE=")
	return cmd
}

type runCost struct {
	wall, cpu, toFirst time.Duration
	resident           int64 // bytes
}

func (c *runCost) add(other runCost) {
	c.wall += other.wall
	c.cpu += other.cpu
}

// measure runs a command that must send so many requests.
func (api *openAPI) measure(b *testing.B, requests int64, cmd *exec.Cmd) runCost {
	api.requests.Store(0)
	start := time.Now()
	if out, err := cmd.CombinedOutput(); err != nil || api.requests.Load() != requests {
		b.Fatalf("%v after %d of %d requests: %s", err, api.requests.Load(), requests, out)
	}
	state := cmd.ProcessState
	cost := runCost{wall: time.Since(start), cpu: state.UserTime() + state.SystemTime(), toFirst: api.first.Load().Sub(start)}
	cost.resident = int64(state.SysUsage().(*syscall.Rusage).Maxrss) //nolint:unconvert // an int32 on 32-bit systems
	if runtime.GOOS != "darwin" {
		cost.resident *= 1024
	}
	return cost
}

//go:build linux

package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/heed/heed/internal/testenv"
)

const exportedRecords = 1_000_000

// BenchmarkExportMillion exports a million nested records, from pages of a hundred
// and from one body in a file. The peer only decodes the pages, one at a time.
func BenchmarkExportMillion(b *testing.B) {
	heed, dir := testenv.Heed(b), b.TempDir()
	pages, single := filepath.Join(dir, "pages.jsonl"), filepath.Join(dir, "single.jsonl")
	writePages(b, pages, 100, `{"id":"p","state":"done","body":{"data":[`, "]}}\n")
	writePages(b, filepath.Join(dir, "body.json"), exportedRecords, `{"data":[`, "]}")
	testenv.Must(b, os.WriteFile(single, []byte(`{"id":"p","state":"done","body_file":"body.json"}`), 0o600))
	peer := timePagesDecode(b, pages)
	for _, c := range [][3]string{{"pages", pages, "jsonl"}, {"pages", pages, "csv"}, {"pages", pages, "xlsx"}, {"one-body", single, "csv"}} {
		b.Run(c[0]+"/"+c[2], func(b *testing.B) {
			var peak int64
			for b.Loop() {
				cmd := exec.Command(heed, "export", c[1], "--records", "body.data", "-o", filepath.Join(dir, "out."+c[2]))
				if output, err := cmd.CombinedOutput(); err != nil || len(output) > 0 {
					b.Fatalf("%v: %s", err, output)
				}
				peak = max(peak, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
			}
			b.ReportMetric(float64(peak)*1024/1e6, "peak-MB")
			b.ReportMetric(b.Elapsed().Seconds()/float64(b.N)/peer.Seconds(), "x-encoding/json")
		})
	}
}

func writePages(b *testing.B, path string, size int, start, end string) {
	file, err := os.Create(path)
	testenv.Must(b, err)
	defer file.Close()
	out := bufio.NewWriter(file)
	for n := range uint64(exportedRecords) {
		before, after := ",", ""
		if n%uint64(size) == 0 {
			before = start
		}
		if (n+1)%uint64(size) == 0 {
			after = end
		}
		fmt.Fprintf(out, `%s{"id":"cus_%x","email":"user%d@example.com","created":%d,"address":{"city":"Town %d","zip":"%05d"},"tags":["a","b"]}%s`,
			before, n*0x9e3779b97f4a7c15, n, 1_700_000_000+n, n%997, n%99_991, after)
	}
	testenv.Must(b, out.Flush())
}

func timePagesDecode(b *testing.B, path string) time.Duration {
	start := time.Now()
	file, err := os.Open(path)
	testenv.Must(b, err)
	defer file.Close()
	for in := json.NewDecoder(file); in.More(); {
		testenv.Must(b, in.Decode(new(any)))
	}
	return time.Since(start)
}

//go:build linux

package main

import (
	"encoding/xml"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/heed/heed/internal/push/pushtest"
	"github.com/heed/heed/internal/testenv"
)

// BenchmarkPushSitemap runs the command on a full-size sitemap: it queues
// 50,000 URLs on disk, submits a day's ten and is deferred. The peer only
// decodes the same file into memory.
func BenchmarkPushSitemap(b *testing.B) {
	heed, path := testenv.Heed(b), filepath.Join(b.TempDir(), "sitemap.xml")
	if err := os.WriteFile(path, []byte(pushtest.Sitemap(50_000)), 0o600); err != nil {
		b.Fatal(err)
	}
	var cpu time.Duration
	var peak int64
	for b.Loop() {
		cmd := exec.Command(heed, "push", "baidu", path, "--site", pushtest.Site, "--endpoint", pushtest.New(10).Listen(b).URL)
		cmd.Env = []string{"HEED_HOME=" + b.TempDir(), "HEED_BAIDU_TOKEN=" + pushtest.Token}
		if output, err := cmd.CombinedOutput(); !strings.Contains(string(output), "49990 pending") {
			b.Fatalf("%v: %s", err, output)
		}
		cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
		// In KiB. Linux starts a child's figure at its parent's, so this can only overstate.
		peak = max(peak, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
	}
	b.ReportMetric(cpu.Seconds()/float64(b.N), "cpu-s/op")
	b.ReportMetric(float64(peak)*1024/1e6, "peak-MB")
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N)/timeSitemapDecode(b, path).Seconds(), "x-encoding/xml")
}

func timeSitemapDecode(b *testing.B, path string) time.Duration {
	start := time.Now()
	data, err := os.ReadFile(path)
	if err != nil {
		b.Fatal(err)
	}
	var sitemap struct {
		URLs []struct {
			Loc     string `xml:"loc"`
			LastMod string `xml:"lastmod"`
		} `xml:"url"`
	}
	if err := xml.Unmarshal(data, &sitemap); err != nil {
		b.Fatal(err)
	}
	return time.Since(start)
}

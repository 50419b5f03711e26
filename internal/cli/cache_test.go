package cli

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

func TestSecondRoundWithCacheDownloadsNoBody(t *testing.T) {
	const urls = 1000
	var bodies, unchanged atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tag := `"` + r.URL.Path + `"`
		if w.Header().Set("ETag", tag); r.Header.Get("If-None-Match") == tag {
			unchanged.Add(1)
			w.WriteHeader(http.StatusNotModified)
			return
		}
		bodies.Add(1)
		fmt.Fprintf(w, "page %s.", r.URL.Path)
	}))
	defer server.Close()

	dir := t.TempDir()
	t.Setenv("HEED_HOME", filepath.Join(dir, "home"))
	var list strings.Builder
	for n := range urls {
		fmt.Fprintf(&list, "%s/%d\n", server.URL, n)
	}
	heed := func(args ...string) string {
		var stdout, stderr bytes.Buffer
		if code := Main(args, strings.NewReader(list.String()), &stdout, &stderr, func(string) string { return "" }); code != exitOK {
			t.Fatalf("heed %v: exit status %d: %s", args, code, &stderr)
		}
		return stdout.String()
	}
	results := filepath.Join(dir, "results.jsonl")
	heed("run", "-", "-o", results, "--cache")
	heed("run", "-", "-o", results, "--cache", "--again")
	if bodies.Load() != urls || unchanged.Load() != urls {
		t.Errorf("%d bodies and %d 304s, want %d of each", bodies.Load(), unchanged.Load(), urls)
	}
	text, err := os.ReadFile(results)
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	if err != nil || len(lines) != urls {
		t.Fatalf("%d results, %v", len(lines), err)
	}
	for n, line := range lines {
		if !strings.Contains(line, `"status":200`) || !strings.Contains(line, fmt.Sprintf("page /%d.", n)) {
			t.Fatalf("result %d: %s", n, line)
		}
	}

	for range 2 {
		if got := heed("fetch", "--cache", server.URL+"/other"); got != "page /other." || bodies.Load() != urls+1 {
			t.Errorf("fetch printed %q, after %d bodies", got, bodies.Load())
		}
	}
}

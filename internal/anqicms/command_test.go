package anqicms_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/heed/heed/internal/anqicms/anqitest"
	"github.com/heed/heed/internal/testenv"
)

// command returns the real heed, importing dir's posts.csv.
func command(t *testing.T, dir, site string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), testenv.Heed(t), append([]string{"import", "anqicms", "posts.csv", "--url", site, "--category", "News"}, args...)...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "HEED_HOME="+filepath.Join(dir, "home"), "HEED_STORE=", "HEED_CONFIG=", "HEED_ANQICMS_TOKEN="+anqitest.Token)
	return cmd
}

// A faultyFront refuses every hundredth request, loses one reply in twenty, and
// kills the importer, with a write in flight, after each 100 writes.
type faultyFront struct {
	site *anqitest.Site

	mu                                sync.Mutex
	random                            *rand.Rand
	importer                          *os.Process
	requests, writes, refusals, kills int
	lost                              int
}

func (f *faultyFront) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.requests++; f.requests%100 == 0 {
		f.refusals++
		w.Header().Set("Retry-After", "0.05")
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	kill := false
	if r.Method == http.MethodPost && r.PostFormValue("title") != "" {
		f.writes++
		kill = f.writes%100 == 0 && f.kills < 5
	}
	if !kill && (f.random.IntN(20) != 0 || r.Method == http.MethodPost && f.writes > 550) { // a write lost at the very end stays uncertain
		f.site.ServeHTTP(w, r)
		return
	}
	if f.lost++; f.lost%5 != 0 { // the rest are lost on the way in
		f.site.ServeHTTP(httptest.NewRecorder(), r)
	}
	if kill && f.importer.Kill() == nil {
		f.kills++
	}
	panic(http.ErrAbortHandler)
}

func TestDocumentsThroughRefusalsLostRepliesAndKills(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes over half a minute")
	}
	t.Parallel()
	const documents = 600
	front := &faultyFront{site: anqitest.New(), random: rand.New(rand.NewPCG(1, 2))}
	server := httptest.NewServer(front)
	defer server.Close()

	// The site's own check would let a second copy of each long title through.
	dir, table := t.TempDir(), bytes.NewBufferString("title,content,draft\n")
	for i := range documents {
		fmt.Fprintf(table, "%s%d,Body %[2]d,%t\n", strings.Repeat("长", i%4/3*200), i, i%7 == 0)
	}
	if err := os.WriteFile(filepath.Join(dir, "posts.csv"), table.Bytes(), 0o644); err != nil {
		t.Fatal(err)
	}

	var output bytes.Buffer
	for run := 1; run <= 6; run++ {
		cmd := command(t, dir, server.URL, "--settle-after", "1s", "-v")
		cmd.Stdout, cmd.Stderr = &output, &output
		front.mu.Lock()
		err := cmd.Start()
		front.importer = cmd.Process
		front.mu.Unlock()
		if err != nil {
			t.Fatal(err)
		}
		if err := cmd.Wait(); (err == nil) != (run == 6) {
			t.Fatalf("run %d: %v\n%s", run, err, output.Bytes()[max(output.Len()-3000, 0):])
		}
	}

	bodies := map[string]bool{}
	for _, d := range front.site.Documents() {
		bodies[d.Content] = true
	}
	results, err := os.ReadFile(filepath.Join(dir, "posts.csv.results.jsonl"))
	if n, done := len(front.site.Documents()), bytes.Count(results, []byte(`"state":"done"`)); err != nil || n != documents || len(bodies) != n || done != n {
		t.Errorf("%d documents on the site, %d of them different, %d reported done; %v", n, len(bodies), done, err)
	}
	if front.kills != 5 || front.refusals < 10 || front.lost < 40 {
		t.Errorf("only %d kills, %d refusals and %d lost replies", front.kills, front.refusals, front.lost)
	}
	expectNoToken(t, dir, output.Bytes())
}

func expectNoToken(t *testing.T, dir string, output []byte) {
	if bytes.Contains(output, []byte(anqitest.Token)) {
		t.Error("the token is in the output")
	}
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		if bytes.Contains(content, []byte(anqitest.Token)) {
			t.Errorf("the token is in %s", path)
		}
		return err
	})
	if err != nil {
		t.Error(err)
	}
}

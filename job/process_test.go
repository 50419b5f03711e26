//go:build unix

package job_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/testenv"
	"github.com/heed/heed/job"
	"github.com/heed/heed/store"
	"github.com/heed/heed/store/filestore"
)

// A child is a job of POSTs in a process of its own.
type child struct {
	URL, Dir    string
	Items       int
	Keyed       bool
	MaxFileSize uint64
}

const childWorkers = 4

func TestMain(m *testing.M) {
	var c child
	if json.Unmarshal([]byte(os.Getenv("HEED_TEST_CHILD")), &c) != nil {
		os.Exit(m.Run())
	}
	if err := c.main(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func (c child) results() string { return filepath.Join(c.Dir, "out.jsonl") }

func (c child) main() error {
	if c.MaxFileSize > 0 {
		if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: c.MaxFileSize, Max: c.MaxFileSize}); err != nil {
			return err
		}
	}
	st, err := filestore.Open(filepath.Join(c.Dir, "store"))
	if err != nil {
		return err
	}
	defer st.Close()
	var opts []heed.Option
	if c.Keyed {
		opts = append(opts, heed.WithIdempotencyKeys("Idempotency-Key"))
	}
	client := heed.NewClient(opts...)
	summary, err := job.Run(context.Background(), job.Config{
		Results: c.results(), Workers: childWorkers, Store: st, Fleet: true,
		Items: func(yield func(job.Item, error) bool) {
			for i := range c.Items {
				if !yield(job.Item{ID: strconv.Itoa(i), Write: true}, nil) {
					return
				}
			}
		},
		Handle: func(ctx context.Context, task *job.Task) job.Outcome {
			req, _ := http.NewRequestWithContext(ctx, http.MethodPost, c.URL+"/"+task.ID, strings.NewReader("{}"))
			resp, err := client.Do(req)
			o := job.Judge(resp, err, task.Report)
			if err == nil {
				defer resp.Body.Close()
				o.Fields, _ = io.ReadAll(resp.Body)
			}
			return o
		},
	})
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(summary)
}

func (c child) command(t *testing.T) *exec.Cmd {
	spec, _ := json.Marshal(c)
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), "HEED_TEST_CHILD="+string(spec))
	return cmd
}

func (c child) run(t *testing.T) (s job.Summary) {
	t.Helper()
	out, err := c.command(t).CombinedOutput()
	if err != nil || json.Unmarshal(out, &s) != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return s
}

// A site counts the writes that it applies, and honours idempotency keys.
type site struct {
	mu      sync.Mutex
	applied map[string]int
	keys    map[string]bool
	arrived atomic.Int64
}

func newSite(t *testing.T, items int) (*site, child) {
	t.Parallel()
	s := &site{applied: map[string]int{}, keys: map[string]bool{}}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	return s, child{URL: server.URL, Dir: t.TempDir(), Items: items}
}

func (s *site) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	s.mu.Lock()
	if key := req.Header.Get("Idempotency-Key"); key == "" || !s.keys[key] {
		s.keys[key] = true
		s.applied[req.URL.Path[1:]]++
	}
	s.mu.Unlock()
	s.arrived.Add(1)
	time.Sleep(2 * time.Millisecond)
	fmt.Fprintf(w, `{"body":%q}`, strings.Repeat("x", 500))
}

// audit checks the results against what was applied.
func (s *site) audit(t *testing.T, c child) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	results := readResults(t, c.results())
	equal(t, "the number of results", len(results), c.Items)
	for i, r := range results {
		n := s.applied[r.ID]
		if ok := r.State == job.Done && n == 1 || r.State == job.Uncertain && n <= 1; !ok || r.ID != strconv.Itoa(i) {
			t.Errorf("result %d is %+v, and was applied %d times", i, r, n)
		}
	}
}

// killWhen starts c, and kills it once ready reports true.
func killWhen(t *testing.T, c child, ready func() bool) {
	t.Helper()
	cmd := c.command(t)
	cmd.Stderr = os.Stderr
	testenv.Must(t, cmd.Start())
	for giveUp := time.Now().Add(time.Minute); !ready(); time.Sleep(time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Error("the job made no progress")
			break
		}
	}
	_ = cmd.Process.Kill() // it may have ended by itself
	_ = cmd.Wait()
}

func TestKilledAgainAndAgain(t *testing.T) {
	for _, keyed := range []bool{false, true} {
		t.Run(fmt.Sprint("keyed=", keyed), func(t *testing.T) {
			const kills = 6
			s, c := newSite(t, 600)
			c.Keyed = keyed
			random := rand.New(rand.NewPCG(1, 2))
			for range kills {
				target := min(s.arrived.Load()+1+random.Int64N(60), 500)
				killWhen(t, c, func() bool { return s.arrived.Load() >= target })
			}
			summary := c.run(t)
			s.audit(t, c)
			if most := 3 * kills * childWorkers; summary.Uncertain > most || keyed && summary.Uncertain > 0 {
				t.Errorf("%d items are uncertain", summary.Uncertain)
			}
		})
	}
}

func TestKilledDuringAWait(t *testing.T) {
	s, c := newSite(t, 3)
	var refusing atomic.Bool
	refusing.Store(true)
	gate := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if !refusing.Load() {
			s.ServeHTTP(w, req)
			return
		}
		w.Header().Set("Retry-After", "100")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer gate.Close()
	c.URL = gate.URL
	st, err := filestore.Open(filepath.Join(c.Dir, "store"))
	testenv.Must(t, err)
	defer st.Close()
	killWhen(t, c, func() bool {
		jobs, _ := job.List(t.Context(), st)
		if len(jobs) == 0 || jobs[0].Wait.Until.IsZero() || jobs[0].UpdatedAt.Sub(jobs[0].StartedAt) < 2*time.Second {
			return false
		}
		if out, _ := c.command(t).CombinedOutput(); !strings.Contains(string(out), "already running") {
			t.Errorf("a second run said %q", out)
		}
		return true
	})
	if jobs, err := job.List(t.Context(), st); len(jobs) != 1 || jobs[0].Running {
		t.Errorf("just after the kill, the jobs are %+v, %v", jobs, err)
	}
	// The same process number in another container says nothing of this one.
	records, err := st.List(t.Context(), "job/")
	testenv.Must(t, err)
	elsewhere := store.NewMemory()
	for key, record := range records {
		testenv.Must(t, elsewhere.Update(t.Context(), key, func(_ []byte, now time.Time) ([]byte, time.Duration, error) {
			var fields map[string]any
			testenv.Must(t, json.Unmarshal(record, &fields))
			fields["pid_space"], fields["updated_at"] = "another", now
			text, err := json.Marshal(fields)
			return text, time.Hour, err
		}))
	}
	if jobs, err := job.List(t.Context(), elsewhere); len(jobs) != 1 || !jobs[0].Running {
		t.Errorf("seen from another container, the jobs are %+v, %v", jobs, err)
	}
	refusing.Store(false)
	equal(t, "the counts", c.run(t).Counts, job.Counts{Total: 3, Done: 3})
	s.audit(t, c)
}

// A crash of the machine can tear the end of the log, though never what was synced.
func TestTornLog(t *testing.T) {
	s, c := newSite(t, 200)
	killWhen(t, c, func() bool { return s.arrived.Load() >= 100 })
	log, err := os.OpenFile(job.LedgerPath(c.results())+"-wal", os.O_WRONLY|os.O_APPEND, 0)
	if os.IsNotExist(err) {
		t.Log("the job ended before it was killed")
	} else {
		testenv.Must(t, err)
		_, err = log.WriteString(strings.Repeat("torn", 700))
		testenv.Must(t, err)
		testenv.Must(t, log.Close())
	}
	c.run(t)
	s.audit(t, c)
}

func TestFullDisk(t *testing.T) {
	s, c := newSite(t, 300)
	c.MaxFileSize = 400 << 10
	first := c.run(t)
	if first.Reason != job.StorageFailed || first.Done == 0 || first.Pending == 0 {
		t.Errorf("the first run ended with %+v", first)
	}
	c.MaxFileSize = 0
	equal(t, "the counts", c.run(t).Counts, job.Counts{Total: 300, Done: 300})
	s.audit(t, c)
}

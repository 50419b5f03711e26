package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/heed/heed/internal/testenv"
)

// TestMain lets the test binary stand in for the command.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_COMMAND") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// startPostgres returns the URL of a cluster that lasts as long as the test.
func startPostgres(t *testing.T) string {
	_, port, _ := strings.Cut(testenv.FreeAddr(t), ":")
	cmd := exec.Command(testenv.Program(t, "pg_virtualenv"), "-t", "sh", "-c", `echo "postgres://$PGUSER:$PGPASSWORD@127.0.0.1:$PGPORT/postgres"; cat`)
	cmd.Env, cmd.Stderr = append(os.Environ(), "PGPORT="+port), t.Output()
	keepOpen, err := cmd.StdinPipe()
	testenv.Must(t, err)
	output, err := cmd.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, cmd.Start())
	t.Cleanup(func() { keepOpen.Close(); _ = cmd.Wait() })
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "postgres://") {
			return lines.Text()
		}
	}
	t.Fatal("PostgreSQL did not start")
	return ""
}

const (
	orders = 120
	pause  = 4 * time.Second
	// inFlight is how long after a refusal a request may still arrive that was admitted before it.
	inFlight = time.Second
)

// A shop takes orders. It closes for a while after every fortieth, and holds
// back its reply to the tenth, which is when a worker is killed.
type shop struct {
	kill func()

	mu              sync.Mutex
	applied         map[int]int // how often, by order
	keys            map[string]bool
	closedAt        time.Time
	lost            int // the order that got no reply
	early, refusals int
}

func (s *shop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var order struct{ N int }
	if json.NewDecoder(r.Body).Decode(&order) != nil {
		return // its sender was killed
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.applied) >= 40*(s.refusals+1) && len(s.applied) < orders {
		s.closedAt, s.refusals = time.Now(), s.refusals+1
	}
	key := r.Header.Get("Idempotency-Key")
	switch since := time.Since(s.closedAt); {
	case since < pause:
		if since > inFlight {
			s.early++
		}
		w.Header().Set("Retry-After", fmt.Sprintf("%.3f", (pause-since+time.Millisecond).Seconds()))
		w.WriteHeader(http.StatusTooManyRequests)
	case key != "" && s.keys[key]:
		w.Header().Set("Idempotent-Replayed", "true")
	default:
		s.applied[order.N]++
		if s.keys[key] = true; len(s.applied) == 10 && s.lost == 0 {
			s.lost = order.N
			s.kill()
		}
	}
}

func TestAKilledWorkerLeavesNothingEarlyOrDoubled(t *testing.T) {
	for name, keyHeader := range map[string]string{"with keys": "Idempotency-Key", "without keys": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			database, redis := startPostgres(t), testenv.StartRedis(t)
			command := func(args ...string) *exec.Cmd {
				cmd := exec.Command(os.Args[0], append(args, "-timeout", "5s", "-key-header", keyHeader)...)
				cmd.Env, cmd.Stderr = append(os.Environ(), "RUN_AS_COMMAND=1", "DATABASE_URL="+database, "HEED_STORE="+redis.URL()), t.Output()
				return cmd
			}
			startWorker := func() (kill func()) {
				worker := command()
				testenv.Must(t, worker.Start())
				kill = sync.OnceFunc(func() { _, _ = worker.Process.Kill(), worker.Wait() })
				t.Cleanup(kill)
				return kill
			}
			s := &shop{applied: map[int]int{}, keys: map[string]bool{}}
			look := func(f func() bool) func() bool {
				return func() bool { s.mu.Lock(); defer s.mu.Unlock(); return f() }
			}
			server := httptest.NewServer(s)
			t.Cleanup(server.Close)

			add := func(first, last int) {
				var input strings.Builder
				for n := first; n <= last; n++ {
					fmt.Fprintf(&input, "{\"n\":%d}\n", n)
				}
				cmd := command("-add", server.URL)
				cmd.Stdin = strings.NewReader(input.String())
				testenv.Must(t, cmd.Run())
			}

			add(1, orders-1)
			look(func() bool { s.kill = startWorker(); return true })()
			testenv.Eventually(t, time.Minute, "the first worker is killed", look(func() bool { return s.lost != 0 }))
			killSecond := startWorker()
			testenv.Eventually(t, time.Minute, "the shop closes", look(func() bool { return s.refusals > 0 && time.Since(s.closedAt) > inFlight }))
			// A new worker and a new job, which only Redis can tell of the pause.
			killSecond()
			add(orders, orders)
			startWorker()

			db, err := pgxpool.New(t.Context(), database)
			testenv.Must(t, err)
			defer db.Close()
			list := func(where string) (ns []int) {
				testenv.Must(t, db.QueryRow(t.Context(), `SELECT array_agg((args->'body'->>'n')::int) FROM river_job WHERE `+where).Scan(&ns))
				return ns
			}
			testenv.Eventually(t, 3*time.Minute, "every job has ended", func() bool {
				time.Sleep(200 * time.Millisecond)
				return list(`finalized_at IS NULL`) == nil
			})

			s.mu.Lock()
			defer s.mu.Unlock()
			if s.early > 0 || s.refusals != 2 {
				t.Errorf("%d requests came early, in %d pauses", s.early, s.refusals)
			}
			for n, times := range s.applied {
				if times != 1 {
					t.Errorf("order %d was applied %d times", n, times)
				}
			}
			done, uncertain := list(`state = 'completed'`), list(`state = 'cancelled' AND errors::text LIKE '%uncertain%'`)
			for _, n := range done {
				if s.applied[n] == 0 {
					t.Errorf("order %d is done, and was never applied", n)
				}
			}
			// Without keys, what the killed worker had in flight cannot be sent again.
			if len(done)+len(uncertain) != orders || slices.Contains(uncertain, s.lost) != (keyHeader == "") || len(uncertain) > 8 || keyHeader != "" && uncertain != nil {
				t.Errorf("%d are done and %v uncertain, and the reply to %d was lost", len(done), uncertain, s.lost)
			}
		})
	}
}

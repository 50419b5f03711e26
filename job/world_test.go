package job_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/wire"
	"github.com/heed/heed/job"
	"github.com/heed/heed/store"
)

var wantFaults = flag.Int64("faults", 4000, "how many faults TestPromisesHoldThroughFaults injects")

// Jobs on several hosts share one API and one store, through the real transport and real ledgers, on a fake
// clock. Processes are killed, power is cut, replies are lost, the API and the store go down, and no two clocks agree.
func TestPromisesHoldThroughFaults(t *testing.T) {
	t.Parallel()
	var faults int64
	seed := uint64(0)
	for ; faults < *wantFaults && !t.Failed(); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			dirs := []string{t.TempDir(), t.TempDir(), t.TempDir()}
			synctest.Test(t, func(t *testing.T) { faults += playWorld(t, seed, dirs) })
		})
	}
	t.Logf("%d faults in %d worlds", faults, seed)
}

const (
	rowsPerHost = 60
	// troubled is how long faults go on.
	troubled = 20 * time.Minute
	// newsTravels is how long a wait may take to reach the store, or a request to leave after its admission.
	newsTravels = 50 * time.Millisecond
)

type world struct {
	t        *testing.T
	store    store.Store
	calmFrom time.Time

	mu                   sync.Mutex
	random               *rand.Rand
	faults               int64
	apiSkew, storeSkew   time.Duration
	apiBack, storeBack   time.Time
	storeOutages         [][2]time.Time
	applied              map[string]int
	keys                 map[string]bool
	departures, refusals []moment
}

// A moment is when a process sent a request, or heard of a wait.
type moment struct {
	by        *process
	at, until time.Time
}

// A process is one run, and its view of the API and the store.
type process struct {
	store.Store
	*world
	diedAt atomic.Pointer[time.Time]
}

func playWorld(t *testing.T, seed uint64, dirs []string) int64 {
	w := &world{t: t, store: store.NewMemory(), calmFrom: time.Now().Add(troubled), random: rand.New(rand.NewPCG(seed, 0)), applied: map[string]int{}, keys: map[string]bool{}}
	w.apiSkew, w.storeSkew = (w.within(2*time.Hour) - time.Hour).Round(time.Second), w.within(2*time.Hour)-time.Hour
	var hosts sync.WaitGroup
	for n, dir := range dirs {
		hosts.Go(func() { w.host(n, dir) })
	}
	hosts.Wait()
	time.Sleep(time.Second) // a probe of the store may still be under way
	w.checkNothingWasEarly()
	return w.faults
}

func (w *world) within(d time.Duration) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Duration(w.random.Int64N(int64(d)))
}

// fault injects one, with a chance of one in n. w.mu is held.
func (w *world) fault(n int) bool {
	if time.Now().After(w.calmFrom) || w.random.IntN(n) > 0 {
		return false
	}
	w.faults++
	return true
}

// host runs one job to its end. The first host's API takes idempotency keys.
func (w *world) host(n int, dir string) {
	f := &fixture{t: w.t}
	for i := range rowsPerHost {
		f.rows = append(f.rows, fmt.Sprintf("%d-%d %s api/%[1]d-%[2]d", n, i, []string{"GET", "POST", "POST"}[i%3]))
	}
	f.Config = job.Config{Results: filepath.Join(dir, "out.jsonl"), Items: f.items, Handle: f.handle, MaxWait: time.Hour, Workers: 4 * n}
	disk := newDisk(w.t, f.Results)
	for runs := 0; !w.runOnce(f, disk, n == 0); runs++ {
		if time.Sleep(w.within(time.Second)); time.Since(w.calmFrom) > 24*time.Hour || runs > 10_000 {
			w.t.Errorf("host %d never finishes", n)
			return
		}
	}
	results := readResults(w.t, f.Results)
	equal(w.t, "the number of results", len(results), rowsPerHost)
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, r := range results {
		write, applied := i%3 > 0, w.applied["/"+r.ID]
		switch {
		case r.ID != fmt.Sprintf("%d-%d", n, i):
			w.t.Errorf("result %d is %q", i, r.ID)
		case write && applied > 1:
			w.t.Errorf("doubled: %s was applied %d times", r.ID, applied)
		case r.State == job.Done && applied == 0, write && applied > 0 && r.State == job.Failed, !write && r.State == job.Uncertain:
			w.t.Errorf("lost: %s is %s, and was applied %d times", r.ID, r.State, applied)
		}
	}
}

// runOnce reports whether the job is finished.
func (w *world) runOnce(f *fixture, disk *disk, keyed bool) bool {
	p := &process{Store: w.store, world: w}
	opts := []heed.Option{heed.WithStore(p)}
	if keyed {
		opts = append(opts, heed.WithIdempotencyKeys("Idempotency-Key"))
	}
	f.transport, f.Store = heed.NewTransport(p, opts...), p
	defer f.transport.Close()
	ctx, cancel := context.WithCancel(w.t.Context())
	defer cancel()
	var summary job.Summary
	var err error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		summary, err = job.Run(ctx, f.Config)
	}()
	// No other timer has these last digits, so the kill finds every goroutine at rest.
	now := time.Now()
	kill := time.After(now.Add(w.within(time.Second + w.within(19*time.Second))).Truncate(time.Microsecond).Add(time.Microsecond + 777).Sub(now))
	if now.After(w.calmFrom) {
		kill = nil
	}
	select {
	case <-ended:
		if err != nil {
			w.t.Error(err)
		}
		return err != nil || summary.Pending == 0
	case <-kill:
	}
	p.diedAt.Store(new(time.Now()))
	w.mu.Lock()
	w.faults++
	powerCut := w.fault(2)
	w.mu.Unlock()
	defer disk.freeze(w.t, powerCut)()
	cancel()
	<-ended
	return false
}

var errDown = errors.New("it is down")

func (p *process) Update(ctx context.Context, key string, change store.Change) error {
	time.Sleep(p.within(2 * time.Millisecond).Truncate(time.Microsecond))
	p.mu.Lock()
	if now := time.Now(); now.After(p.storeBack) && p.fault(2000) {
		p.storeBack = now.Add(time.Duration(p.random.IntN(20)) * time.Second)
		p.storeOutages = append(p.storeOutages, [2]time.Time{now, p.storeBack})
	}
	down := time.Now().Before(p.storeBack)
	p.mu.Unlock()
	if down || p.diedAt.Load() != nil {
		return errDown
	}
	return p.Store.Update(ctx, key, func(current []byte, now time.Time) ([]byte, time.Duration, error) {
		return change(current, now.Add(p.storeSkew))
	})
}

func (p *process) Now(context.Context) (time.Time, error) { return time.Now().Add(p.storeSkew), nil }

func (p *process) RoundTrip(req *http.Request) (*http.Response, error) {
	if p.diedAt.Load() != nil {
		<-req.Context().Done()
		return nil, errDown
	}
	p.mu.Lock()
	p.departures = append(p.departures, moment{by: p, at: time.Now()})
	p.mu.Unlock()
	time.Sleep(p.within(200 * time.Millisecond).Truncate(time.Microsecond))
	resp, wait := p.answer(req)
	time.Sleep(p.within(200 * time.Millisecond).Truncate(time.Microsecond))
	if resp == nil || p.diedAt.Load() != nil {
		return nil, io.ErrUnexpectedEOF
	}
	if wait > 0 {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.refusals = append(p.refusals, moment{p, time.Now(), time.Now().Add(wait)})
	}
	return resp, nil
}

// answer is the API. It returns nil for a reply that is lost.
func (w *world) answer(req *http.Request) (_ *http.Response, wait time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	date := time.Now().Add(w.apiSkew).UTC()
	resp, _ := reply(200, "Date", date.Format(http.TimeFormat))
	if w.fault(150) {
		w.apiBack = time.Now().Add(time.Duration(w.random.IntN(60)) * time.Second)
	}
	switch wait = time.Duration(1+w.random.IntN(4)) * time.Second; {
	case time.Now().Before(w.apiBack):
		w.faults++
		resp.StatusCode = http.StatusServiceUnavailable
		return resp, 0
	case w.fault(8):
		resp.StatusCode = http.StatusTooManyRequests
		resp.Header.Set("Retry-After", []string{strings.TrimSuffix(wait.String(), "s"), date.Add(wait).Format(http.TimeFormat)}[w.random.IntN(2)])
		return resp, wait
	case w.fault(20):
		return nil, 0
	}
	if key := wire.KeyIn(req.Header, wire.KeyHeader); key == "" || !w.keys[key] {
		w.keys[key] = true
		w.applied[req.URL.Path]++
	}
	if w.fault(12) {
		return nil, 0
	} else if w.fault(12) {
		resp.StatusCode = http.StatusInternalServerError
	}
	return resp, 0
}

// checkNothingWasEarly holds each process to the waits that it heard, and to those that the store could tell it of.
func (w *world) checkNothingWasEarly() {
	for _, wait := range w.refusals {
		died := wait.by.diedAt.Load()
		shared := died == nil || died.Sub(wait.at) > newsTravels
		for _, outage := range w.storeOutages {
			shared = shared && (outage[0].After(wait.until) || outage[1].Add(2*time.Second).Before(wait.at))
		}
		for _, sent := range w.departures {
			if (shared || sent.by == wait.by) && sent.at.Sub(wait.at) > newsTravels && sent.at.Before(wait.until) {
				w.t.Errorf("early: a request left at %v, in a wait from %v to %v; same process: %v; the store was down: %v",
					sent.at, wait.at, wait.until, sent.by == wait.by, w.storeOutages)
				return
			}
		}
	}
}

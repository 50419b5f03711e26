package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/testenv"
	"github.com/heed/heed/store"
	"github.com/heed/heed/store/redisstore"
)

const (
	fleetProcesses = 16
	fleetWarmUp    = time.Second
	fleetRun       = 3 * time.Second
)

// BenchmarkRedisFleet runs 16 processes flat out on one scope of one Redis. The
// API is a function that answers at once, so admission is all that is timed.
// The peer is the same fleet doing one bare INCR for each request. The least
// share is the slowest process's, where 1 is an even one.
//
//	go test -run '^$' -bench RedisFleet -benchtime 1x
func BenchmarkRedisFleet(b *testing.B) {
	if role := os.Getenv("BENCH_FLEET_ROLE"); role != "" {
		fleetMember(b, role)
	}
	for _, goroutines := range []int{1, 8, 64} {
		b.Run(fmt.Sprintf("goroutines=%d", goroutines), func(b *testing.B) {
			addr := testenv.StartRedis(b).Addr
			peer, fleet := runFleet(b, "peer", addr, goroutines), runFleet(b, "heed", addr, goroutines)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(fleet.requests/fleetRun.Seconds(), "admitted/s")
			b.ReportMetric(peer.requests/fleetRun.Seconds(), "INCR/s")
			b.ReportMetric(fleet.requests/peer.requests, "ratio")
			b.ReportMetric(fleet.fewest*fleetProcesses/fleet.requests, "least-share")
			b.ReportMetric(fleet.requests/fleet.updates, "admitted/update")
		})
	}
}

// A fleetTally is what a fleet did in the timed interval.
type fleetTally struct {
	requests, updates float64
	fewest            float64 // requests by one process
}

func runFleet(b *testing.B, role, addr string, goroutines int) fleetTally {
	// The members share this machine's clock, so they all count over the same interval.
	from := time.Now().Add(2 * fleetWarmUp)
	requests, updates := make([]float64, fleetProcesses), make([]float64, fleetProcesses)
	var wg sync.WaitGroup
	for i := range fleetProcesses {
		member := exec.CommandContext(b.Context(), os.Args[0], "-test.run=^$", "-test.bench=^BenchmarkRedisFleet$")
		member.Env = append(os.Environ(), "BENCH_FLEET_ROLE="+role, "BENCH_FLEET_REDIS="+addr,
			"BENCH_FLEET_GOROUTINES="+strconv.Itoa(goroutines), "BENCH_FLEET_FROM="+from.Format(time.RFC3339Nano))
		wg.Go(func() {
			output, err := member.CombinedOutput()
			if _, scanErr := fmt.Sscan(string(output), &requests[i], &updates[i]); err != nil || scanErr != nil {
				b.Errorf("a member failed: %v\n%s", err, output)
			}
		})
	}
	wg.Wait()
	tally := fleetTally{fewest: slices.Min(requests)}
	for i := range fleetProcesses {
		tally.requests += requests[i]
		tally.updates += updates[i]
	}
	return tally
}

// fleetMember prints how many requests and updates it made in the timed interval, and exits.
func fleetMember(b *testing.B, role string) {
	goroutines, _ := strconv.Atoi(os.Getenv("BENCH_FLEET_GOROUTINES"))
	from, _ := time.Parse(time.RFC3339Nano, os.Getenv("BENCH_FLEET_FROM"))
	connect := fleetPeer
	if role == "heed" {
		connect = fleetHeed
	}
	var requests, updates atomic.Int64
	request, err := connect(os.Getenv("BENCH_FLEET_REDIS"), &updates)
	if err != nil {
		b.Fatal(err)
	}
	for range goroutines {
		go func() {
			for {
				if err := request(); err != nil {
					fleetAbort(err)
				}
				requests.Add(1)
			}
		}()
	}
	time.Sleep(time.Until(from))
	requests.Store(0)
	updates.Store(0)
	time.Sleep(time.Until(from.Add(fleetRun)))
	fmt.Println(requests.Load(), updates.Load())
	os.Exit(0)
}

func fleetAbort(why any) {
	fmt.Fprintln(os.Stderr, why)
	os.Exit(1)
}

func fleetPeer(addr string, _ *atomic.Int64) (func() error, error) {
	client, err := valkey.NewClient(valkey.ClientOption{InitAddress: []string{addr}, DisableCache: true})
	return func() error { return client.Do(context.Background(), client.B().Incr().Key("peer").Build()).Error() }, err
}

func fleetHeed(addr string, updates *atomic.Int64) (func() error, error) {
	shared, err := redisstore.Open("redis://" + addr)
	if err != nil {
		return nil, err
	}
	// A rate that is never reached, so that each request has to be counted in the store.
	transport := heed.NewTransport(fleetAPI{}, heed.WithStore(fleetStore{shared, updates}),
		heed.WithRate(heed.Rate{Count: 10_000_000, Per: time.Second}),
		heed.WithEvents(func(e heed.Event) {
			if e.Kind == heed.EventStore {
				fleetAbort(e.Message) // what is admitted without the store does not count
			}
		}))
	req, err := http.NewRequest(http.MethodGet, "http://api.invalid/items", nil)
	return func() error {
		resp, err := transport.RoundTrip(req)
		if err != nil {
			return err
		}
		return resp.Body.Close()
	}, err
}

// A fleetStore counts updates.
type fleetStore struct {
	store.Store
	updates *atomic.Int64
}

func (s fleetStore) Update(ctx context.Context, key string, change store.Change) error {
	s.updates.Add(1)
	return s.Store.Update(ctx, key, change)
}

type fleetAPI struct{}

func (fleetAPI) RoundTrip(req *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: http.NoBody, Request: req}, nil
}

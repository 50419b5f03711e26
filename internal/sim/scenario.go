// Package sim runs the real gate and the real reading of responses against
// simulated limiters on a fake clock, so that hours of traffic take a moment.
// The gate's tests and the benchmarks use it.
package sim

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

// A Kind is a way of counting requests.
type Kind string

// The kinds of limiter.
const (
	Fixed    Kind = "fixed"    // windows on the clock
	Anchored Kind = "anchored" // each window starts with its first request
	Sliding  Kind = "sliding"
	Bucket   Kind = "bucket"
	// Whim is no limit: it refuses one request in Count at random, however slowly they come.
	Whim Kind = "whim"
)

// A Limiter allows Count requests a Period.
type Limiter struct {
	Kind    Kind
	Count   int
	Period  time.Duration
	Burst   int           // a bucket's size
	Phase   time.Duration // how far into a fixed window the run starts
	Dialect Dialect
	Skew    time.Duration // how far its clock is ahead

	StrangerEvery time.Duration // someone else spends a request this often
	ChangeAt      time.Duration // when Count becomes ChangeTo
	ChangeTo      int
}

// A Scenario is a limiter and a batch to get through it.
type Scenario struct {
	Limiter
	Seed      uint64
	Items     int
	Processes int
	// Credentials is how many scopes the processes are in. The limiter counts them all together.
	Credentials int
	Workers     int           // in each process
	Transit     time.Duration // each way, give or take a fifth
	Service     time.Duration // for a success, give or take a half
	Stall       time.Duration // the most by which one message in ten is held up, as on a busy machine
}

func (s Scenario) String() string {
	text := fmt.Sprintf("seed %d: %s %d/%v", s.Seed, s.Kind, s.Count, s.Period)
	if s.Kind == Bucket {
		text += fmt.Sprintf(" burst %d", s.Burst)
	}
	if s.StrangerEvery > 0 {
		text += fmt.Sprintf(" stranger every %v", s.StrangerEvery.Round(time.Millisecond))
	}
	if s.ChangeAt > 0 {
		text += fmt.Sprintf(" then %d", s.ChangeTo)
	}
	return text + fmt.Sprintf(", %s, transit %v, service %v, %dx%d workers, %d items",
		s.Dialect, s.Transit.Round(100*time.Microsecond), s.Service.Round(time.Millisecond), s.Processes, s.Workers, s.Items)
}

// Random draws a scenario from a seed. It lasts ten minutes, ten periods or a thousand
// requests, whichever is longest, at rates from four a minute to fastest a second. One in
// ten has a stranger, and one in ten changes its limit half-way.
func Random(seed uint64, advertised bool, fastest float64) Scenario {
	r := rand.New(rand.NewPCG(seed, 1)) //nolint:gosec // it must be repeatable
	between := func(low, high float64) float64 { return low * math.Pow(high/low, r.Float64()) }
	lasting := func(low, high time.Duration) time.Duration {
		return time.Duration(between(float64(low), float64(high)))
	}

	s := Scenario{Seed: seed, Processes: 1 + r.IntN(4), Transit: lasting(200*time.Microsecond, 60*time.Millisecond), Service: lasting(5*time.Millisecond, time.Second)}
	s.Kind = pick(r, Fixed, Anchored, Sliding, Bucket, Bucket)
	rate := between(4.0/60, fastest)
	for s.Count < 2 || s.Count > 120_000 {
		s.Period = time.Duration(pick(r, 1, 2, 5, 10, 30, 60, 60, 300)) * time.Second
		s.Count = int(math.Round(rate * s.Period.Seconds()))
	}
	s.Phase, s.Skew = time.Duration(r.Int64N(int64(s.Period))), time.Duration(r.NormFloat64()*float64(time.Minute))
	switch s.Burst = s.Count; {
	case !advertised:
		s.Dialect = pick(r, Silent, Silent503, Seconds, Seconds, Date, Millis)
		s.Burst = max(int(float64(s.Count)*between(0.1, 1)), 1)
	case s.Kind == Bucket:
		s.Dialect = pick(r, OpenAI, OpenAI, IETF, Epoch, Delta, ResetAfter)
	default:
		s.Dialect = pick(r, IETF, Epoch, Delta, ResetAfter)
	}

	rate = float64(s.Count) / s.Period.Seconds()
	length := max(10*time.Minute, 10*s.Period, time.Duration(1000/rate)*time.Second)
	s.Items = int(rate * length.Seconds())
	// Enough workers that the limit, and not they, sets the pace.
	s.Workers = max(8, int(rate*(2*s.Transit+s.Service).Seconds()*between(1.5, 6))/s.Processes+1)
	switch r.IntN(10) {
	case 0:
		s.StrangerEvery = time.Duration(float64(time.Second) / (rate * between(0.02, 0.3)))
	case 1:
		s.ChangeAt, s.ChangeTo = length/2, max(int(float64(s.Count)*pick(r, 0.4, 0.7, 1.5)), 1)
	}
	return s
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// Ideal is the time taken by a client that knows the limiter's state and is never
// refused. Where units come back one by one, such a client could snatch each
// before the stranger does; this one leaves the stranger its share.
func (s Scenario) Ideal() time.Duration {
	if s.StrangerEvery > 0 && (s.Kind == Sliding || s.Kind == Bucket) {
		spare := 1 - s.Period.Seconds()/s.StrangerEvery.Seconds()/float64(s.Count)
		s.StrangerEvery = 0
		return time.Duration(float64(s.Ideal()) / spare)
	}
	server, free := newServer(s.Limiter), make([]time.Duration, s.Processes*s.Workers)
	var now time.Duration
	for i := range s.Items {
		now = max(now, free[i%len(free)])
		for r := server.take(now); !r.ok; r = server.take(now) {
			now = max(r.reopens, now+1)
		}
		free[i%len(free)] = now + 2*s.Transit + s.Service
	}
	return now + 2*s.Transit + s.Service
}

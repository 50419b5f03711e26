package gate

import (
	"encoding/binary"
	"math"
	"math/bits"
	"time"

	"github.com/heed/heed/internal/gate/learn"
	"github.com/heed/heed/internal/gate/quota"
	"github.com/heed/heed/internal/gate/sendlog"
)

// A reader1 reads format 1: varints and strings in a fixed order, with no tags.
type reader1 struct {
	buf []byte
	bad bool
}

// A number1 is a field of any numeric type.
type number1 uint64

func (n number1) time() time.Duration { return time.Duration(n>>1) ^ -time.Duration(n&1) }
func (n number1) int() int            { return int(n.time()) }
func (n number1) float() float64      { return math.Float64frombits(bits.ReverseBytes64(uint64(n))) }
func (n number1) bit(i int) bool      { return n>>i&1 != 0 }

func (r *reader1) next(count int) []number1 {
	fields := make([]number1, count)
	for i := range fields {
		x, n := binary.Uvarint(r.buf)
		fields[i], r.buf, r.bad = number1(x), r.buf[max(n, 0):], r.bad || n <= 0
	}
	return fields
}

func (r *reader1) length() int {
	n := r.next(1)[0]
	if r.bad = r.bad || n > number1(len(r.buf)); r.bad {
		return 0
	}
	return int(n)
}

func (r *reader1) text() (s string) {
	n := r.length()
	s, r.buf = string(r.buf[:n]), r.buf[n:]
	return s
}

func (r *reader1) pause() Pause {
	p := Pause{r.next(1)[0].time(), r.text(), r.text(), r.next(1)[0].bit(0)}
	if p.Basis == BasisBackoff {
		p.Source = ""
	}
	return p
}

func (r *reader1) log() sendlog.Log {
	f := r.next(2)
	l := sendlog.Log{Total: f[0].float(), Opened: f[1].time()}
	for range r.length() {
		f = r.next(2)
		l.Entries = append(l.Entries, sendlog.Entry{At: l.Newest() + f[0].time(), Units: f[1].float()})
	}
	return l
}

// readFormat1 keeps every fact, and the learned rate as a start. It reports whether the record is whole.
func (s *State) readFormat1(record []byte) bool {
	r := &reader1{buf: record}
	*s = State{Origin: r.text()}
	f := r.next(16)
	s.Born, s.Forgotten, s.Clock, s.Drift, s.LastSend, s.Latency, s.Hold = f[0].time(), f[1].time(), f[2].time(), f[3].time(), f[4].time(), f[5].time(), f[6].time()
	s.Admitted, s.Accepted, s.Pause = uint64(f[10]), uint64(f[11]), r.pause()
	s.Common.Served = r.next(7)[1].int()
	s.Common.Stuck = s.Common.Served > maxServed
	f = r.next(8)
	s.Health = health{Failing: f[0].int(), From: uint64(f[1]), Since: f[2].time(), NextProbe: f[3].time(), Alerted: f[7].bit(0)}

	f = r.next(21 + 21 + 13) // the estimate, the one before, and the last cycle
	if mode := f[0].int(); mode == 1 && f[13].time() > 0 {
		s.Common.Learner = learn.Start(f[1].float() / f[13].time().Seconds())
	} else if mode == 2 {
		s.Common.Learner = learn.Start(f[2].float())
	}
	r.log()
	f = r.next(19 + 3)[19:]
	s.Limits = configured{Concurrency: f[0].int(), Wanted: f[1].time(), By: uint64(f[2])}
	for range r.length() {
		f = r.next(6)
		s.Limits.Rates = append(s.Limits.Rates, declaredRate{Rate{f[0].int(), f[1].time(), f[5].bit(0)}, f[2].time(), uint64(f[4]), f[5].bit(1), f[3].time(), r.log()})
	}
	for range r.length() {
		s.Partitions = append(s.Partitions, r.partition(s.Clock))
	}
	for range r.length() {
		f = r.next(2)
		s.Routes = routes{true, append(s.Routes.Known, routing{uint64(f[0]), uint64(f[1])})}
	}
	for range r.length() {
		m := member{Identity: Identity{ID: uint64(r.next(2)[0]), Host: r.text(), Job: r.text()}}
		f = r.next(8)
		m.PID, m.InFlight, m.Waiting, m.Seen = f[0].int(), f[1].int(), f[2].int(), f[4].time()
		s.Members = append(s.Members, m)
	}
	for range r.length() {
		s.Successes = append(s.Successes, r.next(1)[0].time())
	}
	for range r.length() {
		f = r.next(6)
		s.History = append(s.History, closure{f[0].time(), f[1].time(), f[2].time(), f[3].time(), f[4].time(), f[5].time()})
	}
	return !r.bad && len(r.buf) == 0
}

func (r *reader1) partition(clock Instant) meter {
	m := meter{ID: uint64(r.next(1)[0]), Name: r.text(), PerModel: r.next(4)[0].bit(0), Sent: clock, Pause: r.pause()}
	r.next(2 + 16)
	for i := range r.length() {
		q := quota.Quota{ID: uint64(i), Name: r.text(), Source: r.text()}
		f := r.next(4 + 11 + 17)
		r.log()
		q.Limit, q.Most, q.Confirmed, q.Inferred = f[4].float(), f[5].float(), f[3].bit(2), f[3].bit(0)
		q.Early, q.Reset, q.Longest, q.Sent, q.Heard = f[23].time(), f[24].time(), f[20].time(), f[22].time(), f[28].time()
		refills := f[1].int() == 2
		if q.Restore(f[0].int(), f[7].float(), f[6].float(), refills, f[3].bit(3)); q.Left(q.Sent) < 1 && !refills {
			m.Pause.extend(Pause{Until: q.Reset, Basis: BasisQuota, Source: q.Source})
		}
		m.Pause.extend(Pause{Until: f[25].time(), Basis: BasisQuota, Source: q.Source})
		m.Quotas.Quotas = append(m.Quotas.Quotas, q)
	}
	return m
}

package gate

import (
	"errors"

	"github.com/heed/heed/internal/gate/codec"
	"github.com/heed/heed/internal/gate/learn"
	"github.com/heed/heed/internal/gate/quota"
)

// Format is the first byte of the stored form. Sections follow, each behind its
// version and length. A stable one holds facts: it may only gain fields at its
// end. Any other holds what can be learned again, so it may change freely with
// its version, and a reader that does not know that version drops it.
const Format = 2

const (
	stable          = 1
	trafficVersion  = 2
	refusalsVersion = 5
)

// The ways in which a record can be unreadable.
var (
	ErrNewer   = errors.New("written by a newer heed")
	errDamaged = errors.New("damaged record")
)

// Encode appends the stored form of s to buf. It does not write to s.
func (s *State) Encode(buf []byte) []byte {
	c := codec.Writer(append(buf, Format))
	s.code(&c)
	return c.Bytes()
}

// Decode replaces s by a stored state. It reuses s's memory.
func (s *State) Decode(record []byte) error {
	var whole bool
	switch {
	case len(record) == 0 || record[0] == 0:
		return errDamaged
	case record[0] > Format:
		return ErrNewer
	case record[0] == 1:
		whole = s.readFormat1(record[1:])
	default:
		c := codec.Reader(record[1:])
		s.code(&c)
		whole = !c.Damaged()
	}
	if !whole {
		*s = State{}
		return errDamaged
	}
	return nil
}

func (s *State) code(c *codec.Codec) {
	codec.Section(c, stable, s, false, func() {
		c.Strings(&s.Origin)
		c.Times(&s.Born, &s.Forgotten, &s.Clock, &s.Drift, &s.LastSend, &s.Hold)
		c.Uints(&s.Admitted)
		s.Pause.code(c)
		c.Bools(&s.Routes.Named)
		for i := range codec.List(c, &s.Routes.Known) {
			c.Uints(&s.Routes.Known[i].Key, &s.Routes.Known[i].Partition)
		}
	})
	codec.Section(c, stable, &s.Limits, s.Limits.Concurrency == 0 && len(s.Limits.Rates) == 0, func() { s.Limits.code(c) })
	for i := range codec.List(c, &s.Members) {
		m := &s.Members[i]
		codec.Section(c, stable, m, false, func() {
			c.Uints(&m.ID)
			c.Strings(&m.Host, &m.Job)
			c.Ints(&m.PID, &m.InFlight, &m.Waiting, &m.Uncertain)
			c.Times(&m.Seen, &m.Due, &m.Outage)
		})
	}
	s.Common.code(c, true)
	for i := range codec.List(c, &s.Endpoints) {
		s.Endpoints[i].code(c, true)
	}
	for i := range codec.List(c, &s.Partitions) {
		s.Partitions[i].code(c, false)
	}
	codec.Section(c, trafficVersion, &s.traffic, false, func() { s.traffic.code(c) })
}

func (p *Pause) code(c *codec.Codec) {
	c.Times(&p.Until)
	c.Strings(&p.Basis, &p.Source)
	c.Bools(&p.Conflict)
}

func (f *configured) code(c *codec.Codec) {
	c.Ints(&f.Concurrency)
	c.Times(&f.Wanted)
	c.Uints(&f.By)
	for i := range codec.List(c, &f.Rates) {
		r := &f.Rates[i]
		c.Ints(&r.Count)
		c.Times(&r.Per, &r.Wanted, &r.Next)
		c.Uints(&r.By)
		c.Bools(&r.Weighted, &r.Even)
		r.Log.Code(c)
	}
}

func (m *meter) code(c *codec.Codec, endpoint bool) {
	codec.Section(c, stable, m, false, func() {
		c.Uints(&m.ID)
		c.Times(&m.Born, &m.Sent)
		m.Pause.code(c)
		c.Strings(&m.Name)
		c.Bools(&m.PerModel)
	})
	if !endpoint {
		codec.Section(c, quota.Version, &m.Quotas, false, func() { m.Quotas.Code(c) })
		return
	}
	codec.Section(c, refusalsVersion, &m.refusals, false, func() {
		c.Uints(&m.Episode, &m.By, &m.Fresh, &m.Ramp.From)
		c.Ints(&m.Served, &m.Apart, &m.Trial, &m.Forbidding.Requests, &m.Forbidding.Rounds, &m.Ramp.Out, &m.Ramp.Before)
		c.Floats(&m.Ramp.Extra, &m.Luck.Tried, &m.Luck.Refused)
		c.Times(&m.Longest, &m.Forbidding.Since, &m.Doubted, &m.Doubt, &m.Ramp.First, &m.Ramp.Last, &m.Ramp.Heard, &m.Ramp.Quickest, &m.Ramp.Step)
		c.Bools(&m.Busy, &m.Bare, &m.Forbidding.Meant, &m.Forbidding.Relents, &m.Stuck)
	})
	codec.Section(c, learn.Version, &m.Learner, false, func() { m.Learner.Code(c) })
}

func (t *traffic) code(c *codec.Codec) {
	c.Uints(&t.Accepted)
	c.Times(&t.Latency, &t.Deferred)
	t.Health.code(c)
	for i := range codec.List(c, &t.Broken) {
		c.Uints(&t.Broken[i].Key)
		t.Broken[i].code(c)
	}
	v := &t.Evidence
	c.Ints(&v.Accepted, &v.Refused, &v.Calm)
	c.Bools(&v.Told)
	for i := range codec.List(c, &v.Tallies) {
		y := &v.Tallies[i]
		c.Uints(&y.Key)
		c.Ints(&y.Accepted, &y.Refused, &y.Absent, &y.Amid, &y.Silent)
		c.Bools(&y.Reports)
	}
	for i := range codec.List(c, &t.Lines) {
		l := &t.Lines[i]
		c.Uints(&l.Member, &l.Lane)
		c.Ints(&l.Priority)
		c.Times(&l.Due, &l.Contended)
		c.Floats(&l.Turns)
	}
	for i := range codec.List(c, &t.Successes) {
		c.Times(&t.Successes[i])
	}
	for i := range codec.List(c, &t.History) {
		h := &t.History[i]
		c.Times(&h.Before, &h.From, &h.Known, &h.Until, &h.After, &h.Accepted)
	}
}

func (h *health) code(c *codec.Codec) {
	codec.Section(c, stable, h, *h == health{}, func() {
		c.Ints(&h.Failing)
		c.Uints(&h.From)
		c.Times(&h.Since, &h.NextProbe, &h.ProbeOut, &h.DebtAt)
		c.Floats(&h.Debt)
		c.Bools(&h.Alerted)
	})
}

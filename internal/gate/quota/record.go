package quota

import "github.com/heed/heed/internal/gate/codec"

// Version is that of the stored form. A set of another version is dropped, and learned again.
const Version = 3

// Code reads or writes the set.
func (s *Set) Code(c *codec.Codec) {
	p := &s.Prices
	codec.Signed(c, &p.Tariff)
	c.Bools(&p.Pinned)
	c.Floats(&p.Usual, &p.Output, &p.Markup)
	for i := range codec.List(c, &s.Quotas) {
		s.Quotas[i].code(c)
	}
}

func (q *Quota) code(c *codec.Codec) {
	w, b := &q.Window, &q.Bucket
	c.Uints(&q.ID)
	c.Strings(&q.Name, &q.Source)
	codec.Signed(c, &q.Unit)
	c.Bools(&q.Inferred, &q.PerCall, &q.Confirmed, &q.Behind, &q.Held, &q.Refills,
		&w.Shared, &w.Stated, &w.Coarse, &w.Floors, &w.Renewed, &w.Tried, &b.Declared, &b.Fills, &b.Fades, &b.Emptied)
	c.Floats(&q.Limit, &q.Most, &q.Spent, &q.Open, &q.Recent, &q.Misses, &w.Others, &w.Said, &b.Left, &b.Rate, &b.Credit, &b.Base, &b.Proof)
	c.Times(&q.Sent, &q.Heard, &q.Looked, &q.Lag, &q.Early, &q.Reset, &q.Ends, &q.Longest, &q.Step, &q.MissedAt, &w.Period, &w.Over, &w.Under, &b.At)
	c.Ints(&w.Fresh, &w.Halved, &w.Tests)
	w.Log.Code(c)
	c.Require(w.Halved >= 0 && w.Tests >= 0)
}

// Restore sets the count of a quota from an older record, as it stood at q.Sent.
func (q *Quota) Restore(counts int, left, rate float64, refills, declared bool) {
	if q.Unit, q.Refills = unit(counts), refills; refills {
		q.Bucket = bucket{Left: left, At: q.Sent, Rate: rate, Declared: declared, Fills: true}
	} else {
		q.Window.Others = q.size() - left
	}
}

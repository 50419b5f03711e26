package quota

import "github.com/heed/heed/internal/gate/codec"

// Version is that of the stored form. A set of another version is dropped, and learned again.
const Version = 4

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
	w, o, b := &q.Window, &q.Window.Others, &q.Bucket
	c.Uints(&q.ID)
	c.Strings(&q.Name, &q.Source)
	codec.Signed(c, &q.Unit)
	codec.Signed(c, &q.Shape)
	c.Bools(&q.Inferred, &q.PerCall, &q.Confirmed, &q.Behind, &q.Held, &w.Stated, &w.Renewed, &w.Tried, &o.Slides)
	c.Floats(&q.Limit, &q.Most, &q.Spent, &q.Open, &q.Recent, &w.Low, &o.Used, &o.Share, &o.Last, &o.Peak, &o.Own, &b.Left, &b.Rate, &b.Credit, &b.Base)
	c.Times(&q.Sent, &q.Heard, &q.Looked, &q.Lag, &q.Early, &q.Reset, &q.Ends, &q.Longest, &q.Step)
	c.Times(&w.Period, &w.Over, &w.Late, &w.Missed, &o.Since, &b.At, &b.Since, &b.Edge)
	c.Ints(&b.Emptied)
	w.Log.Code(c)
}

// Restore sets the count of a quota from an older record, as it stood at q.Sent.
func (q *Quota) Restore(counts int, left, rate float64, refills, said bool) {
	if q.Unit = unit(counts); !refills {
		q.Window = window{Period: q.Longest, Others: others{Used: q.size() - left, Since: q.Sent}}
	} else if q.Shape, q.Bucket = filling, (bucket{Left: left, At: q.Sent, Since: q.Sent, Rate: rate}); said {
		q.Shape = declared
	}
}

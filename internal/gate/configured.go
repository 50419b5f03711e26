package gate

import (
	"slices"
	"time"

	"github.com/heed/heed/internal/gate/sendlog"
	"github.com/heed/heed/verdict"
)

// Limits are what a user has configured.
type Limits struct {
	Rates       []Rate
	Concurrency int
}

// A Rate is at most Count requests, or units of cost, in any period of length Per.
type Rate struct {
	Count    int
	Per      time.Duration
	Weighted bool
}

func (r Rate) perSecond() float64 { return float64(r.Count) / r.Per.Seconds() }

const (
	// lateness is how far behind its schedule a paced scope may catch up, since timers fire late.
	lateness = 10 * time.Millisecond
	// together is how far ahead it may run, so that a fast one admits several requests in one update.
	together = 500 * time.Microsecond
)

// configured holds the limits that members have declared. Each binds the whole
// scope while someone who declared it is about, and counts everyone's requests
// for a period longer, so that one short process after another keeps to it.
type configured struct {
	Rates []declaredRate

	Concurrency int
	Wanted      Instant
	By          uint64
}

type declaredRate struct {
	Rate
	Wanted Instant // it binds those who did not declare it until then
	By     uint64
	Even   bool    // requests are spread over the period
	Next   Instant // the next even slot
	Log    sendlog.Log
}

func (c *configured) declare(l Limits, by uint64, now Instant) {
	if len(c.Rates) > 0 {
		c.Rates = slices.DeleteFunc(c.Rates, func(r declaredRate) bool { return now > r.Wanted+r.Per })
	}
	for _, rate := range l.Rates {
		i := slices.IndexFunc(c.Rates, func(r declaredRate) bool { return r.Rate == rate })
		if i < 0 {
			i, c.Rates = len(c.Rates), append(c.Rates, declaredRate{Rate: rate})
		}
		shorter := func(o Rate) bool { return !o.Weighted && o.Per < rate.Per }
		c.Rates[i].Even, c.Rates[i].By = !rate.Weighted && !slices.ContainsFunc(l.Rates, shorter), by
	}
	if l.Concurrency > 0 && (l.Concurrency <= c.Concurrency || now >= c.Wanted || by == c.By) {
		c.Concurrency, c.By = l.Concurrency, by
	}
	c.want(l, now)
}

// Declare records limits on behalf of a request that was admitted without them.
func (s *State) Declare(l Limits, by uint64, now Instant) {
	now = s.tick(now)
	known := len(s.Limits.Rates)
	s.Limits.declare(l, by, now)
	added := configured{Rates: s.Limits.Rates[min(known, len(s.Limits.Rates)):]}
	added.spend(0, 1, now)
}

// want keeps the limits in l binding until a lease after t.
func (c *configured) want(l Limits, t Instant) {
	for i := range c.Rates {
		if r := &c.Rates[i]; slices.Contains(l.Rates, r.Rate) {
			r.Wanted = max(r.Wanted, t+Lease)
		}
	}
	if l.Concurrency > 0 && l.Concurrency == c.Concurrency {
		c.Wanted = max(c.Wanted, t+Lease)
	}
}

func (c *configured) leave(id uint64) {
	for i := range c.Rates {
		if r := &c.Rates[i]; r.By == id {
			r.Wanted = min(r.Wanted, r.Log.Newest())
		}
	}
	if c.By == id {
		c.Wanted = 0
	}
}

func (c *configured) check(h *hearing, price float64, inFlight int) {
	now := h.now
	for i := range c.Rates {
		rate := &c.Rates[i]
		period := rate.Per + sendlog.Margin(rate.Per)
		if rate.Log.Expire(now - period); now >= rate.Wanted {
			continue
		}
		if rate.Weighted && h.Cost.Stated && price > float64(rate.Count) {
			h.Stop, h.Basis, h.Limit = TooCostly, BasisRate, float64(rate.Count)
			return
		}
		if at := rate.Log.Frees(rate.Log.Total + rate.units(price) - float64(rate.Count)); at != 0 {
			h.fact(Pause{Until: at + period, Basis: BasisRate})
		}
		h.fact(Pause{Until: rate.Next - min(together, sendlog.Margin(rate.Per)), Basis: BasisRate})
	}
	if now < c.Wanted && inFlight >= max(c.Concurrency/max(h.Peers, 1), 1) {
		h.await(longest, BasisConcurrency, false)
	}
}

func (r *declaredRate) units(price float64) float64 {
	if r.Weighted {
		return min(price, float64(r.Count))
	}
	return 1
}

// spend counts a request that leaves, and reports whether it takes a concurrency slot.
func (c *configured) spend(peers int, price float64, now Instant) bool {
	share := float64(max(peers, 1))
	for i := range c.Rates {
		rate := &c.Rates[i]
		rate.Log.Add(share*rate.units(price), rate.Per, now)
		if rate.Even {
			if now-rate.Next > lateness {
				rate.Next = now
			}
			rate.Next += seconds(share / rate.perSecond())
		}
	}
	return now < c.Wanted
}

// settle replaces the cost that was reserved by the one that the server reports.
func (c *configured) settle(t *Ticket, o *Outcome) {
	for i := range c.Rates {
		switch r := &c.Rates[i]; {
		case !r.Weighted:
		case o.Unsent || o.Verdict != nil && o.Verdict.Kind == verdict.Limited:
			r.Log.Amend(t.sent, -r.units(t.price))
		case o.Verdict != nil && o.Verdict.Cost > 0:
			r.Log.Amend(t.sent, o.Verdict.Cost-r.units(t.price))
		}
	}
}

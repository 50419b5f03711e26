package quota

import (
	"slices"
	"strings"

	"github.com/heed/heed/verdict"
)

// A Cost is a request's weight in tokens or points. The zero value is unknown.
type Cost struct {
	// Input is an estimate of the prompt, and Output the most that may be produced.
	Input, Output float64
	// Stated reports that Input is the whole cost, as the caller gave it.
	Stated bool
}

// A unit is what a quota counts.
type unit int

const (
	requests unit = iota
	totalCost
	inputCost
	outputCost
)

// chooseUnit works out what the quota counts. One with a plain name is taken to
// count the costs that the caller states, until it is seen to have charged less.
func (q *Quota) chooseUnit(told *verdict.Quota, reply *Reply) {
	cost, used := reply.Cost.Input, told.Limit-told.Remaining
	switch {
	case told.Weighted && strings.Contains(told.Name, "input"):
		q.Unit = inputCost
	case told.Weighted && strings.Contains(told.Name, "output"):
		q.Unit = outputCost
	case told.Weighted:
		q.Unit = totalCost
	case !reply.Cost.Stated || cost <= 1 || q.PerCall:
	case used < cost || strings.Contains(told.Name, "request") || slices.ContainsFunc(reply.Quotas, func(o verdict.Quota) bool { return o.Weighted }):
		q.Unit, q.PerCall = requests, true
	default:
		// If it has charged exactly what was stated, that settles it.
		q.Unit, q.Inferred = totalCost, (q.Unit == requests || q.Inferred) && used != cost
	}
}

// A tariff is how a server charges for the output that a request allows, dearest first.
type tariff int

const (
	both     tariff = iota // the prompt and all of the output allowed
	larger                 // whichever is more
	produced               // the prompt, and the output as it is produced
)

// prices are what replies have shown about the server's charges.
type prices struct {
	Tariff tariff
	Pinned bool    // a cheaper tariff has led to a refusal
	Usual  float64 // what a request has been costing
	Output float64 // and how much of that was output
	Markup float64 // the prompt as charged, over its estimate; zero if not known
}

// Price is what a request is expected to cost in all.
func (s *Set) Price(c Cost) float64 { return s.Prices.units(totalCost, c) }

func (p *prices) units(u unit, c Cost) float64 {
	input, output := c.Input*max(p.Markup, 1), c.Output
	switch {
	case u == requests:
		return 1
	case c.Stated:
		input, output = c.Input, 0
	case c.Input+c.Output == 0:
		input, output = p.Usual-p.Output, p.Output
	case c.Output == 0:
		output = p.Output
	case p.Tariff == produced:
		output = min(output, p.Output)
	case p.Tariff == larger && u == totalCost:
		return max(input, output)
	}
	switch u {
	case inputCost:
		return max(input, 1)
	case outputCost:
		return output
	default:
		return max(input+output, 1)
	}
}

func (p *prices) learn(r *Reply) {
	c := r.Cost
	if r.Verdict.Cost > 0 {
		follow(&p.Usual, r.Verdict.Cost)
		follow(&p.Output, r.OutputCost)
		if charged := max(r.InputCost, r.Verdict.Cost-max(c.Output, r.OutputCost)); c.Input > 0 && !c.Stated {
			follow(&p.Markup, charged/c.Input)
		}
	}
	if c.Output == 0 || p.Pinned {
		return
	}
	// All that is missing from a quota is the most that this request can have been charged.
	for _, q := range r.Quotas {
		switch missing := q.Limit - q.Remaining; {
		case !q.Weighted || q.Limit == 0 || q.Remaining < 0 || strings.Contains(q.Name, "input"):
		case r.Kind == verdict.Limited && p.Tariff != both && r.Charge != nil && q.Remaining < c.Input+c.Output && q.Remaining >= p.units(totalCost, c) && c.Output < q.Limit/2:
			p.Tariff, p.Pinned = p.Tariff-1, p.Tariff == larger
			return
		case r.Kind != verdict.OK:
		case missing < 0.9*c.Output || strings.Contains(q.Name, "output"):
			p.Tariff = produced
		case missing < c.Output+0.75*c.Input:
			p.Tariff = max(p.Tariff, larger)
		}
	}
}

// follow moves a level quickly towards a rise, and slowly towards a fall.
func follow(level *float64, seen float64) {
	switch {
	case *level == 0:
		*level = seen
	case seen > *level:
		*level += (seen - *level) / 2
	default:
		*level += (seen - *level) / 16
	}
}

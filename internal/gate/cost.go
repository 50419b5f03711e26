package gate

import (
	"slices"
	"strings"
)

// A Cost is a request's weight in tokens or points. The zero value is unknown.
type Cost struct {
	Input, Output float64
	// Least is the part that is no guess, which alone can show that a request will never fit.
	Least float64
	// Stated reports that the caller gave the cost.
	Stated bool
}

func (c Cost) total() float64 { return c.Input + c.Output }

// A unit is what a quota counts.
type unit int

const (
	requests unit = iota
	totalCost
	inputCost
	outputCost
	unitKinds
)

// amounts holds a number for each unit.
type amounts [unitKinds]float64

func (c Cost) amounts() amounts {
	return amounts{requests: 1, totalCost: max(c.total(), 1), inputCost: max(c.Input, 1), outputCost: c.Output}
}

func (a *amounts) add(b amounts, times float64) {
	for u := range a {
		a[u] = max(a[u]+times*b[u], 0)
	}
}

func weightedUnit(name string) unit {
	switch {
	case strings.Contains(name, "input"):
		return inputCost
	case strings.Contains(name, "output"):
		return outputCost
	default:
		return totalCost
	}
}

// price corrects an estimate by what the server has been charging. It never
// lowers one, because servers reserve the most that a request might use.
func (l *lane) price(c Cost) Cost {
	if l != nil && !c.Stated {
		if slices.ContainsFunc(l.Quotas, func(q quota) bool { return q.Unit == outputCost }) {
			c.Output = min(c.Output, l.Usual) // a server that counts output apart counts what is produced
		}
		if c.total() == 0 {
			c.Input = l.Usual
		} else if l.Markup > 1 {
			c.Input += (l.Markup - 1) * c.total()
		}
	}
	return c
}

// learnPrice follows rises quickly and falls slowly.
func (l *lane) learnPrice(reserved Cost, charged float64) {
	follow := func(level *float64, seen float64) {
		if seen > *level {
			*level += (seen - *level) / 2
		} else {
			*level += (seen - *level) / 16
		}
	}
	if follow(&l.Usual, charged); reserved.Least > 0 && !reserved.Stated {
		l.Markup = max(l.Markup, 1)
		follow(&l.Markup, l.Markup*charged/reserved.total())
	}
}

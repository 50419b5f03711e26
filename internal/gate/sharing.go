package gate

import (
	"cmp"
	"slices"
	"time"

	"github.com/heed/heed/verdict"
)

const maxHistory = 8

// A closure is a spell in which a scope was refused, with the successes either side.
type closure struct {
	Before   Instant // when the last accepted request before it left
	From     Instant // when the first refused one left
	Known    Instant // when its refusal came back
	Until    Instant // the limit is known to have been shut until then
	After    Instant // when the first accepted request after it left; zero while it lasts
	Accepted Instant // and the latest
}

// noteSuccess keeps the times of a few accepted requests, ever further apart. A
// scope that is never refused has no other evidence to give.
func (s *State) noteSuccess(sent Instant) {
	const most = 12
	n := len(s.Successes)
	if n == 0 || sent-s.Successes[n-1] >= clamp((s.Successes[n-1]-s.Successes[0])/8, time.Second/2, 15*time.Second) {
		s.Successes = append(slices.Delete(s.Successes, 0, max(n+1-most, 0)), sent)
	}
}

func (s *State) noteAccepted(sent Instant) {
	s.noteSuccess(sent)
	if len(s.History) == 0 {
		s.History = append(s.History, closure{After: sent})
	}
	switch c := &s.History[len(s.History)-1]; {
	case sent <= c.Known:
		c.Before = max(c.Before, sent)
	case c.After == 0:
		c.After, c.Accepted = sent, sent
	default:
		c.Accepted = max(c.Accepted, sent)
	}
}

func (s *State) noteRefused(sent Instant, v *verdict.Verdict, now Instant) {
	n := len(s.History)
	if n == 0 || s.History[n-1].After != 0 && sent >= s.History[n-1].After {
		c := closure{From: sent, Known: now}
		if n > 0 {
			c.Before = s.History[n-1].Accepted
		}
		s.History = append(s.History[max(n+1-maxHistory, 0):], c)
	}
	c := &s.History[len(s.History)-1]
	c.Until = max(c.Until, sent)
	if v.HasWait && v.Wait > 0 {
		c.Until = max(c.Until, sent+clamp(v.Wait-v.Rounding, 0, longest))
	}
}

// Evidence counts the spells in which one of two scopes was known to be shut
// and the other happened to send.
type Evidence struct {
	Together int // the other was refused too, and had nothing accepted
	Apart    int // the other was accepted
}

// Witnesses returns the few states that have the most evidence to give.
// Comparing each scope with only these takes linear time.
func Witnesses(states []*State) []*State {
	const most = 16
	states = slices.Clone(states)
	slices.SortFunc(states, func(a, b *State) int {
		return cmp.Or(len(b.History)+len(b.Successes)-len(a.History)-len(a.Successes), cmp.Compare(b.LastSend, a.LastSend))
	})
	return states[:min(len(states), most)]
}

// Compare weighs whether two scopes share one limit, from traffic that was going out anyway.
func Compare(a, b *State) (e Evidence) {
	for _, pair := range [2][2]*State{{a, b}, {b, a}} {
		shift := pair[0].Drift - pair[1].Drift
		for _, shut := range pair[0].History {
			if shut.From == 0 {
				continue
			}
			inside := func(t Instant, from Instant) bool { return t != 0 && t+shift > from && t+shift < shut.Until }
			accepted, refused := slices.ContainsFunc(pair[1].Successes, func(t Instant) bool { return inside(t, shut.Known) }), false
			for _, o := range pair[1].History {
				accepted = accepted || inside(o.Before, shut.Known) || inside(o.After, shut.Known) || inside(o.Accepted, shut.Known)
				// Two limits of the same size also run out at about the same
				// time, so only a request sent after the refusal counts.
				refused = refused || inside(o.From, shut.From)
			}
			if accepted {
				e.Apart++
			} else if refused {
				e.Together++
			}
		}
	}
	return e
}

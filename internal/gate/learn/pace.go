package learn

import "time"

// A pace is a guess that requests should be evenly spaced, as a bucket or a
// weighted count wants. A test goes faster in steps until it is refused.
type pace struct {
	account
	rate   float64       // requests a second
	burst  float64       // what the limiter can save up
	period time.Duration // a weighted count's, or zero
	dear   time.Duration // the time that the last refusal lost

	speed float64 // what is being sent; over rate in a test
	step  point   // where that began
	began point   // and where the cycle did
	next  instant // the next request's turn
}

// under is the share of the rate that is kept to between tests.
const under = 0.99

func (p *pace) on() bool { return p.rate > 0 }

func (p *pace) testing() bool { return p.speed > p.cruise() }

func (p *pace) cruise() float64 { return p.rate * (under - p.margin) }

// savings is how many unused turns may be made up for. It is less than the burst, which is only a guess too.
func (p *pace) savings() float64 {
	if p.period > 0 {
		return 0
	}
	return max((0.8-2*p.margin)*p.burst-1.2, 0)
}

// adopt keeps to f. refused says that f explains the refusal that ended c.
func (p *pace) adopt(f *fit, c *cycle, refused bool) {
	tested := p.speed > p.rate
	p.rate, p.burst, p.period, p.slack = f.rate(), f.count, 0, clamp(f.slack, leastSlack, 1)
	if f.kind == weightedKind {
		p.period = f.period
	}
	if fresh := p.price == 0; refused || fresh {
		if p.refusedBy(c, tested); fresh && p.dear > 0 && p.burst >= fewest {
			// A test now would only spend the savings. The rate rests on the few requests beyond those, and may be two out.
			p.kept, p.slack = 0, max(p.slack, 2/max(c.accepted-p.burst, 4))
		}
	}
}

// refusedBy notes the refusal that ended c. An announced wait is lost once the limiter is full.
func (p *pace) refusedBy(c *cycle, tested bool) {
	if p.dear = 0; c.told() {
		p.dear = max(c.gap()-turns(p.savings(), p.rate), 0)
	}
	p.charge(c, tested, p.dear.Seconds()*p.rate)
}

// resume starts a cycle. The limiter has been filling since empty.
func (p *pace) resume(here point, empty instant) {
	p.speed, p.step, p.began, p.next = p.cruise(), here, here, min(empty+turns(1, p.rate), here.at)
}

// send counts a request, and sets the next one's turn. rtt is how long a refusal takes to come back.
// It reports that the limit has gone: the pace holds nothing back, and nothing is refused.
func (p *pace) send(here point, share float64, rtt time.Duration) (gone bool) {
	// A step lasts until it could have drawn on the limiter's savings, and been refused.
	over := p.speed/p.cruise() - 1
	held := here.n-p.step.n >= max(min(p.burst, p.dear.Seconds()*p.speed), min(0.4/over, 10)) && here.at-p.step.at >= 2*rtt
	if p.kept += share; p.testing() && held || !p.testing() && p.owes() {
		// Each step is twice the last, but the dearer a refusal is, the more finely it should place the limit.
		by := max(p.slack/2, p.margin/4, over)
		p.speed, p.step = min(p.speed*(1+min(by, clamp(3*p.burst/(2+p.dear.Seconds()*p.speed), 0.1, 0.5+p.slack/2))), 1e9), here
	}
	saved := max(turns(p.savings(), p.speed), min(time.Millisecond, turns(0.1, p.speed)))
	idle := p.next < here.at-saved-turns(3, p.speed)
	p.next = max(p.next, here.at-saved) + turns(share, p.speed)
	return idle && p.speed > 4*p.rate && here.n-p.began.n > 2*p.burst+30
}

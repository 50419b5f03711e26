package gate

// The fields of a stored state, in order.

func (s *State) code(c *codec) {
	c.strings(&s.Origin)
	c.times(&s.Born, &s.Forgotten, &s.Clock, &s.Drift, &s.LastSend, &s.Latency, &s.Hold, &s.Skew.Least, &s.Skew.Most, &s.Skew.At)
	c.uints(&s.Admitted, &s.Accepted, &s.Backoff.Episode, &s.Backoff.By, &s.Ramp.From)
	c.bools(&s.Ramp.Brief)
	s.Pause.code(c)
	c.ints(&s.Backoff.Steps, &s.Backoff.Served, &s.Ramp.Extra, &s.Ramp.Out)
	c.times(&s.Backoff.Last, &s.Ramp.Last, &s.Ramp.Step)
	s.Health.code(c)
	s.Pacer.code(c)
	s.Limits.code(c)
	for i := range list(c, &s.Lanes) {
		s.Lanes[i].code(c)
	}
	for i := range list(c, &s.Routes) {
		c.uints(&s.Routes[i].Key, &s.Routes[i].Lane)
	}
	for i := range list(c, &s.Members) {
		s.Members[i].code(c)
	}
	for i := range list(c, &s.Successes) {
		c.times(&s.Successes[i])
	}
	for i := range list(c, &s.History) {
		h := &s.History[i]
		c.times(&h.Before, &h.From, &h.Known, &h.Until, &h.After, &h.Accepted)
	}
}

func (p *Pause) code(c *codec) {
	c.times(&p.Until)
	c.strings(&p.Basis, &p.Source)
	c.bools(&p.Conflict)
}

func (h *health) code(c *codec) {
	c.ints(&h.Failing)
	c.uints(&h.From)
	c.times(&h.Since, &h.NextProbe, &h.ProbeOut, &h.DebtAt)
	c.floats(&h.Debt)
	c.bools(&h.Alerted)
}

func (p *pacer) code(c *codec) {
	p.estimate.code(c)
	p.Before.code(c)
	p.Prior.code(c)
	p.Log.code(c)
	c.uints(&p.Number, &p.First)
	c.times(&p.Began, &p.Trial, &p.Refused, &p.ShutTill, &p.PriorEnd, &p.Next, &p.Last503, &p.Noise.Until, &p.Noise.Since)
	c.ints(&p.Noise.Cycles)
	c.floats(&p.Sent, &p.Counts, &p.Saved, &p.Noise.Peak, &p.Noise.Sent, &p.Noise.Refused)
	c.bools(&p.Rested, &p.Hinted, &p.Doubtful, &p.Again, &p.Exceeded, &p.Refuses503)
}

func (e *estimate) code(c *codec) {
	codeInts(c, &e.Mode)
	c.floats(&e.Count, &e.Rate, &e.Stride, &e.Best)
	c.runs(&e.Sample, &e.Sprint[0], &e.Sprint[1], &e.Sprint[2])
	c.times(&e.Period, &e.Short, &e.Loss)
	c.ints(&e.Agreed, &e.Changes, &e.Misses, &e.Slide)
	c.bools(&e.Hinted, &e.Proven, &e.Interrupted)
}

func (y *cycle) code(c *codec) {
	c.runs(&y.run, &y.Tails[0], &y.Tails[1], &y.Tails[2])
	c.floats(&y.Pace, &y.InPeriod)
	c.times(&y.Gap, &y.Shut)
	c.bools(&y.Hinted, &y.Rested, &y.Trial, &y.Tested)
}

func (c *codec) runs(rs ...*run) {
	for _, r := range rs {
		c.floats(&r.N)
		c.times(&r.T)
	}
}

func (l *sendLog) code(c *codec) {
	c.floats(&l.Total)
	c.times(&l.Opened)
	var last Instant
	for i := range list(c, &l.Entries) {
		e := &l.Entries[i]
		step := e.At - last
		c.times(&step)
		c.floats(&e.Units)
		last += step
		e.At = last
	}
}

func (f *configured) code(c *codec) {
	c.ints(&f.Concurrency)
	c.times(&f.Wanted)
	c.uints(&f.By)
	for i := range list(c, &f.Rates) {
		r := &f.Rates[i]
		c.ints(&r.Count)
		c.times(&r.Per, &r.Wanted, &r.Next)
		c.uints(&r.By)
		c.bools(&r.Weighted, &r.Even)
		r.Log.code(c)
	}
}

func (l *lane) code(c *codec) {
	c.uints(&l.ID)
	c.strings(&l.Name)
	c.bools(&l.PerModel)
	c.times(&l.Born, &l.LastSend, &l.Slot)
	l.Pause.code(c)
	c.floats(&l.Usual, &l.Markup)
	for u := range unitKinds {
		c.floats(&l.Spent[u], &l.Open[u], &l.Recent[0][u], &l.Recent[1][u])
	}
	for i := range list(c, &l.Quotas) {
		l.Quotas[i].code(c)
	}
	c.bad = c.bad || len(l.Quotas) > maxQuotas
}

func (q *quota) code(c *codec) {
	c.strings(&q.Name, &q.Source)
	codeInts(c, &q.Unit)
	codeInts(c, &q.Shape)
	c.ints(&q.Lengthened)
	c.bools(&q.Guessed, &q.PerCall, &q.OnSuccess, &q.Declared, &q.Timed, &q.Renewed, &q.Trimmed)
	c.floats(&q.Limit, &q.Most, &q.Rate, &q.Left, &q.Credit, &q.Low, &q.PegLeft, &q.Used, &q.Straddling, &q.Base, &q.Misjudged)
	c.times(&q.Window, &q.Excess, &q.Looking, &q.Peg[0], &q.Peg[1], &q.Longest, &q.Lag, &q.At, &q.Early, &q.Reset, &q.Floor, &q.Began, &q.Rolled, &q.Heard, &q.BaseAt, &q.WaryUntil, &q.MisjudgedAt)
	q.Log.code(c)
	c.bad = c.bad || q.Unit < 0 || q.Unit >= unitKinds
}

func (m *member) code(c *codec) {
	c.uints(&m.ID, &m.Lane)
	c.strings(&m.Host, &m.Job)
	c.ints(&m.PID, &m.InFlight, &m.Waiting, &m.Uncertain)
	c.times(&m.Seen, &m.Due, &m.Contended)
	c.floats(&m.Turns)
}

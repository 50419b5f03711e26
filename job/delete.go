package job

// A DELETE is safe to repeat, but a repeat finds nothing. The ledger knows of each
// that may have been applied, so that a later run takes that for success. c.mu is held throughout.

func (c *call) markDelete() error {
	e := c.entry
	if e.marks&mayBeDeleted != 0 {
		return nil
	}
	e.marks, e.content, c.marked = e.marks|mayBeDeleted, c.content, true
	return c.save(e, change{urgent: true, intent: true})
}

func (c *call) unmarkDelete() {
	if e := c.entry; c.marked {
		e.marks &^= mayBeDeleted
		_ = c.save(e, change{urgent: true}) // a failure stops the run by itself
	}
}

func (c *call) concludeDelete(o Outcome) Outcome {
	earlier := !c.marked && c.entry.marks&mayBeDeleted != 0
	if earlier && o.State == Failed && isGone(o.Status) {
		o.State, o.Err = Done, nil
	}
	if c.marked && !c.doubted || o.State.succeeded() {
		c.entry.marks &^= mayBeDeleted // saved with the outcome
	}
	return o
}

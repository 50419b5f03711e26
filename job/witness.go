package job

import "iter"

// Witnesses are writes that are done, on which a handler can try its way of
// finding one: see [Task.Applied]. Each queue gives a few.
const maxWitnesses, witnessesPerQueue = 64, 3

// noteWitness keeps row n if it is one, and gives the rows that lacked one another turn.
func (d *dispatcher) noteWitness(n uint32) {
	row := d.in.at(n)
	if !d.cfg.CheckUncertain || !row.is(write) || !row.state().succeeded() {
		return
	}
	q := d.in.queues[row.queue]
	if q.witnesses == witnessesPerQueue || len(d.witnesses) == maxWitnesses {
		return
	}
	q.witnesses++
	d.witnesses = append(d.witnesses, n)
	for _, n := range d.unproven {
		d.requeue(n)
	}
	d.unproven = nil
}

// awaitWitness gives c's row another turn once there are witnesses that c did not have.
func (d *dispatcher) awaitWitness(c *call) {
	if len(d.witnesses) > len(c.witnesses) {
		d.requeue(c.row)
	} else {
		d.unproven = append(d.unproven, c.row)
	}
}

// Applied yields the Data of a few of the job's writes that are done. A check
// that finds none of them shows nothing by not finding this one. If the handler
// goes through them all and leaves its item uncertain, it gets the item again
// when there are more.
func (t *Task) Applied() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for _, n := range t.call.witnesses {
			if _, data, err := t.call.d.in.item(n); err != nil || !yield(data) {
				return
			}
		}
		t.call.wantsWitness = true
	}
}

package job

import "slices"

// plan chooses the rows that this run is to do, and queues those that can start.
func (d *dispatcher) plan() {
	for _, q := range d.in.queues {
		q.scope.queues = append(q.scope.queues, q)
		d.keepWait(q)
	}
	for n, row := range d.in.all() {
		if row.state().succeeded() {
			d.noteSuccess(n)
		}
		d.noteWitness(n)
		if d.wants(row.state()) && d.withinLimit() {
			row.flags |= selected
		}
	}
	for _, q := range d.in.queues {
		if q.scope.done > 0 {
			d.rollCall.present[hostName(q.scope.name)] = true
		}
	}
	d.chain()
	var rejected []uint32
	retried := map[uint32]bool{} // by queue
	for n, row := range d.in.all() {
		switch e := d.open[n]; {
		case !row.is(selected) || row.is(blocked):
		case row.is(last):
			d.last = append(d.last, n)
		case e != nil && e.wasRejected() && retried[row.queue]:
			// If the fault is with these rows alone, they must not stop every run.
			rejected = append(rejected, n)
		case e != nil && e.wasRejected():
			// One goes first: if it is rejected again and another succeeds, the fault is theirs.
			retried[row.queue] = true
			d.requeue(n)
		default:
			d.enqueue(n)
		}
	}
	for _, n := range rejected {
		d.enqueue(n)
	}
}

func (d *dispatcher) wants(state State) bool {
	if state == Uncertain {
		return d.cfg.CheckUncertain
	}
	return state == Pending && !d.cfg.OnlyUncertain
}

// withinLimit counts one more item against Config.Limit.
func (d *dispatcher) withinLimit() bool {
	d.chosen++
	return d.cfg.Limit == 0 || d.chosen <= d.cfg.Limit
}

// orderMark packs the digest of an Order above a row's number, so that sorting
// brings each Order's rows together, in input order. Two Orders whose digests
// collide merely take turns.
func orderMark(digest uint64, n uint32) uint64 { return digest<<rowBits | uint64(n) }

func rowOf(mark uint64) uint32 { return uint32(mark & rowMask) }

// findOvertaken flags the rows of earlier runs that stand before one that is done, with the same Order.
func (d *dispatcher) findOvertaken(sorted []uint64) {
	var done uint64 // the mark of the nearest such row
	found := false
	for _, mark := range slices.Backward(sorted) {
		switch row := d.in.at(rowOf(mark)); {
		case row.state().succeeded():
			done, found = mark, true
		case found && done>>rowBits == mark>>rowBits && row.is(unchanged):
			row.flags |= overtaken
		}
	}
}

// chain makes each row wait for the one before it with the same Order.
func (d *dispatcher) chain() {
	slices.Sort(d.in.ordered)
	d.findOvertaken(d.in.ordered)
	marks := slices.DeleteFunc(d.in.ordered, func(mark uint64) bool {
		row := d.in.at(rowOf(mark))
		return !row.is(selected) && row.state() != Uncertain
	})
	d.in.ordered = nil
	for i := 1; i < len(marks); i++ {
		if marks[i]>>rowBits != marks[i-1]>>rowBits {
			continue
		}
		if d.successor == nil {
			d.successor = make([]uint32, d.in.len)
		}
		d.successor[rowOf(marks[i-1])] = rowOf(marks[i])
		d.in.at(rowOf(marks[i])).flags |= blocked
	}
}

// release lets the row that waited for row n go.
func (d *dispatcher) release(n uint32) {
	if d.successor == nil || d.successor[n] == 0 {
		return
	}
	n = d.successor[n]
	switch row := d.in.at(n); {
	case !row.is(selected):
	case row.is(last):
		d.last = append(d.last, n)
	default:
		d.requeue(n)
	}
}

package job

import (
	"math/rand/v2"
	"time"
)

// A scope is what the queues of one [Item.Scope] share.
type scope struct {
	name string
	kept bool // name is an earlier run's, which requests must be told

	queues  []*queue
	calls   int  // under way
	closed  bool // for the rest of the run
	down    bool // a call was left pending by server errors or silence
	refused bool // and that for its credential or its account

	spell    *spell // nil until a row is rejected
	done     int    // rows that have succeeded in this round
	lastGood uint64 // see call.sent: the latest of this run's successes, or zero

	host *host // see workers.hostOf

	downSince time.Time // when a call first waited in an outage since the last success
	wasDown   bool      // one has in this run
	goodRead  uint32    // one more than the latest row that would serve as a control, or zero
	control   *call     // under way, or nil
	upAt      uint64    // see call.sent: when a control was answered in this outage, or zero
}

// answered notes a reply that shows the server to be up.
func (sc *scope) answered() { sc.downSince, sc.upAt = time.Time{}, 0 }

// A queue holds the rows of one scope and route that have yet to start.
type queue struct {
	scope *scope
	route string

	// Uncertain rows go before all others. Their checks are safe probes in an
	// outage, which would otherwise be probed with writes until the run stopped.
	checks []uint32
	first  []uint32 // rows that go before the rest: put back, or following another
	rows   []uint32

	unadmitted int // calls started that have sent nothing yet
	finished   int // items, in this run
	witnesses  int // its rows among dispatcher.witnesses
	scatter    int // how many more picks alternate with a row from elsewhere

	listed bool // in one of the dispatcher's lines
	busy   bool // counted in dispatcher.busyQueues
	closed bool // for the rest of the run
	parked bool // it starts no calls for now
}

func (q *queue) empty() bool { return len(q.checks)+len(q.first)+len(q.rows) == 0 }
func (q *queue) shut() bool  { return q.closed || q.scope.closed }

// head returns the list that the next row comes from.
func (q *queue) head() *[]uint32 {
	switch {
	case len(q.checks) > 0:
		return &q.checks
	case len(q.first) > 0:
		return &q.first
	}
	return &q.rows
}

func (q *queue) peek() uint32 { return (*q.head())[0] }

func (q *queue) pop() uint32 {
	n, list := q.peek(), q.head()
	*list = (*list)[1:]
	if q.scatter > 0 {
		if q.scatter--; q.scatter%2 == 1 {
			q.promoteAny()
		}
	}
	return n
}

// promoteAny brings a row from anywhere in the queue to its head. Rows that
// make a server fail tend to lie together, and look like an outage until some
// other row succeeds.
func (q *queue) promoteAny() {
	if len(q.rows) == 0 {
		return
	}
	i := rand.IntN(len(q.rows)) //nolint:gosec // no secret depends on it
	q.first = append([]uint32{q.rows[i]}, q.first...)
	copy(q.rows[1:], q.rows[:i])
	q.rows = q.rows[1:]
}

// A line is queues waiting for their turn to start a call.
type line []*queue

func (l *line) pop() {
	(*l)[0].listed = false
	*l = (*l)[1:]
}

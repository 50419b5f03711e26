package verdict

import "time"

// An Action is what a client should do after a response.
type Action string

// The actions.
const (
	Proceed Action = "proceed" // there is nothing to wait for
	Wait    Action = "wait"    // for [Verdict.Wait]; after a success, it is the next request that waits
	Backoff Action = "backoff" // try again, with no usable hint as to when
	Defer   Action = "defer"   // the wait is longer than the budget
	Review  Action = "review"  // Retry-After cannot be read, and there is no other hint
	Stop    Action = "stop"    // rejected, though other requests may have a wait; but see [Verdict.Alone]
)

// Action says what to do, given the longest wait that the caller can afford.
func (v Verdict) Action(budget time.Duration) Action {
	switch {
	case v.Kind == Rejected:
		return Stop
	case v.HasWait && v.Wait > budget:
		return Defer
	case v.HasWait:
		return Wait
	case v.Kind == OK:
		return Proceed
	case v.Unreadable != "":
		return Review
	default:
		return Backoff
	}
}

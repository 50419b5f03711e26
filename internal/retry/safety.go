package retry

import (
	"time"

	"github.com/heed/heed/internal/wire"
	"github.com/heed/heed/verdict"
)

// Safety answers "may it be sent again?", and is the one account of whether a request was applied.
type Safety struct {
	Harmless   bool // it changes nothing, or a repeat is declared to do no harm
	Repeatable bool // that, or its method is idempotent

	Key         string // its idempotency key, which makes a repeat safe while it lasts
	KeyLifetime time.Duration
	// Recorded says that the caller has the key on record, and can resume the write with it.
	Recorded bool
	// AfterWrite marks the read that a write was redirected to. It can be sent
	// again, but the caller would begin with the write.
	AfterWrite bool

	// Applied is when an attempt was first sent that may have been applied. No later error clears it.
	Applied time.Time
	// Repeated says that this was so before the latest attempt.
	Repeated bool
	// Reached says that one of this call's attempts has reached the origin.
	Reached bool

	answered bool // the latest attempt settled the request
	doubtful bool // it left a write in doubt
}

func (s *Safety) record(r *wire.Result) {
	s.Repeated, s.Reached = !s.Applied.IsZero(), s.Reached || r.Effect != wire.Unsent
	if r.Effect == wire.Unknown {
		s.doubt(r)
	}
	// A rejection settles a doubt only as the replay of the first attempt's
	// result: an expired token, say, tells nothing about what went before.
	s.answered = r.Effect == wire.Answered &&
		(!s.inDoubt() || r.Verdict.Kind != verdict.Rejected || r.Response.Header.Get("Idempotent-Replayed") == "true")
	s.doubtful = s.inDoubt() && !s.answered
}

func (s *Safety) doubt(r *wire.Result) {
	if s.answered = false; s.Applied.IsZero() {
		s.Applied = r.Sent
	}
}

// inDoubt reports a write that may have been applied and is not simply repeatable.
func (s *Safety) inDoubt() bool { return !s.Repeatable && !s.Applied.IsZero() }

// Effect is what all the attempts together have done.
func (s *Safety) Effect() wire.Effect {
	switch {
	case s.answered:
		return wire.Answered
	case !s.Applied.IsZero():
		return wire.Unknown
	case s.Reached:
		return wire.Refused
	}
	return wire.Unsent
}

// CanResend reports whether an attempt sent at the given time could not apply the request twice.
func (s *Safety) CanResend(at time.Time) bool {
	return !s.inDoubt() || s.Key != "" && at.Sub(s.Applied) < s.KeyLifetime
}

// HidesWrite reports whether telling the caller to send the request again at
// the given time could get a write applied twice.
func (s *Safety) HidesWrite(at time.Time) bool {
	return s.AfterWrite || s.inDoubt() && (!s.Recorded || !s.CanResend(at))
}

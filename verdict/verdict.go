// Package verdict reads what an HTTP response says about rate limits: whether
// it is a refusal, how long to wait, and how much quota is left. It goes by
// general rules and a table of vendors' codes, and never looks at the host.
//
// # Bodies
//
// Codes and messages are looked for under keys such as error, code, type, reason,
// message and detail, however spelt, in XML's Code and in X-Amzn-ErrorType, but never
// in results or echoed input. A message written LIKE_THIS counts as a code. A record
// is known by a key such as id, name or created_at, or in a GET's reply by three fields
// that no envelope has. Its errors are data to a GET, and errors beside results otherwise.
//
// # Waits
//
// A 4xx that gives a wait is a limit, apart from 404, 405, 410, 411, 414, 415 and 422.
// A Retry-After that only repeats the reset of a quota with room is no wait, unless the
// reply is a 503 or a limit for another reason. One that reads as a Unix time within a
// year of now is that time if a reset confirms it, and is otherwise unreadable.
//
// A reset below 10⁹ is seconds from now, one below 10¹² Unix seconds, and a larger one
// Unix milliseconds. A relative one is milliseconds if its name ends in -Ms, or if as
// seconds it would be over ten times the window. Quotas are ignored if their limit is 0
// or -1, if they are in money or in Beta- headers, and on a reply with an Age above 0.
//
// A quota of "requests" or "tokens" refills, and its reset is when it will be full. So a
// stated wait outranks that reset, and otherwise the wait is for the units needed, or
// the whole reset if a request of unknown weight was refused. A built-in row with a
// backoff, such as GitHub's secondary limit, does not wait for a quota that has room.
package verdict

import (
	"net/http"
	"time"
)

// A Kind is what a response means for the request that it answers.
type Kind string

// The kinds of response.
const (
	OK          Kind = "ok"
	Limited     Kind = "limited"      // refused for going too fast; not an error
	ServerError Kind = "server_error" // may mend by itself
	Rejected    Kind = "rejected"     // waiting will not mend it
)

// A Verdict is the meaning of one response.
type Verdict struct {
	Kind Kind

	// Wait is how long the server asked for, counted from the response's
	// arrival. It means something only when HasWait is set, and may be zero.
	// With kind OK or Rejected it is the next request that waits.
	Wait    time.Duration
	HasWait bool
	// Rounding is how much Wait may overstate: a second for whole seconds, and
	// two for a date, which is rounded up and measured from a Date rounded down.
	Rounding time.Duration
	// Basis names the header or body field that Wait came from.
	Basis string
	// FromQuota reports that no direct hint was given: Wait is a quota's reset.
	FromQuota bool
	// Conflict reports readable hints that disagree. Wait is the longest.
	Conflict bool
	// Unreadable is a Retry-After value that could not be read. It is empty
	// when there is a Wait all the same.
	Unreadable string
	// MinBackoff is where a backoff should start when there is no Wait.
	MinBackoff time.Duration

	// Alone asks for this request to be tried again without holding up any
	// other, whatever its Kind: a locked object, a 408, a key still in use.
	// The response shows that this attempt did nothing.
	Alone bool
	// NoRetry reports that the server asked for no repeat.
	NoRetry bool
	// Exhausted marks a rejection that concerns the account and not this
	// request, such as a spent balance.
	Exhausted bool
	// BadCredential marks a rejection of the credential and not of this request.
	BadCredential bool
	// HasData marks a 2xx that reports errors beside results, so part of the
	// request may have been applied. Kind is Limited if one of them is a limit.
	HasData bool
	// Reason is the API's own code, when one decided Kind.
	Reason string
	// Row is the Source of the [Code] that decided Kind, if one did.
	Row string
	// Message is the server's own words about what went wrong. It may echo a credential.
	Message string

	// Proxy says whether an intermediary made the response.
	Proxy Proxy

	// Quotas are the allowances that the response reports.
	Quotas []Quota
	// Partition is the server's name for the group of routes that Quotas
	// cover, when it keeps several apart. A refusal that reaches beyond the
	// partition it names has neither Partition nor Quotas.
	Partition string
	// PerResource reports that each top-level resource (the first id in the
	// path) has an allowance of its own within Partition.
	PerResource bool
	// Cost is what the server says this request cost, or zero.
	Cost float64
	// InputCost and OutputCost are the tokens of the prompt and of the answer
	// that count against a limit, where the server reports them apart.
	InputCost, OutputCost float64
	// Date is the response's Date header. It is read only when a quota has a ResetAt.
	Date time.Time
}

// SetWait records a direct hint, replacing any wait found so far.
func (v *Verdict) SetWait(wait time.Duration, basis string) {
	v.Wait, v.HasWait, v.Basis, v.FromQuota = wait, true, basis, false
	if v.Rounding = 0; wait%time.Second == 0 {
		v.Rounding = time.Second
	}
}

// Proxy is what a Proxy-Status header (RFC 9209) says about who made a response.
type Proxy struct {
	Made   bool // by an intermediary, not by the origin
	Unsent bool // and the request never reached the origin
	Heed   bool // the response passed through a heed sidecar, which has done the retrying
}

// A Quota is one allowance as a response reports it.
type Quota struct {
	Name      string  // empty for the only or default quota
	Limit     float64 // its size; zero when not known
	Remaining float64 // negative when not known

	// Reset is the time from the response's arrival until the allowance is
	// renewed or, if it Refills, full. It is zero when not known or past.
	Reset time.Duration
	// ResetAt is that instant on the server's clock, when it was given as one.
	ResetAt time.Time
	// Step is the unit in which the reset was written: a second for "30", a
	// millisecond for "1.250". The true reset may be up to that much sooner.
	Step time.Duration

	Window   time.Duration // the policy's period; zero when not known
	Named    bool          // Window comes only from a word such as "month" in Name: it may end at any moment
	Refills  bool          // it comes back continuously, not all at once
	Rate     float64       // units a second at which it refills, when the server states that
	Weighted bool          // it counts tokens, points or bytes, not requests
}

// A Hook corrects a verdict for an API's own codes. It gets the start of the
// body, and must not read resp.Body.
type Hook func(resp *http.Response, body []byte, v *Verdict)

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

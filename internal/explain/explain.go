package explain

import (
	"net/http"
	"time"

	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/wire"
	"github.com/heed/heed/verdict"
)

// Options are what a saved response does not say about its circumstances.
type Options struct {
	Now    time.Time     // when it arrived
	Budget time.Duration // the longest wait that the caller can afford
	Method string
	Keyed  bool         // the request carried an idempotency key
	Hook   verdict.Hook // may be nil
}

// An Explanation is the decision on one response. Scripts rely on its JSON form.
type Explanation struct {
	Kind    verdict.Kind   `json:"kind"`
	Action  verdict.Action `json:"action"`
	WaitMS  *int64         `json:"wait_ms,omitempty"` // absent too when it overflows
	RetryAt time.Time      `json:"retry_at,omitzero"`
	Basis   string         `json:"basis,omitempty"`
	Status  int            `json:"status"`
	// Resend says whether the same request may be sent again: "yes", "no", or
	// "uncertain" for a write that may have been applied. A success has none.
	Resend        string `json:"resend,omitempty"`
	Reason        string `json:"reason,omitempty"`
	Message       string `json:"message,omitempty"`
	Row           string `json:"row,omitempty"`
	BadCredential bool   `json:"bad_credential,omitempty"`
	Exhausted     bool   `json:"exhausted,omitempty"`
	HasData       bool   `json:"has_data,omitempty"`
	// HoldMS is how long other requests wait after a rejection.
	HoldMS     int64   `json:"hold_ms,omitempty"`
	Conflict   bool    `json:"conflict,omitempty"`
	Unreadable string  `json:"unreadable,omitempty"`
	FromProxy  bool    `json:"from_proxy,omitempty"`
	Partition  string  `json:"partition,omitempty"`
	Quotas     []Quota `json:"quotas,omitempty"`
	Text       string  `json:"explanation"`
}

// A Quota is a [verdict.Quota] as JSON, without what is not known.
type Quota struct {
	Name      string   `json:"name,omitempty"`
	Limit     float64  `json:"limit,omitempty"`
	Remaining *float64 `json:"remaining,omitempty"`
	ResetMS   int64    `json:"reset_ms,omitempty"`
	WindowMS  int64    `json:"window_ms,omitempty"`
	Refills   bool     `json:"refills,omitempty"`
}

// The values of [Explanation.Resend].
const (
	resendYes       = "yes"
	resendNo        = "no"
	resendUncertain = "uncertain"
)

// Explain decides on the response as the transport would.
func (s *Saved) Explain(opts Options) Explanation {
	resp := s.Response
	resp.Request = &http.Request{Method: opts.Method, Header: http.Header{}}
	if opts.Keyed {
		resp.Request.Header.Set("Idempotency-Key", "key")
	}
	v := verdict.Read(&resp, s.Body, opts.Now, opts.Hook)
	e := Explanation{
		Kind: v.Kind, Action: v.Action(opts.Budget), Status: resp.StatusCode, Resend: resend(v, resp.StatusCode, opts),
		Reason: v.Reason, Conflict: v.Conflict, Unreadable: v.Unreadable, FromProxy: v.Proxy.Made, Partition: v.Partition,
		Message: v.Message, Row: v.Row, BadCredential: v.BadCredential, Exhausted: v.Exhausted, HasData: v.HasData,
	}
	if e.Action == verdict.Stop && v.HasWait && !v.Alone {
		e.HoldMS, e.Basis = display.Milliseconds(v.Wait), v.Basis
	}
	if e.Action == verdict.Wait || e.Action == verdict.Defer {
		e.Basis = v.Basis
		if v.Wait < verdict.LongestWait {
			e.WaitMS, e.RetryAt = new(display.Milliseconds(v.Wait)), opts.Now.Add(v.Wait).UTC()
		}
	}
	for _, q := range v.Quotas {
		quota := Quota{Name: q.Name, Limit: q.Limit, ResetMS: display.Milliseconds(q.Reset), WindowMS: display.Milliseconds(q.Window), Refills: q.Refills}
		if q.Remaining >= 0 {
			quota.Remaining = &q.Remaining
		}
		e.Quotas = append(e.Quotas, quota)
	}
	e.Text = describe(e, v, opts)
	return e
}

func resend(v verdict.Verdict, status int, opts Options) string {
	repeatable := wire.Idempotent(opts.Method) || opts.Keyed
	switch {
	case v.Kind == verdict.OK:
		return ""
	case v.Kind == verdict.Rejected && !v.Alone, v.HasData && repeatable && !wire.Reads(opts.Method):
		return resendNo
	case !repeatable && !wire.EffectOf(opts.Method, status, &v).Unapplied():
		return resendUncertain
	case v.NoRetry:
		return resendNo
	default:
		return resendYes
	}
}

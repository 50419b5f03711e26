package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/wire"
	"github.com/heed/heed/verdict"
)

// A State is where an item stands.
type State string

// The states. All but Pending are finished, and have a line in the results.
const (
	Pending   State = "pending"   // not applied, or safe to repeat: a later run does it
	Done      State = "done"      // applied
	Exists    State = "exists"    // found to be there already, which counts as success
	Failed    State = "failed"    // the item's own fault
	Uncertain State = "uncertain" // a write that may or may not have been applied
)

func (s State) succeeded() bool { return s == Done || s == Exists }

// A Reason says why items were left pending.
type Reason string

// The reasons, from the least grave to the most.
const (
	LimitReached  Reason = "limit"          // see [Config.Limit]
	Stopped       Reason = "stopped"        // see [Config.Stop]
	DeadlinePast  Reason = "deadline"       // see [Config.Deadline]
	Deferred      Reason = "deferred"       // a wait did not fit
	LockLost      Reason = "lock_lost"      // see [Lock.Check]
	BadCredential Reason = "bad_credential" // a 401, a proxy's 407, an API's code for that, or a certificate
	Rejected      Reason = "rejected"       // items from all over a scope were rejected alike, or a proxy forbids it
	Exhausted     Reason = "exhausted"      // a spent balance
	Review        Reason = "review"         // see [heed.ReviewError]
	StorageFailed Reason = "storage"        // the ledger or the results cannot be written: a full disk, most often
)

var gravity = map[Reason]int{
	LimitReached: 1, Stopped: 2, DeadlinePast: 3, Deferred: 4, LockLost: 5,
	BadCredential: 6, Rejected: 7, Exhausted: 8, Review: 9, StorageFailed: 10,
}

// NeedsPerson reports whether running the job again, with nothing changed, would stop the same way.
func (r Reason) NeedsPerson() bool { return gravity[r] >= gravity[BadCredential] }

// An Outcome is what became of an item. Start from [Judge] and amend it.
//
// A finished item's line in the results has "id", "state", "status" (unless
// zero), "attempts" and "error" (unless nil), and then Fields.
type Outcome struct {
	State    State
	Status   int // of the last reply
	Attempts int // by this handler; the job adds the item's earlier ones
	// Err says why the item is not done. It is stored, so it must hold no secret.
	Err error
	// Partial marks an item that is Done although its reply had errors beside its
	// results. Its line has "partial":true, and Err may say more.
	Partial bool
	// CutShort marks an item that is Done although its reply has more, which no follow-up fetches.
	CutShort bool
	// Fields is a JSON object on one line, or nil.
	Fields []byte

	// Reason says why the item is Pending.
	Reason Reason
	// RetryAt is when a Deferred item can go on. With [Config.CheckUncertain],
	// it is also when to hand an Uncertain item to the handler again, in this
	// run; other items go on meanwhile.
	RetryAt time.Time

	// Next is the follow-up of an item that is Done, or nil.
	Next *FollowUp
	// Records is how many its reply held, if it is a page of a listing.
	Records int
	// Mark, unless empty, replaces [Task.Mark] if the item is Done. It is stored, so it must hold no secret.
	Mark string

	rejection string // see likeness
	onlyAsks  bool   // it is Partial, and its request changes nothing
	wrote     bool   // it judges the reply to a write
	mayBeOwn  bool   // only its status says that the account is spent, or that a proxy forbids it
}

// Judge returns the outcome that a request's response, error and report add up
// to. It leaves the body alone, and Err may quote the server, which may echo a credential. A 3xx is Done, except that a write answered
// with 301 or 302 is Uncertain, and a 300 or anything past 304, such as a 307 that
// was not followed, is Failed. A repeated DELETE that finds nothing is Done.
func Judge(resp *http.Response, err error, report heed.Report) Outcome {
	var o Outcome
	if err != nil {
		if o = judgeError(err, report); o.Status != 0 && report.Verdict.Message != "" {
			o.Err = fmt.Errorf("%w: %s", o.Err, report.Verdict.Message)
		}
	} else {
		o = judgeResponse(resp, report)
		o.wrote = resp.Request != nil && !wire.Reads(resp.Request.Method)
	}
	o.Attempts = report.Attempts
	return o
}

func judgeError(err error, report heed.Report) Outcome {
	// http.Client adds the URL, which may carry a credential.
	if withURL, ok := errors.AsType[*url.Error](err); ok && err == error(withURL) { //nolint:errorlint // only the outermost
		err = withURL.Err
	}
	if e, ok := errors.AsType[*heed.UncertainError](err); ok {
		return Outcome{State: Uncertain, Status: statusOf(e.Response), Err: e}
	}
	if e, ok := errors.AsType[*heed.DeferredError](err); ok {
		return Outcome{State: Pending, Reason: Deferred, RetryAt: e.Until, Status: statusOf(e.Response), Err: e}
	}
	if e, ok := errors.AsType[*heed.ReviewError](err); ok {
		return Outcome{State: Pending, Reason: Review, Status: statusOf(e.Response), Err: e}
	}
	if e, ok := errors.AsType[*StorageError](err); ok {
		return Outcome{State: Pending, Reason: StorageFailed, Err: e}
	}
	switch {
	case errors.Is(err, ErrLockLost):
		return Outcome{State: Pending, Reason: LockLost, Err: err}
	case errors.Is(err, heed.ErrStopped), errors.Is(err, context.Canceled):
		return Outcome{State: Pending, Reason: Stopped, Err: err}
	case errors.As(err, new(*heed.CertificateError)), errors.As(err, new(*wire.TokenError)):
		return Outcome{State: Pending, Reason: BadCredential, Err: err}
	case !report.RetryAt.IsZero():
		return Outcome{State: Pending, Reason: Deferred, RetryAt: report.RetryAt, Err: err}
	}
	if e, ok := errors.AsType[*heed.ProxyError](err); ok && e.StatusCode == http.StatusProxyAuthRequired {
		return Outcome{State: Pending, Reason: BadCredential, Err: e}
	} else if ok && e.StatusCode < http.StatusInternalServerError {
		return Outcome{State: Pending, Reason: Rejected, Err: e}
	}
	return Outcome{State: Failed, Err: err}
}

func judgeResponse(resp *http.Response, report heed.Report) Outcome {
	code, v, method := resp.StatusCode, report.Verdict, ""
	if resp.Request != nil {
		method = resp.Request.Method
	}
	onlyAsks := report.OnlyAsks || wire.Reads(method)
	o := Outcome{State: Failed, Status: code}
	switch {
	case v.HasData && code < 300 && (v.Kind == verdict.OK || !onlyAsks):
		o.State, o.Partial, o.onlyAsks = Done, true, onlyAsks
	case v.Exhausted:
		o.State, o.Reason, o.mayBeOwn = Pending, Exhausted, v.Reason == "" && code == http.StatusPaymentRequired
	case v.BadCredential, code == http.StatusUnauthorized, code == http.StatusProxyAuthRequired:
		o.State, o.Reason = Pending, BadCredential
	case code == http.StatusForbidden && (report.Source == heed.SourceProxy || report.Source == heed.SourceUnknown && v.Row == ""):
		o.State, o.Reason, o.mayBeOwn = Pending, Rejected, report.Source == heed.SourceUnknown
	case isGone(code) && report.Repeated && method == http.MethodDelete:
		return Outcome{State: Done, Status: code}
	case !report.RetryAt.IsZero():
		o.State, o.Reason, o.RetryAt = Pending, Deferred, report.RetryAt
	case v.Kind == verdict.Limited:
		o.State, o.Reason, o.RetryAt = Pending, Deferred, time.Now().Add(v.Wait)
	case wire.RedirectOf(method, code) == wire.Unclear:
		o.State = Uncertain
	case code == http.StatusMultipleChoices, code > http.StatusNotModified && code < 400: // the request belongs elsewhere
	case code >= 300 && code < 400, code < 300 && (v.Kind == verdict.OK || v.Kind == ""):
		return Outcome{State: Done, Status: code}
	case v.Kind == verdict.Rejected && !isError(code) && !isGone(code) && v.Row == "":
		o.rejection = describeRejection(code, v.Reason, v.Message)
	}
	o.Err = answered(code, &v)
	return o
}

func isGone(status int) bool { return status == http.StatusNotFound || status == http.StatusGone }

// answered leads with the API's own words, since a status seldom says what to mend.
func answered(code int, v *verdict.Verdict) error {
	status := strings.TrimSpace(fmt.Sprintf("%d %s", code, http.StatusText(code)))
	if v.HasData {
		status += ", with errors beside its results"
	} else if code < 300 {
		status += ", with an error in its body"
	}
	words := cmp.Or(v.Message, v.Reason)
	if words == "" || words == status { // a stock error page has its status for a title
		return errors.New("the reply was " + status)
	}
	if !strings.Contains(words, v.Reason) {
		words = v.Reason + ": " + words
	}
	return fmt.Errorf("%s (%s)", words, status)
}

func statusOf(resp *http.Response) int {
	if resp == nil {
		return 0
	}
	return resp.StatusCode
}

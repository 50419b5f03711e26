package explain

import (
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/verdict"
)

// describe says what the response is and what to do about it, for a person.
func describe(e Explanation, v verdict.Verdict, opts Options) string {
	text := labels[e.Kind] + " (status " + strconv.Itoa(e.Status)
	add := func(present bool, words string) {
		if present {
			text += words
		}
	}
	add(v.Reason != "", ", code "+v.Reason)
	add(v.Proxy.Made, ", made by a proxy and not by the API")
	text += ")."
	add(v.HasData, " It reports errors beside results.")
	add(v.Message != "", ` The server says "`+v.Message+`".`)
	add(v.Row != "", ` It matches the row "`+v.Row+`".`)
	text += " " + advice(e, v, opts)
	add(e.Resend == resendUncertain, " This "+opts.Method+" may have been applied, so heed reports it as uncertain and does not send it again.")
	add(e.HoldMS > 0, " Other requests must wait "+exactly(v.Wait)+", by "+v.Basis+".")
	add(v.NoRetry && v.HasWait && e.Kind == verdict.ServerError, " The server asks that this request not be repeated.")
	return display.Safe(text)
}

var labels = map[verdict.Kind]string{
	verdict.OK: "OK", verdict.Limited: "Rate limited", verdict.ServerError: "Server error", verdict.Rejected: "Rejected",
}

func advice(e Explanation, v verdict.Verdict, opts Options) string {
	switch e.Action {
	case verdict.Proceed:
		return "There is nothing to wait for" + quotaLeft(v.Quotas) + "."
	case verdict.Wait, verdict.Defer:
		return waitAdvice(e, v, opts)
	case verdict.Review:
		return fmt.Sprintf("Retry-After is %q, which is neither seconds nor a date, and there is no other hint: "+
			"heed stops for review, unless heed.toml sets unreadable_as_absent.", v.Unreadable)
	case verdict.Stop:
		return stopAdvice(v)
	}
	switch {
	case v.NoRetry:
		return "The server asks that the request not be repeated."
	case v.MinBackoff > 0:
		return "The response does not say how long to wait: back off, starting from " + display.Duration(v.MinBackoff) + "."
	case e.Status == http.StatusServiceUnavailable && e.Kind == verdict.ServerError:
		return "The response does not say how long to wait: back off. (nginx answers like this to limit a rate, too.)"
	default:
		return "The response does not say how long to wait: back off."
	}
}

func waitAdvice(e Explanation, v verdict.Verdict, opts Options) string {
	length := "more than two centuries"
	if e.WaitMS != nil {
		length = exactly(v.Wait) + ", until " + display.Time(e.RetryAt)
	}
	why := "as " + v.Basis + " asks"
	switch {
	case v.Conflict:
		why += " (the longest of hints that disagree)"
	case v.FromQuota:
		why = "for the quota in " + v.Basis
	}
	switch {
	case e.Action == verdict.Defer:
		return fmt.Sprintf("Defer the work: the wait is %s, %s, which is over the budget of %s.", length, why, exactly(opts.Budget))
	case e.Kind == verdict.OK:
		return fmt.Sprintf("The next request must wait %s, %s.", length, why)
	default:
		return fmt.Sprintf("Wait %s, %s.", length, why)
	}
}

// exactly writes a wait without rounding it down.
func exactly(d time.Duration) string {
	if d%time.Second != 0 {
		return d.String()
	}
	return display.Duration(d)
}

func stopAdvice(v verdict.Verdict) string {
	switch {
	case v.Alone && v.HasWait:
		return "It is no rate limit, but this one request may be sent again after " + exactly(v.Wait) + "."
	case v.Alone:
		return "It is no rate limit, but this one request may be sent again."
	case v.BadCredential:
		return "The credential was not accepted: stop, and replace it."
	case v.Exhausted:
		return "The account's balance or allowance is spent, and waiting will not mend it: stop, and check the plan or billing."
	case v.NoRetry:
		return "The server asks that the request not be repeated: stop."
	default:
		return "Waiting will not mend it: stop."
	}
}

// quotaLeft names the quota with the fewest units left.
func quotaLeft(quotas []verdict.Quota) string {
	least := verdict.Quota{Remaining: -1}
	for _, q := range quotas {
		if q.Remaining >= 0 && (least.Remaining < 0 || q.Remaining < least.Remaining) {
			least = q
		}
	}
	switch {
	case least.Remaining < 0:
		return ""
	case least.Remaining == 0:
		return ": a quota is spent, but the response gives no time at which it resets"
	case least.Limit > 0:
		return fmt.Sprintf(": %.0f of %.0f are left", least.Remaining, least.Limit)
	default:
		return fmt.Sprintf(": %.0f are left", least.Remaining)
	}
}

package proxy

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/verdict"
)

// passOn prepares the upstream's reply for the caller.
func (x *exchange) passOn(resp *http.Response) error {
	if resp.StatusCode == http.StatusSwitchingProtocols {
		x.hideHeld(resp)
		x.leaveQueue()
		return nil
	}
	addVia(resp.Header, resp.Proto)
	x.leadBack(resp)
	x.hideHeld(resp)
	if kind := x.report.Verdict.Kind; resp.StatusCode >= 400 || kind != verdict.OK && kind != "" {
		x.markFailure(resp)
	}
	x.beginReply(resp.Header)
	return nil
}

// markFailure notes on the upstream's own failure that the retrying has been done.
func (x *exchange) markFailure(resp *http.Response) {
	x.failed = true
	member := "heed;received-status=" + strconv.Itoa(resp.StatusCode)
	if v := x.report.Verdict; v.Kind == verdict.Rejected && !v.Alone {
		member += ";rejected" // nothing was retried, and any advice on retrying is the upstream's
	} else {
		adviseRetry(resp.Header, false, x.report.RetryAt)
	}
	resp.Header.Add("Proxy-Status", member)
}

// adviseRetry sets the header that the OpenAI and Anthropic SDKs obey ahead of the status, and
// overrules its kin, such as Stripe-Should-Retry. Unless at is zero, it says when to come back.
func adviseRetry(header http.Header, retry bool, at time.Time) {
	header["X-Should-Retry"] = nil
	for name := range header {
		if strings.HasSuffix(name, "-Should-Retry") {
			header.Set(name, strconv.FormatBool(retry))
		}
	}
	if !at.IsZero() && header.Get("Retry-After") == "" {
		ms := max(time.Until(at).Milliseconds(), 0) + 1 // rounded up, so that the caller is not early
		header.Set("Retry-After", strconv.FormatInt((ms+999)/1000, 10))
		header.Set("Retry-After-Ms", strconv.FormatInt(ms, 10))
	}
}

// RoundTrip sends the upstream's request. Where the call ends in an error and the
// upstream's last reply tells the truth about it, that is more use than the sidecar's words.
func (x *exchange) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := x.server.Transport.RoundTrip(req)
	if uncertain, ok := errors.AsType[*heed.UncertainError](err); ok {
		x.w.Header().Set(headerOutcome, outcomeUnknown)
		// Any other reply would say that the write was not applied.
		if last := uncertain.Response; isWhole(last) && (last.StatusCode >= 500 || x.report.Verdict.HasData) {
			last.Header.Del(headerOutcome)
			return last, nil
		}
	} else if review, ok := errors.AsType[*heed.ReviewError](err); ok && review.Reason == heed.UnreadableWait && isWhole(review.Response) {
		return review.Response, nil
	}
	return resp, err
}

// isWhole reports a reply inside an error of which all was kept.
func isWhole(resp *http.Response) bool {
	return resp != nil && (resp.ContentLength < 0 || resp.Header.Get("Content-Length") != "")
}

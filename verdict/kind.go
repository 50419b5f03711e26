package verdict

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
)

func (r *reading) setKind(v *Verdict) {
	if r.resp.StatusCode >= 400 {
		r.setErrorKind(v)
	} else {
		r.setSuccessKind(v)
	}
}

func (r *reading) setErrorKind(v *Verdict) {
	status := r.resp.StatusCode
	for _, f := range r.fields {
		if strings.HasSuffix(f.lower, "-errortype") {
			code, _, _ := strings.Cut(f.value, ":")
			r.body.codes = append(r.body.codes, code)
		}
	}
	noRetry := r.fields.shouldRetry("false")
	switch {
	case r.applyTable(v, true), r.applyWords(v):
	case status >= 500:
		v.Kind = ServerError
	case status == http.StatusUnauthorized, status == http.StatusProxyAuthRequired:
		MeansBadCredential.apply(v, "")
	case status == http.StatusPaymentRequired:
		MeansExhausted.apply(v, "")
	case status == http.StatusConflict && r.keyInUse():
		v.Kind, v.Alone = Rejected, true
	case r.refusedForNow():
		v.Kind = Limited
	default:
		v.Kind, v.Alone = Rejected, status == http.StatusRequestTimeout || r.fields.shouldRetry("true")
	}
	if noRetry && status < 500 {
		v.Kind, v.Alone = Rejected, false
	}
	v.NoRetry = noRetry && v.Kind != Limited
}

func (r *reading) setSuccessKind(v *Verdict) {
	v.Kind = OK
	b := &r.body
	switch {
	case b.outcome == worked:
		// The table may know what the shape alone does not show.
		suspect := b.denied && !b.results && !b.record && !b.finding
		if !r.saysNothing() && !suspect || !r.applyTable(v, suspect) {
			return
		}
		b.gatherAll()
	case r.applyTable(v, true), r.applyWords(v):
	default:
		MeansFailure.apply(v, b.codeWhere(func(string) bool { return true }))
	}
	// Only a request of which nothing was applied may be sent again, now or once the account is mended.
	touched := b.outcome == partly || !b.bare() || b.begun || b.truncated || r.resp.StatusCode != http.StatusOK
	switch {
	case v.Kind == Limited:
		v.HasData = touched
	case b.outcome == partly:
		*v = Verdict{Kind: OK, HasData: true, Proxy: v.Proxy, Cost: v.Cost, InputCost: v.InputCost, OutputCost: v.OutputCost}
	case touched:
		v.Exhausted = false
	}
}

// saysNothing reports a success with no results, unless it is a 200 with no JSON, for which the table has no rows.
func (r *reading) saysNothing() bool {
	return r.body.bare() && (r.body.root.Exists() || r.resp.StatusCode != http.StatusOK)
}

// applyTable applies the vendors' row that matches, if there is one.
func (r *reading) applyTable(v *Verdict, anyStatus bool) bool {
	row, reason := vendors().first(r.resp, r.body.subject(), anyStatus)
	if row != nil {
		row.apply(v, reason)
		r.own, r.apart = row.Means == MeansFailure, row.Backoff > 0
	}
	return row != nil
}

// applyWords goes by the words that many APIs use in their codes and messages.
func (r *reading) applyWords(v *Verdict) bool {
	status, c := r.resp.StatusCode, &r.body.complaint
	is := func(m Meaning, code string, otherwise bool) bool {
		if code == "" && !otherwise {
			return false
		}
		m.apply(v, code)
		r.own = m == MeansFailure
		return true
	}
	// Other statuses say enough, and their messages are apt to quote the request.
	vague := status < 300 || status == http.StatusBadRequest || status == http.StatusForbidden
	switch {
	case status == http.StatusPaymentRequired && is(MeansFailure, c.code(declinedCode), c.says(declinedText) != nil),
		status < 500 && is(MeansFailure, "", neverFits(c)),
		is(MeansLimited, c.codeWhere(isThrottleCode), (vague || status == http.StatusServiceUnavailable) && c.says(throttleText) != nil),
		status == http.StatusForbidden && is(MeansLimited, "", c.says(limitText) != nil):
		return true
	case !vague:
		return false
	}
	if r.toldToWait() && r.body.outcome != partly {
		return is(MeansLimited, "", true)
	}
	return is(MeansBadCredential, c.code(credentialCode), c.says(credentialText) != nil) ||
		status < 300 && is(MeansBadCredential, c.code(tokenCode), false) ||
		!slices.ContainsFunc(r.quotas, quota.spent) && is(MeansExhausted, c.code(spentCode), false)
}

// neverFits recognises a request that asks for more than the whole of a quota.
func neverFits(c *complaint) bool {
	m := c.says(tooLargeText)
	return m != nil && parseCount(m[2]) > parseCount(m[1])
}

// aboutTheRequest are the statuses that no wait mends, whatever comes with them.
var aboutTheRequest = []int{
	http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusGone, http.StatusLengthRequired,
	http.StatusRequestURITooLong, http.StatusUnsupportedMediaType, http.StatusUnprocessableEntity,
}

// refusedForNow recognises a 4xx that is a limit by its status or by the wait that it gives.
func (r *reading) refusedForNow() bool {
	const enhanceYourCalm = 420
	switch status := r.resp.StatusCode; status {
	case http.StatusTooManyRequests, enhanceYourCalm:
		return true
	case http.StatusForbidden, http.StatusTeapot:
		told := r.directHints(false)
		return len(told.hints) > 0 || told.unreadable || r.body.waitInWords() != nil || slices.ContainsFunc(r.quotas, quota.spent)
	default:
		return !slices.Contains(aboutTheRequest, status) && r.toldToWait()
	}
}

func (r *reading) toldToWait() bool {
	told := r.directHints(false)
	return told.doubtful || slices.ContainsFunc(told.hints, func(h hint) bool { return h.wait > 0 })
}

// keyInUse tells a 409 that means "the first request with this idempotency key
// is still running" from an ordinary conflict, such as a name that is in use.
func (r *reading) keyInUse() bool {
	if r.resp.Request == nil || !hasIdempotencyKey(r.resp.Request.Header) {
		return false
	}
	if r.fields.get("retry-after") != "" {
		return true
	}
	text := strings.NewReplacer("_", " ", "-", " ").Replace(strings.ToLower(string(r.raw)))
	return stillRunning.MatchString(text) && !strings.Contains(text, "different")
}

// stillRunning takes "in use" only when it is said of a key, or of nothing at all.
var stillRunning = regexp.MustCompile(`in ?progress|in ?flight|outstanding|being processed|still (processing|running)|(key|idempoten)[^"]*in ?use|(^|")in ?use`)

func hasIdempotencyKey(header http.Header) bool {
	for name := range header {
		if strings.Contains(strings.ToLower(name), "idempoten") {
			return true
		}
	}
	return false
}

package verdict

import (
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// The forms that real services use are run through "heed explain", in that
// command's tests. These cover the fields that it does not show, and the edges.

var now = time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC)

const (
	ms   = time.Millisecond
	sec  = time.Second
	date = "Date: Tue, 10 Mar 2026 12:00:00 GMT|"
)

// response builds a response from headers written as "Name: value|Name: value".
// The names are kept as written, in canonical form or not.
func response(status int, headers string) *http.Response {
	resp := &http.Response{StatusCode: status, Header: http.Header{}}
	for line := range strings.SplitSeq(headers, "|") {
		if name, value, ok := strings.Cut(line, ":"); ok {
			resp.Header[name] = append(resp.Header[name], strings.TrimPrefix(value, " "))
		}
	}
	return resp
}

func told(wait time.Duration, basis string) Verdict {
	return Verdict{Kind: Limited, Wait: wait, HasWait: true, Basis: basis}
}

// whole and dated mark a wait that was given in whole seconds, or as a date.
func whole(v Verdict) Verdict { v.Rounding = sec; return v }
func dated(v Verdict) Verdict { v.Rounding = 2 * sec; return v }

func untilReset(kind Kind, wait time.Duration, basis string) Verdict {
	return Verdict{Kind: kind, Wait: wait, HasWait: true, Basis: basis, FromQuota: true}
}

// holds is a rejection whose Retry-After holds other requests.
func holds(wait time.Duration, v Verdict) Verdict {
	v.Kind = Rejected
	v.SetWait(wait, "Retry-After")
	return v
}

func conflicting(v Verdict) Verdict { v.Conflict = true; return v }

const (
	github    = date + "x-ratelimit-resource: core|x-ratelimit-reset: 1773144100|x-ratelimit-remaining: "
	discord   = "Retry-After: 3|X-RateLimit-Bucket: b1|X-RateLimit-Reset-After: 3|X-RateLimit-Remaining: "
	roomLeft  = "X-RateLimit-Limit: 9|X-RateLimit-Remaining: 8|X-RateLimit-Reset: 1773144040|"
	tokens    = "x-ratelimit-limit-tokens: 6000|x-ratelimit-remaining-tokens: 0|x-ratelimit-reset-tokens: 1m0s"
	requests  = "x-ratelimit-limit-requests: 500|x-ratelimit-remaining-requests: 0|x-ratelimit-reset-requests: 1m0s"
	throttled = `"errors":[{"extensions":{"code":"THROTTLED"}}]`
	bucket    = `"throttleStatus":{"maximumAvailable":1000.0,"currentlyAvailable":100,"restoreRate":50.0}`
)

var verdictCases = []struct {
	name          string
	status        int
	headers, body string
	want          Verdict // apart from Quotas, Date, Row and Message
}{
	{"fraction", 429, "Retry-After: 2.5", "", told(2500*ms, "Retry-After")},
	{"tiny fraction", 429, "Retry-After: 1.0000000000001", "", told(1001*ms, "Retry-After")},
	{"overflow", 429, "Retry-After: 9223372037", "", whole(told(LongestWait, "Retry-After"))},
	{"distant date", 429, "Retry-After: Fri, 31 Dec 9999 23:59:59 GMT", "", dated(told(LongestWait, "Retry-After"))},
	{"UTC date", 429, "retry-after: Tue, 10 Mar 2026 12:00:09 UTC", "", dated(told(9*sec, "Retry-After"))},
	{"date with an offset", 429, "Retry-After: Tue, 10 Mar 2026 20:00:09 +0800", "", dated(told(9*sec, "Retry-After"))},
	{"last century", 429, "Retry-After: Sunday, 06-Nov-94 08:49:37 GMT", "", dated(told(0, "Retry-After"))},
	{"server's clock ahead", 429, "date: Tue, 10 Mar 2026 12:05:00 GMT|Retry-After: Tue, 10 Mar 2026 12:05:10 GMT", "", dated(told(10*sec, "Retry-After"))},
	{"ambiguous zone", 429, "Retry-After: Tue, 10 Mar 2026 12:00:09 CST", "", Verdict{Kind: Limited, Unreadable: "Tue, 10 Mar 2026 12:00:09 CST"}},
	{"NaN", 429, "Retry-After: NaN", "", Verdict{Kind: Limited, Unreadable: "NaN"}},
	{"exponent", 429, "Retry-After: 1e3", "", Verdict{Kind: Limited, Unreadable: "1e3"}},
	{"blank", 429, "Retry-After:  |Retry-After:", "", Verdict{Kind: Limited}},
	{"blank on a 403", 403, "Retry-After: ", "", Verdict{Kind: Rejected}},
	{"unreadable on a 200", 200, "Retry-After: soon", "", Verdict{Kind: OK}},
	{"one readable", 429, "Retry-After: soon, 4", "", whole(told(4*sec, "Retry-After"))},
	{"on a redirect", 307, "Retry-After: 5", "", Verdict{Kind: OK}},
	{"rounding is no conflict", 429, "Retry-After: 2", `{"retry_after":1.2}`, whole(told(2*sec, "Retry-After"))},
	{"conflict", 429, "Retry-After: 2", `{"retry_after":"30"}`, whole(conflicting(told(30*sec, "retry_after")))},
	{"quota outlasts a hint", 429, `Retry-After: 2|RateLimit: a;r=0;t=9`, "", whole(conflicting(told(9*sec, "RateLimit")))},

	{"cut body", 429, "", `{"retry_after":12,"detail":"xxx`, whole(told(12*sec, "retry_after"))},
	{"cut number", 429, "", `{"retry_after":12`, Verdict{Kind: Limited}},
	{"byte order mark", 200, "", "\ufeff" + `{"errcode":45011}`, Verdict{Kind: Limited, Reason: "45011"}},
	{"limit without data", 200, "", `{"data":null,` + throttled + `}`, Verdict{Kind: Limited, Reason: "THROTTLED"}},
	{"limit with data", 200, "", `{"data":{"a":1},` + throttled + `}`, Verdict{Kind: Limited, Reason: "THROTTLED", HasData: true}},
	{"data may follow", 200, "", `{` + throttled + `,"extensions":{"a":"`, Verdict{Kind: Limited, Reason: "THROTTLED", HasData: true}},
	{"nested errors are data", 200, "", `{"data":{` + throttled + `},"code":"rate_limited"}`, Verdict{Kind: OK}},
	{"billing in prose", 429, "", `{"error":{"message":"insufficient_quota? check billing"}}`, Verdict{Kind: Limited}},
	{"no credit", 429, "", `{"error":{"code":"insufficient_quota"}}`, Verdict{Kind: Rejected, Exhausted: true, Reason: "insufficient_quota"}},
	{"usage cap", 429, "", `{"type":"https://x.example/problems/usage-capped"}`, Verdict{Kind: Rejected, Exhausted: true}},
	{"payment required", 402, "", "", Verdict{Kind: Rejected, Exhausted: true}},

	{"ban", 418, "Retry-After: 600", "", whole(told(600*sec, "Retry-After"))},
	{"teapot", 418, "", "", Verdict{Kind: Rejected}},
	{"calm", 420, "", "", Verdict{Kind: Limited}},
	{"locked for now", 423, "Retry-After: 6", "", whole(told(6*sec, "Retry-After"))},
	{"bad request with no real wait", 400, "Retry-After: 0", "", holds(0, Verdict{})},
	{"not found, and wait", 404, "Retry-After: 6", "", holds(6*sec, Verdict{})},
	{"bad key, and wait", 401, "Retry-After: 6", "", holds(6*sec, Verdict{BadCredential: true})},
	{"no repeat, and wait", 429, "Retry-After: 6|X-Should-Retry: false", "", holds(6*sec, Verdict{NoRetry: true})},
	{"wait in an error", 400, "", `{"error":{"retryAfter":8}}`, whole(told(8*sec, "retryAfter"))},
	{"wait in a list", 403, "", `[{"message":"a"},{"errors":[{"extensions":{"retry_after_ms":1500}}]}]`, told(1500*ms, "retry_after_ms")},
	{"wait as a time", 429, "", `{"retry_after":"2026-03-10T12:00:30Z"}`, whole(told(30*sec, "retry_after"))},
	{"milliseconds that agree", 429, "Retry-After: 7", `{"retryAfter":6500}`, whole(told(7*sec, "Retry-After"))},
	{"wait in words", 429, "", `{"error":{"message":"Please try again in 1m2.5s."}}`, told(62500*ms, "the message")},
	{"wait in plain text", 403, "", "Blocked. Retry in 5 minutes", whole(told(5*time.Minute, "the message"))},
	{"echoed wait", 400, "", `{"detail":[{"msg":"bad","input":{"retry_after":30}}]}`, Verdict{Kind: Rejected}},
	{"wait in a success", 200, "", `{"items":[],"backoff":10}`, whole(Verdict{Kind: OK, Wait: 10 * sec, HasWait: true, Basis: "backoff"})},
	{"a setting called backoff", 200, "", `{"id":3,"items":[1],"backoff":10}`, Verdict{Kind: OK}},
	{"minutes in a header's JSON", 400, `X-Business-Use-Case-Usage: {"1":[{"estimated_time_to_regain_access":0}],"2":[{"estimated_time_to_regain_access":3}]}`, "",
		whole(told(3*time.Minute, "X-Business-Use-Case-Usage"))},

	{"stamped on a success", 200, roomLeft + "Retry-After: 39", "", Verdict{Kind: OK}},
	{"stamped as a date", 403, roomLeft + "Retry-After: Tue, 10 Mar 2026 12:00:40 GMT", "", Verdict{Kind: Rejected}},
	{"stamped on a bad request", 400, roomLeft + "Retry-After: 40", "", Verdict{Kind: Rejected}},
	{"stamped on an error", 500, roomLeft + "Retry-After: 40", "", Verdict{Kind: ServerError}},
	{"not the reset", 403, roomLeft + "Retry-After: 90", "", whole(told(90*sec, "Retry-After"))},
	{"a refusal means it", 429, roomLeft + "Retry-After: 40", "", whole(told(40*sec, "Retry-After"))},
	{"cached wait", 200, "Age: 50|Retry-After: 9", "", Verdict{Kind: OK}},
	{"Unix time", 429, roomLeft + "Retry-After: 1773144040", "", whole(told(40*sec, "Retry-After"))},
	{"Unix milliseconds", 429, roomLeft + "Retry-After: 1773144040000", "", whole(told(40*sec, "Retry-After"))},
	{"Unix time alone", 429, "Retry-After: 1773144040", "", Verdict{Kind: Limited, Unreadable: "1773144040"}},
	{"Unix time against the reset", 429, roomLeft + "Retry-After: 1773149000", "", Verdict{Kind: Limited, Unreadable: "1773149000"}},
	{"Unix time on a success", 200, "Retry-After: 1773144040", "", Verdict{Kind: OK}},
	{"limit of 0", 200, "X-RateLimit-Limit: 0|X-RateLimit-Remaining: 0|X-RateLimit-Reset: 90000", "", Verdict{Kind: OK}},
	{"policy of 0", 200, "RateLimit: m;r=0;t=90000|RateLimit-Policy: m;q=0", "", Verdict{Kind: OK}},
	{"limit of -1", 200, "X-RateLimit-Limit: -1|X-RateLimit-Remaining: 0|X-RateLimit-Reset: 90000", "", Verdict{Kind: OK}},
	{"limit of 0 beside a spent one", 429, "X-RateLimit-Limit: 5, 0|X-RateLimit-Remaining: 0, 0|X-RateLimit-Reset: 1, 90000", "", whole(untilReset(Limited, sec, "X-RateLimit-Reset"))},
	{"named window", 200, "X-RateLimit-Remaining-Month: 0", "", Verdict{Kind: OK}},
	{"money", 200, "X-RateLimit-Remaining-Usd: 0|X-RateLimit-Reset-Usd: 900", "", Verdict{Kind: OK}},
	{"reset named in milliseconds", 429, "X-RateLimit-Remaining: 0|X-RateLimit-Reset-Ms: 2500", "", untilReset(Limited, 2500*ms, "X-RateLimit-Reset-Ms")},
	{"reset too long for its window", 429, "RateLimit-Remaining: 0;w=10|RateLimit-Reset: 2500", "", untilReset(Limited, 2500*ms, "RateLimit-Reset")},

	{"declined", 402, "Retry-After: 9", `{"error":{"type":"card_error"}}`, Verdict{Kind: Rejected, Reason: "card_error"}},
	{"declined elsewhere", 402, "", `{"errors":[{"code":"GENERIC_DECLINE"}]}`, Verdict{Kind: Rejected, Reason: "GENERIC_DECLINE"}},
	{"never fits", 413, "Retry-After: 9", `{"error":{"code":"rate_limit_exceeded","message":"TPM: Limit 600, Requested 900"}}`, Verdict{Kind: Rejected}},
	{"fits later", 429, "", `{"error":{"message":"TPM: Limit 600, Used 500, Requested 200"}}`, Verdict{Kind: Limited}},
	{"challenge", 403, "cf-mitigated: challenge|Retry-After: 9", "<html>", Verdict{Kind: Rejected, Reason: "challenge"}},
	{"challenge in a success", 202, "X-Amzn-Waf-Action: challenge", "", Verdict{Kind: Rejected, Reason: "challenge"}},
	{"bad key in a 400", 400, "", `{"error":{"details":[{"reason":"API_KEY_INVALID"}]}}`, Verdict{Kind: Rejected, BadCredential: true, Reason: "API_KEY_INVALID"}},
	{"a row's own token", 400, "", `{"error":"invalid_token"}`, Verdict{Kind: Rejected}},
	{"daily cap", 403, "", `{"error":{"errors":[{"reason":"dailyLimitExceeded"}]}}`, Verdict{Kind: Rejected, Exhausted: true, Reason: "dailyLimitExceeded"}},
	{"a limit as a setting", 400, "", `{"code":"invalid_rate_limit","message":"rate limit must be positive"}`, Verdict{Kind: Rejected}},

	{"timeout", 408, "", "", Verdict{Kind: Rejected, Alone: true}},
	{"too large", 413, "", "", Verdict{Kind: Rejected}},
	{"too large for now", 413, "Retry-After: 3", "", whole(told(3*sec, "Retry-After"))},
	{"should retry", 409, "Stripe-Should-Retry: true", "", Verdict{Kind: Rejected, Alone: true}},
	{"should not retry", 500, "x-should-retry: false", "", Verdict{Kind: ServerError, NoRetry: true}},

	{"refilling requests", 429, requests, "", untilReset(Limited, 120*ms, "x-ratelimit-reset-requests")},
	{"refused for an unknown weight", 429, tokens, "", whole(untilReset(Limited, time.Minute, "x-ratelimit-reset-tokens"))},
	{"refilling tokens", 200, tokens, `{"usage":{"total_tokens":300}}`, whole(Verdict{Kind: OK, Wait: 3 * sec, HasWait: true, Basis: "x-ratelimit-reset-tokens", FromQuota: true, Cost: 300})},
	{"points needed", 200, "", `{` + throttled + `,"extensions":{"cost":{"requestedQueryCost":300,"actualQueryCost":null,` + bucket + `}}}`,
		whole(Verdict{Kind: Limited, Reason: "THROTTLED", Wait: 4 * sec, HasWait: true, Basis: "extensions.cost.throttleStatus", FromQuota: true})},
	{"query cost", 200, "", `{"extensions":{"cost":{"requestedQueryCost":300,"actualQueryCost":46,` + bucket + `}}}`, Verdict{Kind: OK, Cost: 46}},
	{"input and output", 200, "", `{"usage":{"input_tokens":10,"output_tokens":5}}`, Verdict{Kind: OK, Cost: 15, InputCost: 10, OutputCost: 5}},
	{"cache reads", 200, "", `{"id":"m","usage":{"input_tokens":1,"cache_creation_input_tokens":2,"cache_read_input_tokens":900,"output_tokens":5}}`, Verdict{Kind: OK, Cost: 8, InputCost: 3, OutputCost: 5}},
	{"request charge", 200, "X-Ms-Request-Charge: 2.5", "", Verdict{Kind: OK, Cost: 2.5}},
	{"parallel lists", 200, "X-RateLimit-Remaining: 0, 900|X-RateLimit-Reset: 1, 86000", "", whole(untilReset(OK, sec, "X-RateLimit-Reset"))},

	{"partition", 200, github + "7", "", Verdict{Kind: OK, Partition: "core"}},
	{"partition spent", 403, github + "0", "", whole(Verdict{Kind: Limited, Partition: "core", Wait: 100 * sec, HasWait: true, Basis: "x-ratelimit-reset", FromQuota: true})},
	{"secondary limit", 403, github + "7", `{"message":"You hit a secondary rate limit"}`, Verdict{Kind: Limited, MinBackoff: time.Minute}},
	{"bucket spent", 429, discord + "0", "", whole(Verdict{Kind: Limited, Partition: "b1", PerResource: true, Wait: 3 * sec, HasWait: true, Basis: "Retry-After"})},
	{"global", 429, discord + "0", `{"global":true}`, whole(told(3*sec, "Retry-After"))},
	{"not the bucket's doing", 429, discord + "4", "", whole(told(3*sec, "Retry-After"))},

	{"proxy passed it on", 502, "Proxy-Status: a; received-status=502", "", Verdict{Kind: ServerError}},
	{"proxy did not send", 502, `Proxy-Status: "a,b"; error=dns_error|Proxy-Status: c`, "", Verdict{Kind: ServerError, Proxy: Proxy{Made: true, Unsent: true}}},
	{"proxy lost the reply", 504, "Proxy-Status: a; error=http_response_timeout, b; error=connection_refused", "", Verdict{Kind: ServerError, Proxy: Proxy{Made: true}}},
	{"sidecar defers", 429, "Proxy-Status: heed;error=http_request_error|X-Should-Retry: false", "", Verdict{Kind: Limited, Proxy: Proxy{true, true, true}}},
	{"sidecar relays a no", 429, "Proxy-Status: heed;rejected|X-Should-Retry: false", "", Verdict{Kind: Rejected, NoRetry: true, Proxy: Proxy{Heed: true}}},
}

func TestRead(t *testing.T) {
	for _, c := range verdictCases {
		got := Read(response(c.status, c.headers), []byte(c.body), now)
		if got.Quotas, got.Date, got.Row, got.Message = nil, (time.Time{}), "", ""; !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s:\n got %+v\nwant %+v", c.name, got, c.want)
		}
	}
}

func TestQuotas(t *testing.T) {
	for _, c := range []struct {
		headers, body string
		want          []Quota
	}{
		{github + "7|x-ratelimit-limit: 60", "", []Quota{{Limit: 60, Remaining: 7, Reset: 100 * sec, ResetAt: now.Add(100 * sec), Step: sec}}},
		{date + "X-RateLimit-Remaining: 1|X-RateLimit-Reset: 1773144002.1|X-RateLimit-Reset-After: 1.250", "", []Quota{{Remaining: 1, Reset: 1250 * ms, Step: ms}}},
		{`RateLimit: b;r=5;t=3|RateLimit: "a;,";r=1|RateLimit-Policy: b;q=9;w=10;qu="content-bytes", "a;,";q=2;qu="requests"`, "",
			[]Quota{{Name: "a;,", Limit: 2, Remaining: 1}, {Name: "b", Limit: 9, Remaining: 5, Reset: 3 * sec, Step: sec, Window: 10 * sec, Weighted: true}}},
		{"RateLimit: limit=80, remaining=3, reset=33|RateLimit-Policy: 9;w=1, 80;w=60", "", []Quota{{Limit: 80, Remaining: 3, Reset: 33 * sec, Step: sec, Window: time.Minute}}},
		{"RateLimit-Limit: 50, 9;w=1, 50;w=60|RateLimit-Remaining: 4", "", []Quota{{Limit: 50, Remaining: 4, Window: time.Minute}}},
		{"X-RateLimit-Limit-Hour: 500|X-RateLimit-Remaining-Hour: 402", "", []Quota{{Name: "hour", Limit: 500, Remaining: 402, Window: time.Hour, Named: true}}},
		{"X-HubSpot-RateLimit-Max: 100|X-HubSpot-RateLimit-Remaining: 99|X-HubSpot-RateLimit-Interval-Milliseconds: 10000|X-HubSpot-RateLimit-Daily: 900|X-HubSpot-RateLimit-Daily-Remaining: 8", "",
			[]Quota{{Name: "hubspot", Limit: 100, Remaining: 99, Window: 10 * sec}, {Name: "hubspot-daily", Limit: 900, Remaining: 8, Window: 24 * time.Hour, Named: true}}},
		{tokens + "|x-ratelimit-remaining-requests: 3|x-ratelimit-reset-requests: 12ms", "", []Quota{
			{Name: "requests", Remaining: 3, Reset: 12 * ms, Step: ms, Refills: true},
			{Name: "tokens", Limit: 6000, Reset: time.Minute, Step: sec, Refills: true, Weighted: true}}},
		{"X-Shopify-Shop-Api-Call-Limit: 32/40", "", []Quota{{Name: "calls", Limit: 40, Remaining: 8, Reset: 16 * sec, Window: 20 * sec, Refills: true}}},
		{"", `{"extensions":{"cost":{` + bucket + `}}}`, []Quota{{Name: "cost", Limit: 1000, Remaining: 100, Reset: 18 * sec, Refills: true, Rate: 50, Weighted: true}}},
		{"x-ratelimit-remaining-tokens: -1|x-ratelimit-reset-tokens: 0|X-Sentry-Rate-Limits: 60:error", "", nil},
		{"X-RateLimit-Limit-Day: 9|X-RateLimit-Remaining-Day: 2|RateLimit-Limit: 9|RateLimit-Remaining: 2|RateLimit-Reset: 70", "",
			[]Quota{{Name: "day", Limit: 9, Remaining: 2, Reset: 70 * sec, Step: sec, Window: 24 * time.Hour, Named: true}}},
		{"X-App-Quota-Remaining: 3|X-App-Quota-Resets-After: 00:01:05|X-Storage-Quota-Remaining: 0", "", []Quota{{Name: "app", Remaining: 3, Reset: 65 * sec, Step: sec}}},
		{"Beta-RateLimit: a;r=0;t=5|X-RateLimit-Remaining-Usd: 0.5", "", nil},
		{github + "7|Age: 3", "", nil},
	} {
		v := Read(response(200, c.headers), []byte(c.body), now)
		if !reflect.DeepEqual(v.Quotas, c.want) {
			t.Errorf("%s%s:\n got %+v\nwant %+v", c.headers, c.body, v.Quotas, c.want)
		}
		if absolute := len(c.want) > 0 && !c.want[0].ResetAt.IsZero(); v.Date.Equal(now) != absolute {
			t.Errorf("%s: Date is %v", c.headers, v.Date)
		}
	}
}

func TestConflictUnderAnIdempotencyKey(t *testing.T) {
	for body, want := range map[string]bool{
		`{"error":{"code":"idempotency_key_in_use"}}`:                   true,
		`{"title":"A request is outstanding for this Idempotency-Key"}`: true,
		`request in progress`:                                            true,
		`{"error":"in use"}`:                                             true,
		`{"error":"that e-mail address is already in use"}`:              false,
		`{"error":"idempotency key is in use with a different payload"}`: false,
		`{"error":"version conflict"}`:                                   false,
	} {
		resp := response(409, "")
		if Read(resp, []byte(body), now).Alone {
			t.Errorf("%s: repeated with no key", body)
		}
		resp.Request = &http.Request{Header: http.Header{"Idempotency-Key": {"k"}}}
		if got := Read(resp, []byte(body), now).Alone; got != want {
			t.Errorf("%s: Alone = %v, want %v", body, got, want)
		}
	}
}

func TestHooks(t *testing.T) {
	means := func(kind Kind) Hook { return func(_ *http.Response, _ []byte, v *Verdict) { v.Kind = kind } }
	ownWait := func(_ *http.Response, _ []byte, v *Verdict) { v.Kind = Limited; v.SetWait(time.Minute, "mine") }
	for name, c := range map[string]struct {
		got, want Verdict
	}{
		"keeps the header's wait": {Read(response(400, "Retry-After: 9"), nil, now, nil, means(Limited)), whole(told(9*sec, "Retry-After"))},
		"keeps the body's wait":   {Read(response(200, ""), []byte(`{"retry_after":4}`), now, means(Limited)), whole(told(4*sec, "retry_after"))},
		"sees data":               {Read(response(200, ""), []byte(`{"data":[1]}`), now, means(Limited)), Verdict{Kind: Limited, HasData: true}},
		"sets a wait":             {Read(response(400, "Retry-After: 9"), nil, now, ownWait), whole(told(time.Minute, "mine"))},
		"others still wait":       {Read(response(429, "Retry-After: 9"), nil, now, means(Rejected)), holds(9*sec, Verdict{})},
		"drops the wait":          {Read(response(429, "Retry-After: 9"), nil, now, means(OK)), Verdict{Kind: OK}},
		"clears an envelope":      {Read(response(200, ""), []byte(`{"errcode":42001,"errmsg":"old"}`), now, means(OK)), Verdict{Kind: OK}},
		"finds the message":       {Read(response(200, ""), []byte(`{"n":1,"msg":"no"}`), now, means(Rejected)), Verdict{Kind: Rejected, Message: "no"}},
	} {
		if !reflect.DeepEqual(c.got, c.want) {
			t.Errorf("%s:\n got %+v\nwant %+v", name, c.got, c.want)
		}
	}
}

func TestAWaitIsExactToTheMillisecondAndNeverShort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		micros := rapid.Int64Range(1, 1e14).Draw(t, "microseconds")
		want := time.Duration((micros+999)/1000) * ms
		at := now.Add(time.Duration(micros) * time.Microsecond)
		for _, header := range []string{
			fmt.Sprintf("Retry-After: %d.%06d", micros/1e6, micros%1e6),
			fmt.Sprintf("Retry-After-Ms: %d.%03d", micros/1e3, micros%1e3),
			fmt.Sprintf("X-RateLimit-Reset: %d.%06d", at.Unix(), micros%1e6),
			fmt.Sprintf("X-RateLimit-Reset: %d.%03d", at.UnixMilli(), micros%1e3),
			"X-RateLimit-Reset: " + at.Format(time.RFC3339Nano),
			"X-RateLimit-Reset: " + at.Sub(now).String(),
		} {
			if got := Read(response(429, header), nil, now).Wait; got != want {
				t.Fatalf("%s: wait %v, want %v", header, got, want)
			}
		}
	})
}

const plainHeaders, plainBody = date + "Content-Type: application/json|Content-Length: 22", `{"id":7,"name":"seven"}`

func TestAPlainSuccessAllocatesNothing(t *testing.T) {
	resp, body := response(200, plainHeaders+"|X-Request-Id: 1"), []byte(plainBody)
	resp.Body = http.NoBody
	if n := testing.AllocsPerRun(100, func() { Peek(resp); Read(resp, body, now, nil) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkRead(b *testing.B) {
	for name, headers := range map[string]string{"plain": plainHeaders, "quota": github + "7|x-ratelimit-limit: 60"} {
		b.Run(name, func(b *testing.B) {
			resp, body := response(200, headers), []byte(plainBody)
			b.ReportAllocs()
			for b.Loop() {
				Read(resp, body, now)
			}
		})
	}
}

func BenchmarkReadLargeSuccess(b *testing.B) {
	const item = `{"id":7,"name":"seven","error":null,"tags":["a","b"]}`
	body := []byte(`{"ok":true,"results":[` + strings.Repeat(item+",", 1<<20/len(item)) + item + `]}`)
	for _, method := range []string{"GET", "POST"} {
		b.Run(method, func(b *testing.B) {
			resp := response(200, plainHeaders)
			resp.Request = &http.Request{Method: method}
			b.SetBytes(int64(len(body)))
			b.ReportAllocs()
			for b.Loop() {
				Read(resp, body, now)
			}
		})
	}
}

func FuzzRead(f *testing.F) {
	for _, c := range verdictCases {
		f.Add(c.status, c.headers, c.body)
	}
	for _, bodies := range envelopes {
		for _, body := range bodies {
			f.Add(200, "", body)
		}
	}
	f.Fuzz(func(t *testing.T, status int, headers, body string) {
		v := Read(response(status, headers), []byte(body), now)
		if v.Wait < 0 || v.Wait > LongestWait || v.Wait%ms != 0 || v.HasWait != (v.Basis != "") || !(v.Cost >= 0) {
			t.Errorf("impossible verdict: %+v", v)
		}
		for _, q := range v.Quotas {
			if q.Reset < 0 || q.Reset > LongestWait || q.Window < 0 || !(q.Limit >= 0) {
				t.Errorf("impossible quota: %+v", q)
			}
		}
	})
}

package job_test

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/job"
	"github.com/heed/heed/verdict"
)

func TestJudge(t *testing.T) {
	later := time.Now().Add(time.Hour)
	is := func(kind verdict.Kind) heed.Report { return heed.Report{Verdict: verdict.Verdict{Kind: kind}} }
	for name, c := range map[string]struct {
		method string
		status int
		err    error
		report heed.Report
		state  job.State
		reason job.Reason
	}{
		"success":                {"POST", 201, nil, is(verdict.OK), job.Done, ""},
		"a failure in a 200":     {"POST", 200, nil, is(verdict.Rejected), job.Failed, ""},
		"a limit in a 200":       {"GET", 200, nil, is(verdict.Limited), job.Pending, job.Deferred},
		"see other":              {"POST", 303, nil, is(verdict.OK), job.Done, ""},
		"a write redirected":     {"POST", 302, nil, is(verdict.OK), job.Uncertain, ""},
		"a 307 not followed":     {"POST", 307, nil, is(verdict.OK), job.Failed, ""},
		"not found":              {"GET", 404, nil, is(verdict.Rejected), job.Failed, ""},
		"unauthorised":           {"GET", 401, nil, is(verdict.Rejected), job.Pending, job.BadCredential},
		"a spent balance":        {"POST", 402, nil, heed.Report{Verdict: verdict.Verdict{Exhausted: true}}, job.Pending, job.Exhausted},
		"its own server errors":  {"GET", 500, nil, is(verdict.ServerError), job.Failed, ""},
		"an outage":              {"GET", 500, nil, heed.Report{RetryAt: later}, job.Pending, job.Deferred},
		"no reply in an outage":  {err: errors.New("refused"), report: heed.Report{RetryAt: later}, state: job.Pending, reason: job.Deferred},
		"deferred":               {err: &heed.DeferredError{Until: later}, state: job.Pending, reason: job.Deferred},
		"review":                 {err: &heed.ReviewError{}, state: job.Pending, reason: job.Review},
		"stopped":                {err: heed.ErrStopped, state: job.Pending, reason: job.Stopped},
		"the proxy's credential": {err: &heed.ProxyError{StatusCode: 407}, state: job.Pending, reason: job.BadCredential},
		"a tunnel forbidden":     {err: &heed.ProxyError{StatusCode: 403}, state: job.Pending, reason: job.Rejected},
		"a proxy's own 403":      {"GET", 403, nil, heed.Report{Source: heed.SourceProxy}, job.Pending, job.Rejected},
		"a 403 from either":      {"GET", 403, nil, heed.Report{Source: heed.SourceUnknown}, job.Pending, job.Rejected},
		"a bad token in a 200":   {"GET", 200, nil, heed.Report{Verdict: verdict.Verdict{BadCredential: true}}, job.Pending, job.BadCredential},
		"nothing to delete":      {"DELETE", 404, nil, is(verdict.Rejected), job.Failed, ""},
		"deleted before":         {"DELETE", 410, nil, heed.Report{Repeated: true}, job.Done, ""},
		"nowhere to put":         {"PUT", 404, nil, heed.Report{Repeated: true}, job.Failed, ""},
		"too costly":             {err: &heed.CostError{}, state: job.Failed},
		"stopped in doubt":       {err: &heed.UncertainError{Err: heed.ErrStopped}, state: job.Uncertain},
	} {
		var resp *http.Response
		if c.err == nil {
			resp = &http.Response{StatusCode: c.status, Request: &http.Request{Method: c.method}}
		} else {
			c.err = &url.Error{Op: "Post", URL: "http://api/?token=hunter2", Err: c.err}
		}
		o := job.Judge(resp, c.err, c.report)
		if o.State != c.state || o.Reason != c.reason || (o.Err == nil) != (o.State == job.Done) {
			t.Errorf("%s: got %+v", name, o)
		}
		if o.Err != nil && strings.Contains(o.Err.Error(), "hunter2") {
			t.Errorf("%s: %v", name, o.Err)
		}
	}
}

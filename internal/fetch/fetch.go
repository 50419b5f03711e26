// Package fetch makes one request, described with curl's flags, through a heed
// transport. The waiting and the retrying are the transport's.
package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/redirect"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/internal/wire"
	"github.com/heed/heed/internal/written"
	"github.com/heed/heed/job"
)

// Options are curl's flags, with curl's meanings.
type Options struct {
	URL       string
	Method    string   // -X
	Headers   []string // -H
	Data      []Data   // -d and its kin, in the order given
	Get       bool     // -G
	Upload    string   // -T
	Head      bool     // -I
	User      string   // -u
	UserAgent string   // -A

	Follow       bool // -L
	MaxRedirects int  // --max-redirs; negative for no limit
	Fail         bool // -f
	FailWithBody bool // --fail-with-body

	Output     string // -o
	Include    bool   // -i
	DumpHeader string // -D
	WriteOut   string // -w

	Transport *heed.Transport
	// Authorize returns a request with the configured headers for its API.
	Authorize func(*http.Request) (*http.Request, error)
	// Repeatable says that the transport has been told that a repeat does no harm.
	Repeatable bool
}

// A Fetch is a request that is ready to send.
type Fetch struct {
	Options
	sources sources
	first   hop
	names   []string // of the headers, as typed
	cookies redirect.Cookies
	out     *output
	totals  totals
}

// Prepare checks the options, reads what they name and makes sure that the
// output can be written. It sends nothing. The caller closes the Fetch.
func Prepare(options Options, stdin io.Reader, stdout io.Writer) (*Fetch, error) {
	f := &Fetch{Options: options, sources: sources{stdin: stdin}}
	_, err := f.totals.format(f.WriteOut)
	if err == nil {
		f.first, err = f.firstHop()
	}
	if err == nil {
		f.out, err = openOutput(&f.Options, stdout)
	}
	if err != nil {
		f.sources.close()
		return nil, err
	}
	return f, nil
}

// Request returns the first request that Do would send.
func (f *Fetch) Request(ctx context.Context) (*http.Request, error) { return f.request(ctx, f.first) }

func (f *Fetch) request(ctx context.Context, h hop) (*http.Request, error) {
	req, err := h.request(ctx, f.Method)
	if err != nil || f.Authorize == nil {
		return req, err
	}
	return f.Authorize(req)
}

// Close releases the files. An error means that the output may be incomplete.
func (f *Fetch) Close() error {
	f.sources.close()
	return f.out.close()
}

// Do sends the request, follows redirects if asked to, and writes the output.
// Unless the outcome is [job.Done], its Err says why, and who answered.
func (f *Fetch) Do(ctx context.Context) job.Outcome {
	start := time.Now()
	outcome := f.chain(written.WithNames(ctx, f.names...))
	f.totals.took = time.Since(start)
	text, _ := f.totals.format(f.WriteOut) // checked by Prepare
	if err := f.out.print(text); err != nil && outcome.State == job.Done {
		return job.Outcome{State: job.Failed, Err: err}
	}
	return outcome
}

func (f *Fetch) chain(ctx context.Context) job.Outcome {
	wrote := false // an earlier hop was a write that the server may have acted on
	for h := f.first; ; f.totals.redirects++ {
		r := f.send(ctx, h)
		outcome, next := f.receive(r)
		if next == nil {
			if wrote && (outcome.State == job.Pending || outcome.State == job.Failed) {
				// Running the command again would repeat the write.
				outcome.State = job.Uncertain
				outcome.Err = fmt.Errorf("the write was answered with a redirect, so it may have been applied. After that: %w", outcome.Err)
			}
			return outcome
		}
		f.cookies.Keep(h.url, r.resp)
		wrote = wrote || !f.Repeatable && !wire.Idempotent(cmp.Or(f.Method, h.method)) && !r.report.Effect.Unapplied()
		h = h.follow(r.resp.StatusCode, next)
	}
}

// A result is what came of one hop.
type result struct {
	hop    hop
	resp   *http.Response
	err    error
	report heed.Report
	echoes secret.Scrubber
	status int // of the last attempt, even if it was a proxy's reply to CONNECT; zero for no reply
}

func (f *Fetch) send(ctx context.Context, h hop) *result {
	r := &result{hop: h}
	call := heed.CallFrom(ctx)
	call.Report, call.Patient = &r.report, f.Fail || f.FailWithBody // the error may be in a body that comes late
	call.OnEvent = func(e heed.Event) {
		if e.Kind == heed.EventResponse {
			r.status = e.Status
		}
	}
	var req *http.Request
	if req, r.err = f.request(heed.WithCall(ctx, call), h); r.err == nil {
		r.echoes.AddRequest(req)
		r.resp, r.err = f.Transport.RoundTrip(f.cookies.Add(req, f.Transport.Scope)) //nolint:bodyclose // receive closes it
	}
	if r.resp != nil {
		r.status = r.resp.StatusCode // a cache makes no attempt
	}
	return r
}

// receive writes what is wanted of a hop's reply. It returns the outcome, or
// else the URL to go on to.
func (f *Fetch) receive(r *result) (job.Outcome, *url.URL) {
	outcome := r.judge(f.Fail || f.FailWithBody)
	resp := r.lastReply()
	f.totals.note(r.hop.url, resp)
	if resp == nil {
		return outcome, nil
	}
	defer resp.Body.Close()

	err := f.out.writeHeader(resp)
	if err == nil && f.Follow && outcome.State == job.Done {
		var next *url.URL
		if next, err = f.redirect(r); next != nil {
			return outcome, next
		}
	}
	if err == nil && f.wantsBody(r, outcome) {
		f.totals.size, err = f.out.writeBody(resp.Body)
	}
	if err != nil && outcome.State == job.Done {
		outcome.State, outcome.Err = job.Failed, fmt.Errorf("%s, but %w", r.answered(), err)
	}
	return outcome, nil
}

// wantsBody leaves out a limit's refusal as well as what -f does: the command
// will be run again, and the refusal would spoil the output. Results that
// came beside errors are always written, since there may be no other record of them.
func (f *Fetch) wantsBody(r *result, outcome job.Outcome) bool {
	return f.FailWithBody || outcome.State == job.Done || r.report.Verdict.HasData && !r.heldByLimit(outcome) || !f.Fail && !r.heldByLimit(outcome)
}

// redirect returns where the reply leads, or nil if it is final.
func (f *Fetch) redirect(r *result) (*url.URL, error) {
	location := r.resp.Header.Get("Location")
	if r.resp.StatusCode/100 != 3 || r.resp.StatusCode == http.StatusNotModified || location == "" {
		return nil, nil
	}
	to, err := written.Resolve(r.hop.url, location)
	switch {
	case err != nil || !written.IsHTTP(to):
		return nil, errors.New("its Location is not an http or https URL")
	case f.totals.redirects == f.MaxRedirects:
		return nil, fmt.Errorf("%d redirects have been followed already (--max-redirs)", f.MaxRedirects)
	}
	return to, nil
}

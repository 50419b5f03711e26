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
	"net/http/cookiejar"
	"net/url"
	"strings"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/redirect"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/internal/wire"
	"github.com/heed/heed/job"
)

// Options are curl's flags, with curl's meanings.
type Options struct {
	URL        string
	Method     string   // -X
	Headers    []string // -H
	Data       []Data   // -d and its kin, in the order given
	Get        bool     // -G
	Upload     string   // -T
	Head       bool     // -I
	User       string   // -u
	UserAgent  string   // -A
	Cookies    []string // -b
	Compressed bool     // --compressed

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
	stdin                io.Reader
	stdout, header, body io.Writer
	closers              []io.Closer

	chain redirect.Chain
	jar   *cookiejar.Jar // from the files of -b
	names []string       // of the headers, as typed
	last  http.Response  // the latest reply
	size  counter        // of its body, as it came
}

// travelHeaders follow a redirect to another origin. curl drops just Authorization and Cookie.
var travelHeaders = []string{"Accept", "Accept-Encoding", "Accept-Language", "Content-Encoding", "Content-Type", "Range", "User-Agent"}

// Prepare checks the options, reads what they name and makes sure that the
// output can be written. It sends nothing. The caller closes the Fetch.
func Prepare(options Options, stdin io.Reader, stdout io.Writer) (f *Fetch, err error) {
	f = &Fetch{Options: options, stdin: stdin, stdout: stdout, chain: redirect.Chain{Limit: options.MaxRedirects, Travel: travelHeaders}}
	if f.chain.Request, err = f.firstHop(); err == nil {
		err = f.readWriteOut()
	}
	if err == nil {
		err = f.openOutput()
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Close releases the files. An error means that the output may be incomplete.
func (f *Fetch) Close() (err error) {
	for _, c := range f.closers {
		err = errors.Join(err, c.Close())
	}
	return err
}

// Do sends the request, follows redirects if asked to, and writes the output.
// Unless the outcome is [job.Done], its Err says why, and who answered.
func (f *Fetch) Do(ctx context.Context) job.Outcome {
	start := time.Now()
	outcome := f.follow(ctx)
	text, _ := f.writeOut(time.Since(start)) // checked by Prepare
	if _, err := io.Copy(f.stdout, strings.NewReader(text)); err != nil && outcome.State == job.Done {
		return job.Outcome{State: job.Failed, Err: err}
	}
	return outcome
}

func (f *Fetch) follow(ctx context.Context) job.Outcome {
	wrote := false // an earlier hop was a write that the server may have acted on
	for {
		r := f.send(ctx)
		outcome, next := f.receive(r)
		if next == nil {
			if wrote && (outcome.State == job.Pending || outcome.State == job.Failed) {
				// Running the command again would repeat the write.
				outcome.State = job.Uncertain
				outcome.Err = fmt.Errorf("the write was answered with a redirect, so it may have been applied. After that: %w", outcome.Err)
			}
			return outcome
		}
		f.chain.Follow(r.resp, next)
		hop := f.chain.Request
		wrote = wrote || !f.Repeatable && !wire.Idempotent(cmp.Or(f.Method, hop.Method)) && !r.report.Effect.Unapplied()
		if asked := wire.RedirectOf(hop.Method, r.status); asked == wire.Unclear && hop.Method == http.MethodPost || asked == wire.Look && !f.Head {
			hop.Method, hop.GetBody, hop.ContentLength = http.MethodGet, nil, 0
		}
	}
}

// A result is what came of one hop.
type result struct {
	origin string
	resp   *http.Response
	err    error
	report heed.Report
	status int // of the last attempt, even if it was a proxy's reply to CONNECT; zero for no reply
}

func (f *Fetch) send(ctx context.Context) *result {
	r := &result{origin: secret.Origin(f.chain.Request.URL)}
	call := heed.CallFrom(ctx)
	call.Report, call.Patient = &r.report, f.Fail || f.FailWithBody // the error may be in a body that comes late
	call.OnEvent = func(e heed.Event) {
		if e.Kind == heed.EventResponse {
			r.status = e.Status
		}
	}
	var req *http.Request
	if req, r.err = f.Request(heed.WithCall(ctx, call)); r.err == nil {
		r.resp, r.err = f.Transport.RoundTrip(f.chain.WithCookies(req, f.Transport)) //nolint:bodyclose // receive closes it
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
	if resp == nil {
		return outcome, nil
	}
	defer resp.Body.Close()

	f.last = *resp
	_, err := io.WriteString(f.header, headerText(resp))
	redirects := resp.StatusCode/100 == 3 && resp.StatusCode != http.StatusNotModified && resp.Header.Get("Location") != ""
	switch {
	case err != nil:
		err = fmt.Errorf("its header could not be saved: %w", err)
	case f.Follow && redirects && outcome.State == job.Done:
		var next *url.URL
		if next, err = f.chain.Target(resp); err == nil {
			return outcome, next
		}
	case f.wantsBody(r, outcome):
		err = f.writeBody(resp)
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

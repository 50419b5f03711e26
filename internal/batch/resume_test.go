package batch

import (
	"cmp"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/testenv"
	"github.com/heed/heed/job"
)

// A runner runs one job, again and again, against a server that is a function.
type runner struct {
	job.Config
	t     *testing.T
	opts  Options
	serve func(req *http.Request, reply *http.Response)
	sent  []string // in the latest run: each request's path, query and body
}

func newRunner(t *testing.T) *runner {
	dir := t.TempDir()
	return &runner{t: t, Config: job.Config{Results: filepath.Join(dir, "out.jsonl"), StateDir: dir, Workers: 1}}
}

func (r *runner) RoundTrip(req *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(cmp.Or[io.ReadCloser](req.Body, http.NoBody))
	r.sent = append(r.sent, strings.TrimSpace(req.URL.RequestURI()+" "+string(body)))
	reply := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: http.NoBody, Request: req}
	if r.serve != nil {
		r.serve(req, reply)
	}
	return reply, err
}

func (r *runner) try(rows string) (job.Summary, error) {
	opts, cfg := r.opts, r.Config
	opts.Transport, opts.MaxBody, opts.Bodies = heed.NewTransport(r), 1<<30, r.Results+".bodies"
	defer opts.Transport.Close()
	opts.Authorize = func(req *http.Request) (*http.Request, error) { return req, nil }
	opts.Timeout = func(*url.URL) time.Duration { return 0 }
	b := New(opts)
	cfg.Items, cfg.Handle, r.sent = b.Items(open(r.t, "in.jsonl", rows)), b.Handle, nil
	return job.Run(r.t.Context(), cfg)
}

// run runs the job, and expects it to send these requests.
func (r *runner) run(rows string, want ...string) job.Summary {
	r.t.Helper()
	summary, err := r.try(rows)
	if err != nil || !slices.Equal(slices.Sorted(slices.Values(r.sent)), slices.Sorted(slices.Values(want))) {
		r.t.Fatalf("sent %q with error %v, want %q", r.sent, err, want)
	}
	return summary
}

// formatOne copies a job that the first release left after eight requests, and returns its input.
func formatOne(t *testing.T) (*runner, string) {
	r := newRunner(t)
	testenv.Must(t, os.CopyFS(r.StateDir, os.DirFS("testdata/format1")))
	rows, err := os.ReadFile("testdata/format1/in.jsonl")
	testenv.Must(t, err)
	return r, string(rows)
}

func TestLedgerOfFormatOneResumes(t *testing.T) {
	r, rows := formatOne(t)
	first := r.run(rows, `/notify?device_token=d3 {"n":3}`, `/last?token=first0123456789 {"n":6}`, "/list?page=2&token=first0123456789")
	for _, s := range []job.Summary{first, r.run(rows)} {
		if s.Done != 9 || s.Failed != 1 || s.Uncertain != 1 || s.Absent != 0 {
			t.Errorf("the summary is %+v", s)
		}
	}
}

package batch

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/paging"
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

// refuse expects the job not to start, for a reason that mentions the phrase.
func (r *runner) refuse(rows, phrase string) {
	r.t.Helper()
	_, err := r.try(rows)
	if _, ok := errors.AsType[*job.InputError](err); !ok || len(r.sent) > 0 || !strings.Contains(err.Error(), phrase) {
		r.t.Fatalf("sent %q with error %v, want a refusal that mentions %q", r.sent, err, phrase)
	}
}

func TestUpgradedLedgerTellsRowsApart(t *testing.T) {
	r, rows := formatOne(t)
	if _, err := r.try(rows); err != nil {
		t.Fatal(err)
	}
	rows = `{"url":"http://127.0.0.1:18431/notify?device_token=d0","json":{"n":3}}` + "\n" + rows
	r.run(rows, `/notify?device_token=d0 {"n":3}`)
	rows = strings.ReplaceAll(rows, "first0123456789", "second0123456789")
	r.refuse(rows, "--same-rows")
	r.SameRows = true
	if s := r.run(rows); s.Done != 10 || s.Failed != 1 || s.Uncertain != 1 || s.Absent != 0 {
		t.Errorf("the summary is %+v", s)
	}
}

func TestTokenReplacedDuringAnUpgrade(t *testing.T) {
	r, rows := formatOne(t)
	r.refuse(strings.ReplaceAll(rows, `"token":"first`, `"token":"second`), "run once with the old one")
	r.run(strings.ReplaceAll(rows, "token=first", "token=second"),
		`/notify?device_token=d3 {"n":3}`, `/last?token=second0123456789 {"n":6}`, "/list?page=2&token=second0123456789")
}

func TestKnownWritesOfFormatOneStillCount(t *testing.T) {
	r, rows := formatOne(t)
	r.Results += ".other"
	r.refuse(rows, `"plain" (and 5 more) was already given`)
}

func TestRowAddedAboveOthersIsSent(t *testing.T) {
	for _, pattern := range []string{
		`{"method":"POST","url":"http://a.test/?device_token=%s"}`, `{"method":"POST","url":"http://a.test/?license_key=%s"}`,
		`{"method":"DELETE","url":"http://a.test/?session_id=%s"}`, `{"url":"http://a.test/?sign=%s"}`,
		`{"url":"http://a.test/","headers":{"X-Device-Token":"%s"},"json":1}`,
	} {
		r, got := newRunner(t), ""
		r.serve = func(req *http.Request, _ *http.Response) { got = req.URL.RawQuery + req.Header.Get("X-Device-Token") }
		rows := fmt.Sprintf(pattern+"\n"+pattern, "d1", "d2")
		_, first := r.try(rows)
		if _, err := r.try(fmt.Sprintf(pattern+"\n", "d0") + rows); first != nil || err != nil || len(r.sent) != 1 || !strings.HasSuffix(got, "d0") {
			t.Errorf("%s: sent %q, with errors %v and %v", pattern, r.sent, first, err)
		}
	}
}

// messages makes rows from a pattern, with each of the names for NAME.
func messages(pattern, token string, names ...string) (rows string) {
	for _, name := range names {
		rows += strings.NewReplacer("NAME", name, "TOKEN", token).Replace(pattern) + "\n"
	}
	return rows
}

const oldToken, newToken = "OLD1234567890abcdef", "NEW1234567890abcdef"

func TestReplacedTokenRepeatsNothing(t *testing.T) {
	for name, pattern := range map[string]string{
		"query":        `{"url":"http://a.test/?token=TOKEN","json":"NAME"}`,
		"path":         `{"url":"http://a.test/botTOKEN/send","json":"NAME"}`,
		"webhook":      `{"url":"http://a.test/hooks/TOKEN","json":"NAME"}`,
		"form":         `{"url":"http://a.test/","form":{"token":"TOKEN","text":"NAME"}}`,
		"JSON":         `{"url":"http://a.test/","json":{"auth":{"key":"TOKEN"},"text":"NAME"}}`,
		"text":         `{"url":"http://a.test/","body":"api_key=TOKEN&text=NAME"}`,
		"header":       `{"url":"http://a.test/","headers":{"X-Shop-Token":"TOKEN"},"json":"NAME"}`,
		"with ids":     `{"id":"NAME","url":"http://a.test/?token=TOKEN","json":"NAME"}`,
		"beside a key": `{"url":"http://a.test/?token=TOKEN&device_token=NAME","json":1}`,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRunner(t)
			if _, err := r.try(messages(pattern, oldToken, "m1", "m2")); err != nil {
				t.Fatal(err)
			}
			rows := messages(pattern, newToken, "m2", "m3", "m1")
			r.refuse(rows, "--same-rows")
			r.SameRows = true
			s, err := r.try(rows)
			if err != nil || len(r.sent) != 1 || !strings.Contains(r.sent[0], "m3") || s.Done != 3 || s.OtherCredential != 2 {
				t.Fatalf("sent %q with error %v; the summary is %+v", r.sent, err, s)
			}
			r.SameRows = false
			r.run(rows)
		})
	}
}

func TestRowsThatOnlyLookReplaced(t *testing.T) {
	const pattern = `{"url":"http://a.test/?device_token=NAME","json":1}`
	r := newRunner(t)
	r.run(messages(pattern, "", "a", "b"), "/?device_token=a 1", "/?device_token=b 1")
	rows := messages(pattern, "", "c", "d")
	r.refuse(rows, "--new-rows")
	r.SameRows = true
	r.refuse(rows, "cannot tell which")
	r.SameRows, r.NewRows, r.Limit = false, true, 1
	r.run(rows, "/?device_token=c 1")
	r.NewRows = false
	r.run(rows, "/?device_token=d 1")

	r = newRunner(t)
	for _, id := range []string{oldToken, newToken} {
		r.run(`{"method":"DELETE","url":"http://a.test/orders/`+id+`"}`, "/orders/"+id)
	}
}

func TestUnstartedRowIsNotTakenForOneThatWasRemoved(t *testing.T) {
	const pattern = `{"url":"http://a.test/?token=TOKEN&device_token=NAME","json":1}`
	for _, token := range []string{oldToken, newToken} {
		r := newRunner(t)
		r.Limit = 1
		r.run(messages(pattern, oldToken, "a", "b"), "/?token="+oldToken+"&device_token=a 1")
		r.SameRows = true
		r.refuse(messages(pattern, token, "b"), "--new-rows")
		r.SameRows, r.NewRows = false, true
		r.run(messages(pattern, token, "b"), "/?token="+token+"&device_token=b 1")
	}
}

func TestSinceNeverSkipsPagesThatWereLeft(t *testing.T) {
	r := newRunner(t)
	r.opts.Since, _ = paging.ParseSince("query.after={n}")
	r.Again = true
	r.serve = func(_ *http.Request, reply *http.Response) {
		reply.Body = io.NopCloser(strings.NewReader(`{"data":[{"n":9}],"next_cursor":"c"}`))
	}
	for range 2 {
		if s := r.run("http://a.test/l", "/l"); s.Failed != 1 {
			t.Errorf("the summary is %+v", s)
		}
	}
}

func TestPollEndsOnAnotherWord(t *testing.T) {
	for _, state := range []string{"completed", "JobFailed"} {
		r := newRunner(t)
		r.opts.Poll, _ = ParsePoll("/job", "body.status=succeeded")
		r.serve = func(req *http.Request, reply *http.Response) {
			reply.Body = io.NopCloser(strings.NewReader(fmt.Sprintf(`{"status":%q}`, map[string]string{"POST": "queued", "GET": state}[req.Method])))
		}
		if s := r.run(`{"url":"http://a.test/","json":1}`, "/ 1", "/job"); s.Failed != 1 {
			t.Errorf("%s: the summary is %+v", state, s)
		}
	}
}

func TestReplacedTokenUnderAnotherResultsFile(t *testing.T) {
	const pattern = `{"url":"http://a.test/?token=TOKEN","json":"NAME"}`
	for status, refused := range map[int]bool{http.StatusUnauthorized: true, http.StatusOK: false} {
		r := newRunner(t)
		r.serve = func(_ *http.Request, reply *http.Response) {
			if len(r.sent) > 1 {
				reply.StatusCode = status
			}
		}
		_, first := r.try(messages(pattern, oldToken, "m1", "m2"))
		r.Results += ".other"
		if _, err := r.try(messages(pattern, newToken, "m1", "m2")); first != nil || (err != nil) != refused {
			t.Errorf("after %d: got %v, then %v", status, first, err)
		}
	}
}

func TestSummaryCountsRowsUnderAnotherCredential(t *testing.T) {
	r, rows := newRunner(t), messages(`{"url":"http://a.test/NAME","json":1}`, "", "a", "b", "c")
	r.Limit = 1
	for i, token := range []string{"trial", "trial", "live"} {
		r.opts.Header = http.Header{"Authorization": {"Bearer " + token}}
		if s, err := r.try(rows); err != nil || s.Done != i+1 || s.OtherCredential != []int{0, 0, 2}[i] {
			t.Errorf("run %d: got %+v, %v", i, s, err)
		}
	}
}

package job_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/job"
	"github.com/heed/heed/store"
)

// A fixture is a job over the real transport. Its rows read "ID METHOD URL",
// with "-" for no id, and its server is a function.
type fixture struct {
	job.Config
	t         *testing.T
	transport *heed.Transport
	rows      []string
	token     string
	serve     func(req *http.Request, nth int) (*http.Response, error)

	mu   sync.Mutex
	sent []string // hosts and paths
	seen map[string]int
}

// onFakeClock runs a test in which waiting takes no time.
func onFakeClock(t *testing.T, test func(t *testing.T, f *fixture), opts ...heed.Option) {
	t.Helper()
	t.Parallel()
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) { test(t, newFixture(t, dir, opts...)) })
}

func newFixture(t *testing.T, dir string, opts ...heed.Option) *fixture {
	f := &fixture{t: t, seen: map[string]int{}}
	f.transport = heed.NewTransport(f, append([]heed.Option{heed.WithStore(store.NewMemory())}, opts...)...)
	t.Cleanup(func() { _ = f.transport.Close() })
	f.Config = job.Config{Results: filepath.Join(dir, "out.jsonl"), Items: f.items, Handle: f.handle, MaxWait: time.Hour}
	return f
}

func (f *fixture) RoundTrip(req *http.Request) (*http.Response, error) {
	name := req.URL.Host + req.URL.Path
	f.mu.Lock()
	f.sent = append(f.sent, name)
	f.seen[name]++
	nth := f.seen[name]
	f.mu.Unlock()
	resp, err := reply(200)
	if f.serve != nil {
		resp, err = f.serve(req, nth)
	}
	if resp != nil {
		resp.Request = req
	}
	return resp, err
}

func reply(status int, header ...string) (*http.Response, error) {
	resp := &http.Response{StatusCode: status, Header: http.Header{}, Body: http.NoBody}
	for pair := range slices.Chunk(header, 2) {
		resp.Header.Set(pair[0], pair[1])
	}
	return resp, nil
}

// lose is a server that takes a request and drops the connection.
func lose() (*http.Response, error) { return nil, io.ErrUnexpectedEOF }

func (f *fixture) request(ctx context.Context, data []byte) *http.Request {
	words := strings.Fields(string(data[:min(len(data), 200)]))
	req, _ := http.NewRequestWithContext(ctx, words[0], "http://"+words[1], nil)
	if f.token != "" {
		req.Header.Set("Authorization", "Bearer "+f.token)
	}
	return req
}

func (f *fixture) items(yield func(job.Item, error) bool) {
	for _, row := range f.rows {
		id, data, _ := strings.Cut(row, " ")
		req := f.request(context.Background(), []byte(data))
		item := job.Item{ID: strings.TrimPrefix(id, "-"), Data: []byte(data), Scope: f.transport.Scope(req), Route: f.transport.Route(req), Write: req.Method != "GET"}
		if req.Method == "PUT" || req.Method == "PATCH" {
			item.Order = req.URL.Host
		}
		item.Last = strings.HasPrefix(id, "last")
		if !yield(item, nil) {
			return
		}
	}
}

func (f *fixture) handle(ctx context.Context, task *job.Task) job.Outcome {
	resp, err := f.transport.RoundTrip(f.request(ctx, task.Data))
	o := job.Judge(resp, err, task.Report)
	if err == nil {
		defer resp.Body.Close()
		if next := resp.Header.Get("Next"); next != "" {
			o.Next = &job.FollowUp{Data: []byte("GET " + next)}
		}
	}
	return o
}

// rows makes n rows from a pattern that has their number as its one argument.
func rows(n int, pattern string) (all []string) {
	for i := range n {
		all = append(all, fmt.Sprintf(pattern, i+1))
	}
	return all
}

// run runs the job, after forgetting what was sent before.
func (f *fixture) run() job.Summary {
	f.t.Helper()
	f.sent = nil
	summary, err := job.Run(f.t.Context(), f.Config)
	if err != nil {
		f.t.Fatal(err)
	}
	return summary
}

// refuse expects the job not to start, for a reason that mentions all the phrases.
func (f *fixture) refuse(phrases ...string) {
	f.t.Helper()
	f.sent = nil
	_, err := job.Run(f.t.Context(), f.Config)
	if _, ok := errors.AsType[*job.InputError](err); !ok || len(f.sent) > 0 {
		f.t.Fatalf("got %v after %d requests, want an InputError and none", err, len(f.sent))
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			f.t.Errorf("%q does not mention %q", err, phrase)
		}
	}
}

func (f *fixture) wantSent(want ...string) {
	f.t.Helper()
	if got := slices.Sorted(slices.Values(f.sent)); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		f.t.Errorf("sent %q, want %q", got, want)
	}
}

// wantResults takes the lines as "id:state id:state".
func (f *fixture) wantResults(want string) {
	f.t.Helper()
	var got []string
	for _, r := range readResults(f.t, f.Results) {
		got = append(got, r.ID+":"+string(r.State))
	}
	if strings.Join(got, " ") != want {
		f.t.Errorf("results are %q, want %q", got, want)
	}
}

type result struct {
	ID       string
	State    job.State
	Attempts int
}

func readResults(t *testing.T, path string) (all []result) {
	t.Helper()
	text, err := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		var r result
		err = cmp.Or(err, json.Unmarshal([]byte(line), &r))
		all = append(all, r)
	}
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %+v, want %+v", what, got, want)
	}
}

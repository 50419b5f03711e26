package anqicms

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/anqicms/anqitest"
	"github.com/heed/heed/internal/anqicms/source"
	"github.com/heed/heed/job"
	"github.com/heed/heed/store"
)

// A rig runs imports against the stand-in, in memory and on a fake clock.
type rig struct {
	*testing.T
	site *anqitest.Site
	// front, unless nil, stands before the site. If it writes nothing and
	// returns false, the reply is lost.
	front   func(w http.ResponseWriter, r *http.Request) (replied bool)
	tune    func(*Importer)
	options []heed.Option
	store   store.Store
	results string
	home    string
	// folder, unless empty, is the source, in place of rows.
	folder string
	stop   chan struct{}
	ending Ending // of the last run
	told   string

	mu    sync.Mutex
	posts int
}

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, site: anqitest.New(), store: store.NewMemory(), home: t.TempDir()}
		r.loseLedger()
		test(r)
	})
}

func (r *rig) loseLedger() { r.results = filepath.Join(r.TempDir(), "results.jsonl") }

func (r *rig) RoundTrip(req *http.Request) (*http.Response, error) {
	var body []byte
	if req.Body != nil {
		body, _ = io.ReadAll(req.Body)
		req.Body.Close()
	}
	if isWrite(req) {
		r.mu.Lock()
		r.posts++
		r.mu.Unlock()
	}
	time.Sleep(time.Millisecond)
	arrived := httptest.NewRequest(req.Method, req.URL.String(), bytes.NewReader(body)) // from a public address
	arrived.Header = req.Header
	w := httptest.NewRecorder()
	if r.front == nil {
		r.site.ServeHTTP(w, arrived)
	} else if !r.front(w, arrived) {
		return nil, io.ErrUnexpectedEOF
	}
	resp := w.Result()
	resp.Request, resp.ContentLength = req, int64(w.Body.Len())
	return resp, nil
}

func isWrite(req *http.Request) bool {
	return req.Method == http.MethodPost && req.URL.Path == archiveRoute
}

// onWrites lets fault handle the first n writes, and the site everything else.
func (r *rig) onWrites(n int, fault func(http.ResponseWriter, *http.Request) bool) {
	var mu sync.Mutex
	r.front = func(w http.ResponseWriter, req *http.Request) bool {
		mu.Lock()
		faulty := isWrite(req) && n > 0
		if faulty {
			n--
		}
		mu.Unlock()
		if faulty {
			return fault(w, req)
		}
		r.site.ServeHTTP(w, req)
		return true
	}
}

func (r *rig) loseReply(_ http.ResponseWriter, req *http.Request) bool {
	r.site.ServeHTTP(httptest.NewRecorder(), req)
	return false
}

func answerWith(status int, body string) func(http.ResponseWriter, *http.Request) bool {
	return func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(status)
		io.WriteString(w, body)
		return true
	}
}

// A row is a document's fields. It has content and a category unless it gives its own.
type row map[string]any

func (r *rig) try(rows ...row) (job.Summary, error) { return r.tryAs(r.results, rows...) }

func (r *rig) tryAs(results string, rows ...row) (job.Summary, error) {
	var text bytes.Buffer
	for _, fields := range rows {
		if err := json.NewEncoder(&text).Encode(fields); err != nil {
			r.Fatal(err)
		}
	}
	transport := heed.NewTransport(r, slices.Concat([]heed.Option{
		heed.WithStore(r.store), heed.WithScope(heed.Scope{Host: true}), heed.WithHook(Hook), heed.WithMaxWait(2 * time.Hour),
	}, r.options)...)
	defer transport.Close()
	im := &Importer{Site: Site{URL: &url.URL{Scheme: "http", Host: "site.test"}, Token: anqitest.Token, Transport: transport}, Settle: DefaultSettle, MaxWait: 2 * time.Hour}
	im.Shared = Shared{StateDir: r.home, Store: r.store}
	im.Tell = func(format string, args ...any) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.told += fmt.Sprintf(format+"\n", args...)
	}
	if r.tune != nil {
		r.tune(im)
	}
	defer im.Close()
	if err := im.Open(results); err != nil {
		return job.Summary{}, err
	}
	docs := source.Read(cmp.Or(r.folder, "-"), &text, source.Options{Defaults: map[string]string{"content": "Body.", "category": "News"}})
	s, err := job.Run(r.Context(), job.Config{
		Results: results, Items: im.Items(docs, "http://site.test"), Handle: im.Handle, CheckUncertain: true, Workers: 1, InOrder: true,
		Again: im.Again, Stop: r.stop,
		OnStart: func(c job.Counts) error { return im.Prepare(r.Context(), c.Pending) },
	})
	if err == nil {
		ending := im.Finish(heed.WithCall(r.Context(), heed.Call{Stop: r.stop}), s)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.ending = ending
	}
	return s, err
}

// A line is one of the results.
type line struct {
	State, Error, Note string
	Document           summary
}

// run imports the rows, and expects these states in the results and so many documents on the site.
func (r *rig) run(states string, documents int, rows ...row) (lines []line) {
	r.Helper()
	if _, err := r.try(rows...); err != nil {
		r.Fatal(err)
	}
	results, err := os.ReadFile(r.results)
	if err != nil {
		r.Fatal(err)
	}
	var got []string
	for text := range bytes.Lines(results) {
		var l line
		if err := json.Unmarshal(text, &l); err != nil {
			r.Fatal(err)
		}
		lines, got = append(lines, l), append(got, l.State)
	}
	if n := len(r.site.Documents()); strings.Join(got, " ") != states || n != documents {
		r.Fatalf("%d documents on the site, want %d and %q; results:\n%.3000s", n, documents, states, results)
	}
	return lines
}

// seed puts a document on the site as another program would.
func (r *rig) seed(fields url.Values) {
	fields.Set("content", "Theirs.")
	fields.Set("category_id", "1")
	req := httptest.NewRequest(http.MethodPost, "/api/import/archive?token="+anqitest.Token, strings.NewReader(fields.Encode()))
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.site.ServeHTTP(httptest.NewRecorder(), req)
}

func (r *rig) contains(text, want string) {
	r.Helper()
	if !strings.Contains(text, want) {
		r.Errorf("got %q, want it to say %q", text, want)
	}
}

// save writes files into the rig's folder, by pairs of name and content.
func (r *rig) save(pairs ...string) {
	if r.folder == "" {
		r.folder = filepath.Join(r.TempDir(), "source")
	}
	for pair := range slices.Chunk(pairs, 2) {
		name := filepath.Join(r.folder, pair[0])
		if err := cmp.Or(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(pair[1]), 0o644)); err != nil {
			r.Fatal(err)
		}
	}
}

// edit changes the first document as an editor would, some time later.
func (r *rig) edit(change func(*anqitest.Document)) {
	time.Sleep(time.Hour)
	r.site.Edit(1, change)
}

func (r *rig) overwrite() { r.tune = func(im *Importer) { im.Overwrite = true } }

func (r *rig) equal(got, want any) {
	r.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.Errorf("got %v, want %v", got, want)
	}
}

func repeat(state string, n int) string { return strings.TrimSpace(strings.Repeat(state+" ", n)) }

func numbered(n int) (rows []row) {
	for i := range n {
		rows = append(rows, row{"title": fmt.Sprint("Document ", i)})
	}
	return rows
}

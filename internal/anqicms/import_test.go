package anqicms

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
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

	mu    sync.Mutex
	posts int
}

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, site: anqitest.New(), store: store.NewMemory()}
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
		r.mu.Lock()
		r.posts++
		r.mu.Unlock()
	}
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

// onWrites lets fault handle the first n writes, and the site everything else.
func (r *rig) onWrites(n int, fault func(http.ResponseWriter, *http.Request) bool) {
	var mu sync.Mutex
	r.front = func(w http.ResponseWriter, req *http.Request) bool {
		mu.Lock()
		faulty := req.Method == http.MethodPost && n > 0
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

func (r *rig) try(rows ...row) (job.Summary, error) {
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
	im := &Importer{Site: Site{URL: &url.URL{Scheme: "http", Host: "site.test"}, Token: anqitest.Token, Transport: transport}, Settle: DefaultSettle}
	if r.tune != nil {
		r.tune(im)
	}
	docs := source.Read("-", &text, source.Options{Defaults: map[string]string{"content": "Body.", "category": "News"}})
	return job.Run(r.Context(), job.Config{
		Results: r.results, Items: im.Items(docs, "http://site.test"), Handle: im.Handle, CheckUncertain: true, Workers: 4,
		OnStart: func(job.Counts) error { return im.Prepare(r.Context()) },
	})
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

func repeat(state string, n int) string { return strings.TrimSpace(strings.Repeat(state+" ", n)) }

func numbered(n int) (rows []row) {
	for i := range n {
		rows = append(rows, row{"title": fmt.Sprint("Document ", i)})
	}
	return rows
}

var (
	long  = strings.Repeat("标题", 100)
	words = strings.Repeat("word ", 50)
	// awkward are the documents that the site's own duplicate check lets through, and a plain one.
	awkward = []row{
		{"title": " \u3000Plain\t"},
		{"title": long + "1"}, {"title": long + "2"}, {"title": long + "3", "draft": true},
		{"title": words + "1", "publish_time": "2099-01-01"}, {"title": words + "2", "origin_url": "https://a.example/2", "draft": true},
		{"title": words + "3", "origin_url": "https://a.example/" + long + "3"}, {"title": words + "4", "origin_url": "https://a.example/" + long + "4"},
		{"title": "By id", "id": 5000}, {"title": long + "4", "id": 5001, "draft": true},
	}
)

func TestExactlyOnceWithoutTheLedger(t *testing.T) {
	withRig(t, func(r *rig) {
		n := len(awkward)
		first := r.run(repeat("done", n), n, awkward...)
		r.site.Edit(first[0].Document.ID, func(d *anqitest.Document) { d.SetTitle("Renamed by an editor") })
		r.site.Edit(first[1].Document.ID, func(d *anqitest.Document) { d.Status = anqitest.Binned })
		r.loseLedger()
		for i, l := range r.run(repeat("exists", n), n, awkward...) {
			if l.Document.ID != first[i].Document.ID || l.Document.Title == "" {
				r.Errorf("row %d was imported as %+v, and found as %+v", i+1, first[i].Document, l.Document)
			}
		}
	})
}

func TestAHitSettlesALostReplyAtOnce(t *testing.T) {
	for _, fields := range awkward {
		withRig(t, func(r *rig) {
			r.onWrites(1, r.loseReply)
			start := time.Now()
			r.run("done", 1, fields)
			if took := time.Since(start); took >= DefaultSettle || r.posts != 1 {
				r.Errorf("%.40v: %d writes in %v", fields, r.posts, took)
			}
		})
	}
}

func TestAnEarlyMissProvesNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		r.site.BeforeWrite = func(form url.Values) {
			if form.Get("title") == "Slow" {
				time.Sleep(DefaultSettle - time.Second)
			}
		}
		r.onWrites(1, func(w http.ResponseWriter, req *http.Request) bool {
			go r.loseReply(w, req)
			return false
		})
		r.run("done exists", 1, row{"title": "Slow"}, row{"title": "slow"})
		if r.posts != 1 {
			r.Errorf("%d writes", r.posts)
		}
	})
}

func TestAWriteThatNeverLandedIsSentAgainWhileOthersGoOn(t *testing.T) {
	for name, fault := range map[string]func(http.ResponseWriter, *http.Request) bool{
		"no reply":  func(http.ResponseWriter, *http.Request) bool { return false },
		"empty 200": answerWith(200, ""), "HTML 200": answerWith(200, "<html>closed</html>"), "text 200": answerWith(200, "ok"),
		"502": answerWith(502, "Bad Gateway"), "302": answerWith(302, ""),
	} {
		withRig(t, func(r *rig) {
			r.onWrites(1, fault)
			start, late := time.Now(), 0
			r.site.BeforeWrite = func(url.Values) {
				if time.Since(start) >= DefaultSettle {
					late++
				}
			}
			if r.run(repeat("done", 10), 10, numbered(10)...); late != 1 {
				r.Errorf("%s: %d documents were written after the wait, want just the lost one", name, late)
			}
		})
	}
}

func TestADocumentThatCrashesTheSiteFailsAlone(t *testing.T) {
	withRig(t, func(r *rig) {
		r.front = func(w http.ResponseWriter, req *http.Request) bool {
			if req.PostFormValue("title") == "Document 1" {
				return answerWith(500, "<html>panic</html>")(w, req)
			}
			r.site.ServeHTTP(w, req)
			return true
		}
		r.contains(r.run("done failed done", 2, numbered(3)...)[1].Error, "not on the site")
	})
}

func TestAFailedCheckIsNeverAMiss(t *testing.T) {
	for _, body := range []string{`{"code":-1,"msg":"Token错误"}`, `{"code":-1,"msg":"Error 1040: Too many connections"}`, `{"code":0}`, "", "<html>"} {
		withRig(t, func(r *rig) {
			r.front = func(w http.ResponseWriter, req *http.Request) bool {
				switch {
				case req.Method == http.MethodPost:
					return r.loseReply(w, req)
				case strings.HasSuffix(req.URL.Path, "archive"):
					return answerWith(200, body)(w, req)
				}
				r.site.ServeHTTP(w, req)
				return true
			}
			r.run("uncertain", 1, row{"title": "A"})
			if _, err := r.try(row{"title": "A"}, row{"title": long}); err != nil || r.posts != 1 {
				r.Errorf("%q: %d writes, %v", body, r.posts, err)
			}
			r.front = nil
			r.run("done", 1, row{"title": "A"})
		})
	}
}

func TestOneTitleIsNeverInFlightTwice(t *testing.T) {
	withRig(t, func(r *rig) {
		r.site.BeforeWrite = func(url.Values) { time.Sleep(time.Second) }
		rows := append(numbered(20), row{"title": "Café 🚀"}, row{"title": "Café 🚀", "content": "Other."}, row{"title": "CAFE 🎉"}, row{"title": long}, row{"title": long})
		lines := r.run(repeat("done", 21)+" exists exists done exists", 22, rows...)
		r.contains(lines[22].Document.Title, "Café 🚀")
	})
}

func TestSomeoneElsesDocumentIsLeftAlone(t *testing.T) {
	withRig(t, func(r *rig) {
		for _, title := range []string{"Hello", words + "theirs", "Holder"} {
			r.seed(url.Values{"title": {title}})
		}
		r.seed(url.Values{"title": {"Their draft"}, "draft": {"1"}, "origin_url": {"https://a.example/1"}})
		r.onWrites(1, r.loseReply)
		lines := r.run("exists exists failed exists exists", 4, row{"title": "hello"}, row{"title": words + "theirs"},
			row{"title": "Mine", "id": 3}, row{"title": "Holder", "id": 900}, row{"title": "Mine too", "origin_url": "https://a.example/1"})
		if want := (summary{1, "Hello", published, "http://www.example.com/news/1.html"}); lines[0].Document != want {
			r.Errorf("found %+v, want %+v", lines[0].Document, want)
		}
		r.contains(lines[2].Error, `id 3 belongs to another document, "Holder"`)
		for _, d := range r.site.Documents() {
			r.contains(d.Content, "Theirs.")
		}
	})
}

func TestOverwrite(t *testing.T) {
	withRig(t, func(r *rig) {
		r.seed(url.Values{"title": {"Hello"}, "origin_url": {"theirs"}})
		r.seed(url.Values{"title": {"Launch 🚀"}})
		r.run("done", 3, row{"title": long})
		r.loseLedger()
		r.tune = func(im *Importer) { im.Overwrite = true }
		r.onWrites(1, r.loseReply)
		r.run("done exists exists done done", 4, row{"title": "Hello", "content": "New."}, row{"title": "Hello"},
			row{"title": "Launch 🎉"}, row{"title": long, "content": "New."}, row{"title": "Fresh"})
		docs := r.site.Documents()
		r.contains(fmt.Sprint(docs[0].Content, docs[0].Origin, docs[1].Content, docs[2].Content), "<p>New.</p>theirsTheirs.<p>New.</p>")
	})
}

func TestABackslashNeverReachesTheSite(t *testing.T) {
	withRig(t, func(r *rig) {
		r.front = func(w http.ResponseWriter, req *http.Request) bool {
			if _ = req.ParseForm(); strings.Contains(req.Form.Encode(), "%5C") {
				r.Errorf("sent %v", req.Form)
			}
			r.site.ServeHTTP(w, req)
			return true
		}
		lines := r.run("failed failed done", 1, row{"title": `C:\new`}, row{"title": "A", "origin_url": `a\`}, row{"title": "B"})
		r.contains(lines[0].Error, "backslash")
	})
}

func TestAFailureThatWrote(t *testing.T) {
	withRig(t, func(r *rig) {
		r.site.MaxContent = 100
		product := row{"title": "Product", "id": 6000, "category": "Goods"}
		lines := r.run("failed failed", 2, row{"title": "Big", "content": words}, product)
		r.contains(lines[0].Error, "perhaps with no content")
		r.contains(lines[1].Error, "kept an empty draft")

		product["sku"] = "S-1"
		r.run("done", 2, product)
		if d := r.site.Documents()[1]; d.Content == "" || d.Status != anqitest.Published {
			r.Errorf("the corrected row left %+v", d)
		}
	})
}

func TestAutomaticIDsDoNotOverwriteExplicitOnes(t *testing.T) {
	withRig(t, func(r *rig) {
		r.onWrites(1, func(http.ResponseWriter, *http.Request) bool { return false })
		r.run("failed done done done", 3, row{"title": "Two", "id": 2}, row{"title": "Three", "id": 3}, row{"title": "A"}, row{"title": "B"})
	})
}

func TestOnlyALivePageHasAnAddress(t *testing.T) {
	withRig(t, func(r *rig) {
		lines := r.run("done done done", 3, row{"title": "A", "draft": "yes"}, row{"title": "B", "publish_time": "1 Jan 2099"}, row{"title": "C", "date": "1999/1/1"})
		for i, state := range []string{draft, planned, published} {
			if d := lines[i].Document; d.State != state || (d.URL != "") != (state == published) {
				r.Errorf("got %+v, want it %s", d, state)
			}
		}
	})
}

func TestALargeDocumentGoesAsMultipart(t *testing.T) {
	withRig(t, func(r *rig) {
		content := "<p>" + strings.Repeat("长", 2<<20) + "</p>"
		if r.run("done", 1, row{"title": "A", "content": content}); r.site.Documents()[0].Content != content {
			r.Error("the content differs")
		}
	})
}

func TestTokenAndCategoriesAreCheckedFirst(t *testing.T) {
	withRig(t, func(r *rig) {
		r.tune = func(im *Importer) { im.Site.Token = "wrong" }
		if s, err := r.try(numbered(20)...); err != nil || s.Reason != job.BadCredential || s.Pending != 20 {
			r.Errorf("a wrong token: %+v, %v", s, err)
		}
		r.tune = nil
		r.site.Categories = append(r.site.Categories, anqitest.Category{ID: 4, Parent: 3, Title: "Local", Model: 1})
		for category, want := range map[any]string{"Nwes": `line 2: the site has no category "Nwes"`, 9: "no category with id 9", "Local": "PARENT/NAME"} {
			_, err := r.try(row{"title": "A"}, row{"title": "B", "category": category})
			r.contains(fmt.Sprint(err), want)
		}
		if r.posts != 0 {
			r.Errorf("%d writes", r.posts)
		}
		r.run("done", 1, row{"title": "A", "category": "goods/local, 1"})
		r.contains(fmt.Sprint(r.site.Documents()[0].Form["category_ids[]"]), "[4 1]")

		r.tune = func(im *Importer) { im.CreateCategories = true }
		r.run("done", 2, row{"title": "B", "category": "Brand new"})
		r.contains(r.site.Categories[4].Title, "Brand new")
	})
}

func TestATokenChangedMidwayLeavesTheRestPending(t *testing.T) {
	withRig(t, func(r *rig) {
		r.onWrites(100, answerWith(200, `{"code":-1,"msg":"Token错误"}`))
		if s, err := r.try(numbered(50)...); err != nil || s.Reason != job.BadCredential || s.Pending != 50 {
			r.Errorf("%+v, %v", s, err)
		}
	})
}

func TestTheDefaultRateNeverTripsTheLimiter(t *testing.T) {
	withRig(t, func(r *rig) {
		r.site.Limiter, r.options = true, []heed.Option{heed.WithRate(DefaultRate)}
		s, err := r.try(append(numbered(250), awkward...)...)
		if err != nil || s.Done != 260 || s.Refusals != 0 {
			r.Fatalf("%+v, %v", s, err)
		}
		if took := s.EndedAt.Sub(s.StartedAt); took > 17*time.Minute {
			r.Errorf("it took %v", took)
		}
	})
}

func TestTheBanIsAWaitThatOutlivesTheProcess(t *testing.T) {
	withRig(t, func(r *rig) {
		r.site.Limiter, r.options = true, []heed.Option{heed.WithMaxWait(time.Minute)}
		start, rows := time.Now(), numbered(150)
		s, err := r.try(rows...)
		if err != nil || s.Reason != job.Deferred || s.Done != 99 || s.Pending != 51 || s.ResumeAt.Before(start.Add(time.Hour)) {
			r.Fatalf("%+v, %v", s, err)
		}

		r.front = func(w http.ResponseWriter, req *http.Request) bool {
			if time.Since(start) < time.Hour {
				r.Error("a request was sent into the ban")
			}
			r.site.ServeHTTP(w, req)
			return true
		}
		time.Sleep(20 * time.Minute)
		if s, err = r.try(rows...); err != nil || s.Reason != job.Deferred || s.Pending != 51 || s.ResumeAt.After(start.Add(65*time.Minute)) {
			r.Fatalf("%+v, %v", s, err)
		}
		r.options = nil
		r.run(repeat("done", 150), 150, rows...)
	})
}

func TestHowLongEachRefusalWaits(t *testing.T) {
	for _, c := range []struct {
		status           int
		body, retryAfter string
		want             time.Duration
	}{
		{403, "Your IP is blocked.", "", time.Hour},
		{429, "Too many requests from this IP.", "", time.Hour},
		{429, "Too many requests from this IP.", "7", 7 * time.Second},
		{429, "Too Many Requests", "", memoryGuard},
	} {
		withRig(t, func(r *rig) {
			r.onWrites(1, func(w http.ResponseWriter, req *http.Request) bool {
				if c.retryAfter != "" {
					w.Header().Set("Retry-After", c.retryAfter)
				}
				return answerWith(c.status, c.body)(w, req)
			})
			start := time.Now()
			r.run("done", 1, row{"title": "A"})
			if took := time.Since(start); took < c.want || took > 2*c.want {
				r.Errorf("%+v: it took %v", c, took)
			}
		})
	}
}

type hosts map[string][]string

func (h hosts) LookupNetIP(_ context.Context, _, host string) (addrs []netip.Addr, err error) {
	for _, addr := range h[host] {
		addrs = append(addrs, netip.MustParseAddr(addr))
	}
	if addrs == nil {
		err = errors.New("no such host")
	}
	return addrs, err
}

func TestExempt(t *testing.T) {
	resolver := hosts{"cms.lan": {"::ffff:10.0.0.5"}, "www.test": {"203.0.113.7"}, "both.test": {"10.0.0.5", "203.0.113.7"}}
	for host, want := range map[string]bool{
		"127.0.0.1": true, "localhost": true, "192.168.1.2": true, "172.16.0.9": true, "cms.lan": true,
		"203.0.113.7": false, "2001:db8::1": false, "www.test": false, "both.test": false, "unknown.test": false, "10.test": false,
	} {
		if got := Exempt(t.Context(), resolver, host); got != want {
			t.Errorf("%s: got %v", host, got)
		}
	}
}

func TestParseURL(t *testing.T) {
	for text, want := range map[string]string{
		"https://WWW.example.com/": "https://www.example.com", "http://h:8001/en/api/import/archive/": "http://h:8001/en",
		"www.example.com": "<nil>", "http://h/api/import/archive?token=x": "<nil>",
	} {
		if got, _ := ParseURL(text); fmt.Sprint(got) != want {
			t.Errorf("%s: got %v, want %s", text, got, want)
		}
	}
}

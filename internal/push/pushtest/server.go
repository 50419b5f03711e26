// Package pushtest is a stateful stand-in for Baidu, Bing and IndexNow. It
// follows their documentation and what their users report, quirks included.
package pushtest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// The one site that a Server knows, and its credential for all three engines.
const (
	Host  = "www.example.test"
	Site  = "https://" + Host
	Token = "s3cret-0123456789"
)

// Pages returns the URLs of the site's pages from one number to another, in either direction.
func Pages(from, to int) []string {
	var urls []string
	for n := min(from, to); n <= max(from, to); n++ {
		urls = append(urls, fmt.Sprintf("%s/news/%d.html", Site, n))
	}
	if from > to {
		slices.Reverse(urls)
	}
	return urls
}

// Sitemap lists pages 1 to n, each changed an hour after the one before, long ago.
func Sitemap(n int) string {
	var text strings.Builder
	text.WriteString(`<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">` + "\n")
	for i, u := range Pages(1, n) {
		fmt.Fprintf(&text, "<url><loc>%s</loc><lastmod>%s</lastmod></url>\n", u, time.Date(1990, 1, 1, i, 0, 0, 0, time.UTC).Format(time.RFC3339))
	}
	return text.String() + "</urlset>\n"
}

// A Server answers all three protocols from one quota.
type Server struct {
	URL string

	mu     sync.Mutex
	state  State
	faults []Fault
}

// State is what a Server knows.
type State struct {
	Daily, Monthly int       // what is left of the quotas; IndexNow has none
	Invalid        []string  // URLs that the engine rejects
	Now            time.Time // its clock, unless zero

	Accepted []string // in order, with any repeats
	Batches  []int    // the size of each submission, accepted or not
	Requests int
	Refusals int // for the quota
}

// A Fault stands between one request and the engine.
type Fault func(w http.ResponseWriter, r *http.Request, engine http.Handler)

// New returns a server with the given daily quota. It is reached through
// [Server.RoundTrip], which suits a fake clock, until it is told to listen.
func New(daily int) *Server {
	return &Server{URL: "http://engine.test", state: State{Daily: daily, Monthly: 1 << 30}}
}

// Listen serves on loopback, at s.URL, for the length of the test.
func (s *Server) Listen(t testing.TB) *Server {
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// RoundTrip answers req without a network.
func (s *Server) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	defer func() {
		if cause := recover(); cause == http.ErrAbortHandler { //nolint:errorlint // as net/http compares it
			err = io.ErrUnexpectedEOF
		} else if cause != nil {
			panic(cause)
		}
	}()
	w := httptest.NewRecorder()
	s.ServeHTTP(w, req)
	resp = w.Result()
	resp.Request = req
	return resp, nil
}

// State returns a snapshot.
func (s *Server) State() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := s.state
	state.Accepted, state.Batches = slices.Clone(state.Accepted), slices.Clone(state.Batches)
	return state
}

// Change alters the server's state.
func (s *Server) Change(change func(*State)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.state)
}

// Next applies each fault to one of the next requests. A nil one lets its request pass.
func (s *Server) Next(faults ...Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = faults
}

// Answer replies in the engine's place. header holds names and values in turn.
func Answer(status int, body string, header ...string) Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		_, _ = w.Write([]byte(body))
	}
}

// LoseReply lets the engine act on the request, then drops the connection.
func LoseReply(_ http.ResponseWriter, r *http.Request, engine http.Handler) {
	engine.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var fault Fault
	s.Change(func(state *State) {
		if state.Requests++; len(s.faults) > 0 {
			fault, s.faults = s.faults[0], s.faults[1:]
		}
	})
	if fault == nil {
		s.engine(w, r)
		return
	}
	fault(w, r, http.HandlerFunc(s.engine))
}

func (s *Server) engine(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.state.Now.IsZero() {
		w.Header().Set("Date", s.state.Now.UTC().Format(http.TimeFormat))
	}
	status, body := http.StatusNotFound, object{"error": 404, "message": "not found"}
	switch r.Method + " " + r.URL.Path {
	case "POST /urls":
		status, body = s.state.baidu(r)
	case "GET /webmaster/api.svc/json/GetUrlSubmissionQuota":
		status, body = s.state.bingQuota(r)
	case "POST /webmaster/api.svc/json/SubmitUrlBatch":
		status, body = s.state.bing(r)
	case "POST /indexnow":
		status, body = s.state.indexNow(r), nil
	}
	if body == nil {
		w.WriteHeader(status)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

type object = map[string]any

func onSite(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host == Host
}

func (s *State) bad(text string) bool { return !onSite(text) || slices.Contains(s.Invalid, text) }

func (s *State) accept(urls []string) {
	s.Accepted = append(s.Accepted, urls...)
	s.Daily -= len(urls)
	s.Monthly -= len(urls)
}

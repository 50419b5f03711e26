package report

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/journal"
	"github.com/heed/heed/internal/testenv"
	"github.com/heed/heed/verdict"
)

var noon = time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)

// markup is what a server might put in a header.
const markup = `</code><b id="injected">x</b>` + "\x1b[2J"

// sample is a minute of work with a pause of ten seconds in it, and a second credential.
func sample() *Report {
	var entries []*journal.Entry
	add := func(second, count int, e heed.Event) {
		e.Time, e.Origin, e.Source = noon.Add(time.Duration(second)*time.Second), "https://api.example.com", heed.SourceOrigin
		e.Scope, e.Operation, e.Job, e.Message = e.Origin+"#PRIVATE"+e.Scope, "GET /v1/users/*", "PRIVATE", "PRIVATE"
		if e.Kind == "" {
			e.Kind, e.Level, e.Attempt = heed.EventResponse, slog.LevelDebug, max(e.Attempt, 1)
		}
		entry := journal.NewEntry(e, 1)
		entry.Count = count
		entries = append(entries, &entry)
	}
	add(0, 1, heed.Event{Scope: "2", Status: 404, Verdict: verdict.Rejected})
	for second := range 60 {
		switch {
		case second < 20:
			add(second, 20+second, heed.Event{Status: 200, Verdict: verdict.OK})
		case second == 20:
			add(second, 6, heed.Event{Status: 429, Verdict: verdict.Limited, Header: http.Header{"X-Request-Id": {markup}}})
			add(second, 1, heed.Event{Kind: heed.EventWait, Wait: 10 * time.Second, Basis: markup})
		case second >= 30:
			add(second, 30, heed.Event{Status: 200, Verdict: verdict.OK, Pace: 31, Attempt: 2})
		}
	}
	add(59, 2, heed.Event{Verdict: verdict.ServerError})
	return New(entries, "v1.2.3", noon.Add(time.Hour))
}

func TestText(t *testing.T) {
	var text strings.Builder
	if err := sample().WriteText(&text); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"heed v1.2.3",
		"== https://api.example.com (scope 2) ==",
		"== https://api.example.com ==\n\nFrom 2030-01-02T12:00:00Z to 2030-01-02T12:00:59Z\n" +
			"1498 attempts: 1490 accepted, 6 refused as limited, 2 with a server error or no reply, 0 rejected\n",
		"6 refusals with status 429 had no Retry-After",
		"GET /v1/users/* (at most 2 attempts for one request)\n    2 x no reply\n    1490 x 200 OK\n    6 x 429 Too Many Requests\n",
		`X-Request-Id: </code><b id="injected">x</b>\x1b[2J`,
	} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("missing %q in:\n%s", want, &text)
		}
	}
	if strings.Contains(text.String(), "PRIVATE") || strings.Contains(text.String(), "\x1b") {
		t.Errorf("the report gives away too much:\n%s", &text)
	}
}

func TestPausesMergeAndEndWhenLifted(t *testing.T) {
	at := func(second int) time.Time { return noon.Add(time.Duration(second) * time.Second) }
	entry := func(second int, kind heed.EventKind, basis string, seconds int64) *journal.Entry {
		return &journal.Entry{Time: at(second), Kind: kind, Basis: basis, WaitMS: seconds * 1000}
	}
	got := pausesOf([]*journal.Entry{
		entry(0, heed.EventWait, "Retry-After", 10), entry(5, heed.EventWait, "Retry-After", 10), entry(6, journal.Resumed, "", 0),
		entry(20, heed.EventWait, heed.BasisError, 5),
		entry(30, heed.EventWait, heed.BasisHold, 3600), entry(40, journal.Resumed, "", 0),
		entry(50, heed.EventDeferred, "Retry-After", 1e9),
	}, at(100))
	want := []pause{{at(0), at(15), "Retry-After"}, {at(30), at(40), heed.BasisHold}, {at(50), at(100), "Retry-After"}}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// probe loads the page in a frame, and writes down what the browser made of it.
const probe = `<!doctype html><iframe src="report.html" width="900" height="700" onload="
	const page = this.contentDocument, plot = page.querySelector('svg').getBoundingClientRect();
	const visible = name => [...page.querySelectorAll('section:first-of-type svg .' + name)].map(e => e.getBoundingClientRect())
		.filter(r => r.width > 0 && r.left >= plot.left && r.right <= plot.right + 1 && r.top >= plot.top && r.bottom <= plot.bottom + 1);
	document.title = [
		'accepted=' + visible('accepted').length, 'refused=' + visible('refused').length, 'pace=' + visible('pace').length,
		'paused=' + Math.round(60 * visible('paused')[0].width / plot.width) + 's',
		'injected=' + page.querySelectorAll('#injected').length, 'shown=' + page.body.textContent.includes('<b id='),
		'loaded=' + this.contentWindow.performance.getEntriesByType('resource').length,
		'background=' + getComputedStyle(page.body).backgroundColor,
	].join(' ')"></iframe>`

func TestPageInChromium(t *testing.T) {
	chromium := testenv.Program(t, "chromium", "chromium-browser", "google-chrome")
	var page strings.Builder
	if err := sample().WriteHTML(&page); err != nil {
		t.Fatal(err)
	}
	if strings.Contains(page.String(), "PRIVATE") {
		t.Error("the page names a scope or a job")
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		io.WriteString(w, map[string]string{"/": probe, "/report.html": page.String()}[r.URL.Path])
	}))
	defer server.Close()

	const drawn = "accepted=50 refused=1 pace=30 paused=10s injected=0 shown=true loaded=0 background="
	const dark, light = "0", "1" // as Blink numbers them
	for scheme, background := range map[string]string{light: "rgb(246, 247, 249)", dark: "rgb(16, 19, 24)"} {
		args := []string{
			"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
			"--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
			"--user-data-dir=" + t.TempDir(), "--blink-settings=preferredColorScheme=" + scheme, "--dump-dom", server.URL,
		}
		if os.Geteuid() == 0 {
			args = append(args, "--no-sandbox") // it will not start as root without
		}
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		dom, err := exec.CommandContext(ctx, chromium, args...).Output()
		cancel()
		if got := regexp.MustCompile(`<title>.*</title>`).Find(dom); err != nil || string(got) != "<title>"+drawn+background+"</title>" {
			t.Errorf("Chromium saw %s (%v), want %s", got, err, drawn+background)
		}
	}
}

package push

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/push/pushtest"
	"github.com/heed/heed/internal/push/site"
	"github.com/heed/heed/job"
	"github.com/heed/heed/store"
)

// A rig is one site pushing to one stand-in, on a fake clock that starts at midnight UTC.
type rig struct {
	*testing.T
	*pushtest.Server
	cfg    Config
	store  store.Store
	warned []string // by the last run
	events []heed.Event
}

func withRig(t *testing.T, engine Engine, daily int, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, Server: pushtest.New(daily), store: store.NewMemory()}
		engine.Endpoint = r.URL
		r.cfg = Config{Engine: engine, Dir: t.TempDir(), Token: pushtest.Token, Warn: func(s string) { r.warned = append(r.warned, s) }}
		r.cfg.Site, _ = site.Parse(pushtest.Site)
		test(r)
	})
}

func forEngines(t *testing.T, engines []Engine, daily int, test func(*rig)) {
	t.Helper()
	for _, engine := range engines {
		t.Run(engine.Name, func(t *testing.T) { withRig(t, engine, daily, test) })
	}
}

var withQuota = []Engine{Baidu, Bing}

// config is that of a new process, with the given lines on stdin.
func (r *rig) config(lines ...string) Config {
	transport := heed.NewTransport(r.Server, heed.WithStore(r.store), heed.WithMaxWait(MaxWait), heed.WithAttempts(1, 0),
		heed.WithEvents(func(e heed.Event) { r.events = append(r.events, e) }))
	r.Cleanup(func() { _ = transport.Close() })
	cfg := r.cfg
	cfg.Transport, cfg.Fetch = transport, transport
	if len(lines) > 0 {
		cfg.Sources, cfg.Stdin = append(slices.Clip(cfg.Sources), "-"), strings.NewReader(strings.Join(lines, "\n"))
	}
	r.warned, r.events = nil, nil
	return cfg
}

// push runs once, and checks why the run ended and how many URLs it left waiting.
func (r *rig) push(reason job.Reason, pending int, lines ...string) Result {
	r.Helper()
	result, err := Run(r.Context(), r.config(lines...))
	if err != nil || result.Reason != reason || result.Pending != pending {
		r.Fatalf("the run ended %q (%v) with %d pending, %v; want %q with %d", result.Reason, result.Cause, result.Pending, err, reason, pending)
	}
	return result
}

// nextDay lets a day pass, and renews the quota.
func (r *rig) nextDay(daily int) {
	time.Sleep(24 * time.Hour)
	r.Change(func(s *pushtest.State) { s.Daily = daily })
}

// accepted checks what the engine has accepted since the last check.
func (r *rig) accepted(want ...string) {
	r.Helper()
	if got := r.State().Accepted; !slices.Equal(got, want) {
		r.Fatalf("the engine accepted %d: %.2000q\nwant %d: %.2000q", len(got), strings.Join(got, " "), len(want), strings.Join(want, " "))
	}
	r.Change(func(s *pushtest.State) { s.Accepted = nil })
}

func (r *rig) warnedOf(want ...string) {
	r.Helper()
	if !slices.EqualFunc(r.warned, want, strings.Contains) {
		r.Fatalf("warnings %q, want %q", r.warned, want)
	}
}

const (
	pageA = pushtest.Site + "/a"
	pageB = pushtest.Site + "/b"
	pageC = pushtest.Site + "/c"
)

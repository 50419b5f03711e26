package heed

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/home"
	"github.com/heed/heed/store"
	"github.com/heed/heed/store/filestore"
)

const (
	// maxScopes bounds the scopes that one process has in use or paused at once.
	maxScopes = 50_000
	// storeRetry is how often a store that is down is tried again.
	storeRetry = 500 * time.Millisecond
)

var errTooManyScopes = fmt.Errorf("heed: not sent: %d scopes are in use or paused, which is the limit: put them in fewer with a named or host scope", maxScopes)

// A hub is one process's view of one store: its scopes, and whether the store can be reached.
type hub struct {
	store  store.Store // nil keeps the state in this process alone
	backup store.Store // nil, or see backup.go
	// files marks the file store, which can be cancelled only while it waits for a lock, having changed nothing.
	files bool
	id    uint64
	host  string
	pid   int

	mu      sync.Mutex
	scopes  map[string]*shared
	sweepAt int

	down      atomic.Bool
	probing   atomic.Bool
	nextProbe atomic.Int64
}

func newHub(st store.Store) *hub {
	h := &hub{store: st, id: rand.Uint64(), pid: os.Getpid(), scopes: map[string]*shared{}} //nolint:gosec // an id, not a secret
	_, h.files = st.(*filestore.Store)
	h.host, _ = os.Hostname() // only ever shown to a person
	return h
}

// processHub serves every transport that has no store.
var processHub = sync.OnceValue(func() *hub { return newHub(nil) })

var machineHubs = struct {
	sync.Mutex
	byDir map[string]*hub
}{byDir: map[string]*hub{}}

// machineHub serves every transport that has joined the machine's store, which then stays open.
func machineHub() (*hub, error) {
	dir, err := home.State()
	if err != nil {
		return nil, fmt.Errorf("heed: %w", err)
	}
	machineHubs.Lock()
	defer machineHubs.Unlock()
	if machineHubs.byDir[dir] == nil {
		st, err := filestore.Open(filepath.Join(dir, "scopes"))
		if err != nil {
			return nil, fmt.Errorf("heed: %w (set HEED_HOME to a folder that you can write to)", err)
		}
		machineHubs.byDir[dir] = newHub(st)
	}
	return machineHubs.byDir[dir], nil
}

// started ties the monotonic clock to the calendar, so that setting the time does not end a wait.
var started = time.Now()

func localNow() gate.Instant { return gate.Instant(started.UnixNano()) + time.Since(started) }

func (h *hub) identity(job string) gate.Identity {
	return gate.Identity{ID: gate.Hash(h.id, job), Host: h.host, PID: h.pid, Job: job}
}

// open returns the named scope, which stays in memory until the caller closes it.
func (h *hub) open(name, origin string) (*shared, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.scopes[name]
	if s == nil {
		if len(h.scopes) >= h.sweepAt {
			h.sweep()
		}
		if len(h.scopes) >= maxScopes {
			return nil, errTooManyScopes
		}
		s = &shared{hub: h, name: name, origin: origin, key: scopeKeyPrefix + name}
		h.scopes[name] = s
	}
	s.refs.Add(1)
	return s, nil
}

// sweep drops the idle scopes that have nothing to remember, or that the store
// remembers. Near the limit it drops all that hold no wait.
func (h *hub) sweep() {
	crowded, now := len(h.scopes) >= maxScopes*3/4, localNow()
	for name, s := range h.scopes {
		if s.refs.Load() == 0 && s.droppable(crowded, now) {
			delete(h.scopes, name)
		}
	}
	h.sweepAt = min(max(2*len(h.scopes), 1024), max(maxScopes*3/4, len(h.scopes)+1024), maxScopes)
}

func (h *hub) all() []*shared {
	h.mu.Lock()
	defer h.mu.Unlock()
	scopes := make([]*shared, 0, len(h.scopes))
	for _, s := range h.scopes {
		scopes = append(scopes, s)
	}
	return scopes
}

// curable reports whether a store's error is an outage, which heed rides out.
func curable(err error) bool {
	return !errors.Is(err, store.ErrNewerFormat) && !errors.Is(err, store.ErrConfig) && !errors.Is(err, store.ErrClosed)
}

// probe tries a store that is down, off the requests' path, and calls back once it answers.
func (h *hub) probe(key string, back func()) {
	if int64(localNow()) < h.nextProbe.Load() || !h.probing.CompareAndSwap(false, true) {
		return
	}
	go func() {
		defer h.probing.Store(false)
		ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
		defer cancel()
		err := h.store.Update(ctx, key, func([]byte, time.Time) ([]byte, time.Duration, error) { return nil, 0, nil })
		if err == nil {
			// A store can be readable and still full.
			err = h.store.Update(ctx, "probe", func([]byte, time.Time) ([]byte, time.Duration, error) { return []byte{1}, time.Minute, nil })
		}
		h.nextProbe.Store(int64(localNow() + storeRetry))
		if err == nil && h.down.CompareAndSwap(true, false) {
			back()
		}
	}()
}

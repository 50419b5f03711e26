// Package admit is where a request waits: in line, for the gate, for a worker,
// and through its own backoff. It is the only place where heed sleeps for a limit.
package admit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/replica"
	"github.com/heed/heed/internal/wire"
)

// maxScopes bounds the scopes that one process has in use or under a wait at once.
const maxScopes = 50_000

var errTooManyScopes = fmt.Errorf("heed: not sent: %d scopes are in use or under a wait, which is the limit: put them in fewer with a named or host scope", maxScopes)

// A Scope is the requests that share a limit: their state, and those of this process that are waiting.
type Scope struct {
	replica.Replica
	Peer wire.Peer

	calm    atomic.Int32 // the successes in a row that told the gate nothing
	queued  atomic.Bool  // there are lines
	mu      sync.Mutex   // guards the lines, and is taken before the replica's
	lines   []*line
	routing uint64 // which routes shared a lane when the lines were last sorted
}

// Close ends a use of the scope.
func (s *Scope) Close() { s.Callers.Add(-1) }

// Scopes are those that a process has in memory for one store.
type Scopes struct {
	Link *replica.Link

	mu      sync.Mutex
	byName  map[string]*Scope
	sweepAt int
}

// NewScopes returns an empty set.
func NewScopes(link *replica.Link) *Scopes { return &Scopes{Link: link, byName: map[string]*Scope{}} }

// Open returns the named scope, which stays in memory until the caller closes it.
func (all *Scopes) Open(name, origin string) (*Scope, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	s := all.byName[name]
	if s == nil {
		if n := len(all.byName); n >= all.sweepAt {
			maps.DeleteFunc(all.byName, func(_ string, s *Scope) bool { return s.Droppable(n >= maxScopes*3/4) })
			left := len(all.byName)
			all.sweepAt = min(max(2*left, 1024), max(maxScopes*3/4, left+1024), maxScopes)
		}
		if len(all.byName) >= maxScopes {
			return nil, errTooManyScopes
		}
		s = &Scope{Replica: replica.Replica{Link: all.Link, Name: name, Origin: origin}}
		all.byName[name] = s
	}
	s.Callers.Add(1)
	return s, nil
}

// List returns the scopes in memory.
func (all *Scopes) List() []*Scope {
	all.mu.Lock()
	defer all.mu.Unlock()
	return slices.Collect(maps.Values(all.byName))
}

// States returns a copy of each scope whose name starts with prefix, other processes' too, and their time.
func (all *Scopes) States(ctx context.Context, prefix string) (map[string]*gate.State, gate.Instant, error) {
	if all.Link.Store != nil {
		return all.Link.States(ctx, prefix)
	}
	states := map[string]*gate.State{}
	for _, s := range all.List() {
		if !strings.HasPrefix(s.Name, prefix) {
			continue
		}
		if state, _ := s.Copy(); state != nil {
			states[s.Name] = state
		}
	}
	return states, replica.Now(), nil
}

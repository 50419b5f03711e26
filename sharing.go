package heed

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/heed/heed/internal/gate"
)

// Whether a limit is on the address or on the credential is worked out from
// traffic that was going out anyway. heed never probes for it.

const (
	limitOnAddress    = "address"
	limitOnCredential = "credential"
	limitNotKnown     = "not known"
	// enoughEvidence is how many closures must agree.
	enoughEvidence = 2
)

// stem is a scope's name without its credential.
func stem(name string) string {
	name, _, _ = strings.Cut(name, "#")
	return name
}

// groupByStem returns, for each stem, the few scopes that the rest are compared with.
func groupByStem(states map[string]*gate.State) map[string][]*gate.State {
	groups := map[string][]*gate.State{}
	for name, state := range states {
		groups[stem(name)] = append(groups[stem(name)], state)
	}
	for name, group := range groups {
		groups[name] = gate.Witnesses(group)
	}
	return groups
}

// weighSharing compares a scope with those that differ from it only by credential.
func weighSharing(own *gate.State, kin []*gate.State) Sharing {
	var sum gate.Evidence
	others := 0
	for _, state := range kin {
		if state == own || own == nil {
			continue
		}
		others++
		e := gate.Compare(own, state)
		if e.Together > enoughEvidence && e.Together > 4*e.Apart {
			return Sharing{
				Limit:    limitOnAddress,
				Evidence: fmt.Sprintf("while one credential was shut out, another was refused too %d times and accepted %d times", e.Together, e.Apart),
				Advice:   `join them with --scope host (scope = "host" in heed.toml), and stagger the jobs: more credentials will not help`,
			}
		}
		sum.Together, sum.Apart = sum.Together+e.Together, sum.Apart+e.Apart
	}
	switch {
	case sum.Apart >= enoughEvidence:
		return Sharing{
			Limit:    limitOnCredential,
			Evidence: fmt.Sprintf("while one credential was shut out, another was accepted %d times", sum.Apart),
			Advice:   "give each purpose its own credential, so that one job cannot starve another",
		}
	case others == 0:
		return Sharing{Limit: limitNotKnown, Evidence: "only one credential has been used here"}
	default:
		return Sharing{Limit: limitNotKnown, Evidence: "too few requests were sent while another credential was shut out"}
	}
}

// An adviser spaces out the looks at other scopes, and gives its advice once for an origin.
type adviser struct {
	mu      sync.Mutex
	next    time.Time
	gap     time.Duration
	advised sync.Map // by stem
}

func (a *adviser) due(origin string, now time.Time) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, done := a.advised.Load(origin); done || now.Before(a.next) {
		return false
	}
	a.gap = min(a.gap+a.gap/4+500*time.Millisecond, 10*time.Minute)
	a.next = now.Add(a.gap)
	return true
}

// adviseOnSharing is called after a refusal, when the call has to wait anyway.
func (n *announcer) adviseOnSharing() {
	name, advice := n.scope.Name, &n.transport.advice
	if stem(name) == name || n.scope.Link.Down() || !advice.due(stem(name), time.Now()) {
		return
	}
	ctx, cancel := context.WithTimeout(n.req.Context(), 250*time.Millisecond)
	defer cancel()
	scopes, _ := n.transport.scopes()              // the call has had its error
	states, _, _ := scopes.States(ctx, stem(name)) // without them there is no evidence
	if sharing := weighSharing(states[name], groupByStem(states)[stem(name)]); sharing.Limit == limitOnAddress {
		advice.advised.Store(stem(name), true)
		n.say(EventAdvice, slog.LevelInfo, "", fmt.Sprintf("two credentials seem to share one limit at %s: %s; %s", n.origin, sharing.Evidence, sharing.Advice))
	}
}

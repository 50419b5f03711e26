// Package token gets and renews the bearer tokens of heed.toml's oauth2 and
// token_command. It makes one renewal for all calls, and never waits for a
// limit or retries: the error says when to ask again, and the call waits.
package token

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"time"

	"github.com/heed/heed/internal/wire"
)

const (
	// patience bounds one renewal.
	patience = time.Minute
	// respite is how long a failure that needs a person stands before the issuer is asked again.
	respite = 10 * time.Second
	// maxBackoff bounds the wait after a failure that will pass, unless the issuer names a longer one.
	maxBackoff = 30 * time.Second
)

// A grant is an access token, and its times. They are zero if its life is not known.
type grant struct {
	Access  string    `json:"access_token"`
	RenewAt time.Time `json:"renew_at,omitzero"`
	UseBy   time.Time `json:"use_by,omitzero"`
}

// lasting returns a grant that is renewed well before it ends, and not sent in its last moments.
// Its times are the wall clock's, which goes on while the machine sleeps.
func lasting(access string, from time.Time, life time.Duration) grant {
	if life <= 0 {
		return grant{Access: access}
	}
	end := from.Round(0).Add(life)
	return grant{access, end.Add(-min(life/3, 2*time.Minute)), end.Add(-min(life/6, 10*time.Second))}
}

func passed(t time.Time) bool { return !t.IsZero() && !time.Now().Before(t) }

var printable = regexp.MustCompile(`^[!-~]+$`)

// An issuer returns a token to replace old. borrowed says that another process had got it.
// A failure that will pass is a [*wire.TokenError].
type issuer func(ctx context.Context, old string) (g grant, borrowed bool, err error)

// A Source is one client's tokens. It implements [wire.Tokens].
type Source struct {
	name    string // for errors
	standIn string
	issue   issuer
	ctx     context.Context // ends with Close, and not with the call that began a renewal
	cancel  context.CancelFunc

	mu       sync.Mutex
	current  *token        // nil before the first
	renewal  chan struct{} // closed when the one under way ends; nil if there is none
	failure  *wire.TokenError
	askAgain time.Time     // the failure stands until then
	backoff  time.Duration // after the latest of several failures in a row
}

func newSource(name string, issue issuer, client ...string) *Source {
	s := &Source{name: name, issue: issue, standIn: "heed-" + hex.EncodeToString(digest("client", client)[:16])}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

func digest(purpose string, parts []string) []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "heed %s %q", purpose, parts))
	return sum[:]
}

// StandIn names the client.
func (s *Source) StandIn() string { return s.standIn }

// Token implements [wire.Tokens]. While the token is only getting old, calls go on with it and the renewal runs beside them.
func (s *Source) Token(ctx context.Context, stop <-chan struct{}) (wire.Token, error) {
	s.mu.Lock()
	t, failure := s.current, s.failure
	usable := t != nil && !t.refused && !passed(t.UseBy)
	begins := (!usable || passed(t.RenewAt)) && s.renewal == nil && (failure == nil || passed(s.askAgain))
	if begins {
		s.renewal = make(chan struct{})
		go s.renew(t)
	}
	renewal := s.renewal
	s.mu.Unlock()

	if usable {
		return t, nil
	} else if renewal == nil {
		return nil, failure
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-stop:
		return nil, nil
	case <-renewal:
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		return nil, s.failure
	} else if !begins {
		return nil, nil
	}
	return s.current, nil
}

func (s *Source) renew(old *token) {
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	if old == nil {
		old = new(token)
	}
	g, borrowed, err := s.issue(ctx, old.Access)
	if err == nil && !printable.MatchString(g.Access) {
		err = errors.New("what it gave is not a token: that is one word on one line, with nothing else")
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.renewal)
	if s.renewal, s.failure = nil, nil; err == nil {
		s.current, s.backoff = &token{grant: g, source: s}, 0
		if old.refused && !borrowed {
			s.current.onTrialUntil = time.Now().Add(time.Minute)
		}
		return
	}
	s.failure, s.askAgain = &wire.TokenError{Err: err}, time.Now().Add(respite)
	if later, ok := errors.AsType[*wire.TokenError](err); ok {
		s.backoff = min(max(2*s.backoff, time.Second), maxBackoff)
		named := later.Source == wire.FromOrigin // the server decides how long to wait
		if soonest := time.Now().Add(s.backoff); !named && later.RetryAt.Before(soonest) || passed(later.RetryAt) {
			later.RetryAt, later.Basis, later.Source = soonest, "token endpoint: error backoff", wire.FromHeed
		}
		s.failure, s.askAgain = later, later.RetryAt
	}
	s.failure.Err = fmt.Errorf("%s: %w", s.name, s.failure.Err)
}

// Close ends a renewal that is under way, or waits for one that must not be cut short.
func (s *Source) Close() error {
	s.cancel()
	s.mu.Lock()
	renewal := s.renewal
	s.mu.Unlock()
	if renewal != nil {
		<-renewal
	}
	return nil
}

// A token is a grant, and what the server has made of it. Its source's lock guards that.
type token struct {
	grant
	source  *Source
	refused bool
	// A token that replaced a refused one is on trial until it is accepted. If it
	// is refused too, then age was not the trouble, and more would not help.
	onTrialUntil time.Time
}

func (t *token) Text() string { return t.Access }

func (t *token) Accepted() {
	t.source.mu.Lock()
	defer t.source.mu.Unlock()
	t.onTrialUntil = time.Time{}
}

func (t *token) Refused() bool {
	t.source.mu.Lock()
	defer t.source.mu.Unlock()
	t.refused = t.refused || !time.Now().Before(t.onTrialUntil)
	return t.refused
}

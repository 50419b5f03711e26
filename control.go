package heed

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/secret"
)

// An Opening says when a request could leave.
type Opening struct {
	At     time.Time // zero: no pause, hold or spent quota is in the way
	Basis  string
	Source Source
	Outage bool // the scope is sending one probe at a time
}

// Peek reports when req could leave, without waiting or taking a turn. It leaves req's body unread.
func (t *Transport) Peek(req *http.Request) (Opening, error) {
	var x exchange
	if err := x.prepare(t, req); err != nil {
		return Opening{}, err
	}
	defer x.scope.close()
	var d gate.Decision
	var o Opening
	err := x.scope.update(req.Context(), changeFunc(func(state *gate.State, now gate.Instant) {
		d, o.Outage = state.Peek(x.asking.request.Route, now)
	}), nil, t)
	if err != nil {
		return Opening{}, err
	}
	if d.Wait > 0 {
		o.At, o.Basis, o.Source = time.Now().Add(d.Wait), d.Basis, sourceOf(d)
	}
	return o, nil
}

// Wait blocks until req's scope is open and sends nothing. Like a request, it
// is deferred when the wait does not fit.
func (t *Transport) Wait(req *http.Request) error {
	var x exchange
	if err := x.prepare(t, req); err != nil {
		return err
	}
	defer x.scope.close()
	x.asking.peeking = true
	return x.await(x.scope, &x.asking)
}

// Pause holds a scope for everyone who shares it, for d or until Resume.
// In a store, a hold on a bare origin also passes to each scope first used
// there while it lasts, such as that of a new credential.
func (t *Transport) Pause(ctx context.Context, scope string, d time.Duration) error {
	if d <= 0 {
		return fmt.Errorf("heed: a pause of %v holds nothing: give a positive length", d)
	}
	return t.steer(ctx, scope, func(state *gate.State, now gate.Instant) { state.SetHold(d, now) })
}

// Resume lifts a hold placed with Pause. It never lifts a server's wait.
func (t *Transport) Resume(ctx context.Context, scope string) error {
	return t.steer(ctx, scope, func(state *gate.State, now gate.Instant) { state.SetHold(0, now) })
}

// Forget drops all that is known about a scope, a server's wait included.
func (t *Transport) Forget(ctx context.Context, scope string) error {
	return t.steer(ctx, scope, (*gate.State).Forget)
}

func (t *Transport) steer(ctx context.Context, scope string, change changeFunc) error {
	h, err := t.hub()
	if err = errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	origin := ""
	if u, err := url.Parse(scope); err == nil && u.Host != "" {
		origin = secret.Origin(u)
	}
	s, err := h.open(scope, origin)
	if err != nil {
		return err
	}
	defer s.close()
	if err := s.update(ctx, change, nil, t); err != nil {
		return err
	}
	s.reconsider()
	if h.down.Load() {
		return errors.New("heed: the store cannot be reached, so only this process was told: try again when it is back")
	}
	return nil
}

// originHold returns what is left of a hold on the scope's origin, if the scope may be new to the store.
func (s *shared) originHold(ctx context.Context) (hold time.Duration, err error) {
	s.mu.Lock()
	known := s.state != nil && localNow()-s.touched <= s.state.Keep()
	s.mu.Unlock()
	if known || s.name == s.origin || s.origin == "" {
		return 0, nil
	}
	err = s.hub.store.Update(ctx, scopeKeyPrefix+s.origin, func(current []byte, now time.Time) ([]byte, time.Duration, error) {
		var origin gate.State
		if hold = 0; origin.Decode(current) == nil {
			hold = origin.Describe(gate.Instant(now.UnixNano())).Hold
		}
		return nil, 0, nil
	})
	return hold, err
}

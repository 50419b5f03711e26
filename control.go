package heed

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/replica"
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
	if err := x.open(t, req); err != nil {
		return Opening{}, err
	}
	defer x.scope.Close()
	d, outage, err := x.scope.Peek(req.Context(), &x.claim)
	if d.Wait <= 0 {
		return Opening{Outage: outage}, x.explain(err)
	}
	return Opening{time.Now().Add(d.Wait), d.Basis, sourceOf(d.Source), outage}, nil
}

// Wait blocks until req's scope is open and sends nothing. Like a request, it
// is deferred when the wait does not fit.
func (t *Transport) Wait(req *http.Request) error {
	var x exchange
	if err := x.open(t, req); err != nil {
		return err
	}
	defer x.scope.Close()
	return x.explain(x.scope.Await(req.Context(), &x.claim, x.observers))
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

func (t *Transport) steer(ctx context.Context, name string, change replica.ChangeFunc) error {
	scopes, err := t.scopes()
	if err = errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	origin := ""
	if u, err := url.Parse(name); err == nil && u.Host != "" {
		origin = secret.Origin(u)
	}
	scope, err := scopes.Open(name, origin)
	if err != nil {
		return err
	}
	defer scope.Close()
	if err := scope.Update(ctx, change, nil); err != nil {
		return err
	}
	if scope.Reconsider(); scope.Link.Down() {
		return errors.New("heed: the store cannot be reached, so only this process was told: try again when it is back")
	}
	return nil
}

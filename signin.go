package heed

import (
	"errors"
	"math"
	"net/http"
	"time"

	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/wire"
)

// This file is the loop's part in a token that is renewed. It is asked for after
// admission, so that no wait can outlast it.

// A signing is a call's dealings with its tokens.
type signing struct {
	tokens  wire.Tokens // nil if the request's credential is its own
	token   wire.Token  // the latest attempt's
	lacking error       // why the latest turn had none
}

// errNoTokenYet gives a permit back. Calls that held theirs through a renewal would all leave at once.
var errNoTokenYet = errors.New("no token yet")

// sign gives req a token. If there will be one later, the call is set to wait for it.
func (x *exchange) sign(req *http.Request) (err error) {
	x.token, err = x.tokens.Token(x.req.Context(), x.claim.Stop)
	x.lacking = nil
	if lack, ok := errors.AsType[*wire.TokenError](err); ok && !lack.RetryAt.IsZero() {
		// However often it is put off, that counts as one wait.
		x.claim.Own = &gate.Decision{Wait: time.Until(lack.RetryAt), Basis: lack.Basis, Source: lack.Source, Outage: math.MaxInt64}
		x.lacking = lack
	} else if err != nil {
		return err
	}
	if x.token == nil {
		return errNoTokenYet
	}
	wire.Sign(req, x.tokens, x.token)
	return nil
}

// judgeToken tells the attempt's token how it was taken, and marks a reply that a new one may mend.
func (x *exchange) judgeToken(r *wire.Result) {
	switch {
	case r.Effect != wire.Answered || r.Status() == http.StatusProxyAuthRequired:
	case !r.Verdict.BadCredential && r.Status() != http.StatusUnauthorized || r.Verdict.HasData:
		x.token.Accepted()
	case x.history.MayRenew() && x.token.Refused():
		r.Effect, r.OldToken = wire.Refused, true
	}
}

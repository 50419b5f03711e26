package token

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heed/heed/internal/wire"
)

// hourly returns a source whose tokens last an hour and take a second to get, while up is set.
func hourly(up *atomic.Bool) *Source {
	n := 0
	return newSource("test", func(context.Context, string) (grant, bool, error) {
		if time.Sleep(time.Second); !up.Load() {
			return grant{}, false, &wire.TokenError{Err: errors.New("down")}
		}
		n++
		return lasting(fmt.Sprint("token-", n), time.Now(), time.Hour), false, nil
	})
}

func TestRenewalByTheClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var up atomic.Bool
		s := hourly(&up)
		defer s.Close()
		for i, step := range []struct {
			after time.Duration
			up    bool
			want  string
			takes time.Duration
		}{
			{0, true, "token-1", time.Second},
			{57 * time.Minute, true, "token-1", 0},
			{90 * time.Second, true, "token-1", 0}, // the renewal runs beside it
			{2 * time.Second, true, "token-2", 0},
			{3 * time.Hour, true, "token-3", time.Second}, // after a long wait
			{59 * time.Minute, false, "token-3", 0},
			{30 * time.Second, false, "token-3", 0}, // a failed renewal does not spoil it
			{25 * time.Second, false, "no token: test: down", time.Second},
			{0, true, "no token: test: down", 0},
			{3 * time.Second, true, "no token: test: down", 0}, // the third failure stands for 4 s
			{time.Second, true, "token-4", time.Second},
		} {
			time.Sleep(step.after)
			up.Store(step.up)
			began := time.Now()
			token, err := s.Token(t.Context(), nil)
			got := fmt.Sprint(err)
			if err == nil {
				got = token.Text()
			}
			if got != step.want || time.Since(began) != step.takes {
				t.Fatalf("step %d: %q after %v, want %q after %v", i, got, time.Since(began), step.want, step.takes)
			}
		}
	})
}

func TestJWTTellsItsLife(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		claims := base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp":%d}`, time.Now().Add(time.Hour).Unix()))
		if jwt, opaque := lifeOf("e30."+claims+".c2ln"), lifeOf("ya29.opaque"); jwt != time.Hour || opaque > 0 {
			t.Errorf("a JWT has %v, and an opaque token %v", jwt, opaque)
		}
	})
}

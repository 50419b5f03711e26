package heed_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/heed/heed"
)

func TestMaxTokensIsNotChargedWhereOutputIsCountedApart(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.answer = func(h *hit) *http.Response {
			parts := []string{`{"usage":{"input_tokens":12,"output_tokens":25}}`}
			for name, limit := range map[string]int{"Input-Tokens": 20000, "Output-Tokens": 4000, "Tokens": 24000} {
				parts = append(parts, fmt.Sprintf("Vendor-Ratelimit-%s-Limit: %d", name, limit), fmt.Sprintf("Vendor-Ratelimit-%s-Remaining: %d", name, limit-40),
					fmt.Sprintf("Vendor-Ratelimit-%s-Reset: 600ms", name))
			}
			return reply(200, parts...)(h)
		}
		c := w.caller()
		spread(30, 6, func(int) {
			c.succeed("POST /v1/messages", `{"model":"m","max_tokens":32000,"messages":[{"role":"user","content":"hi"}]}`)
		})
		w.wantHits(30)
		w.wantTime(0, 2*second)
	})
}

func TestARecordWithAModelFieldSharesTheWait(t *testing.T) {
	inWorlds(t, func(w *world) {
		w.answer = reply(429, "Retry-After: 600", "X-RateLimit-Limit-Requests: 5", "X-RateLimit-Remaining-Requests: 0", "X-RateLimit-Reset-Requests: 10m")
		c := w.caller(heed.WithMaxWait(time.Minute))
		for i := range 10 {
			_ = wantError[*heed.DeferredError](w.T, c.send("POST /phones", fmt.Sprintf(`{"model":"phone %d"}`, i)))
		}
		w.wantHits(1)
	})
}

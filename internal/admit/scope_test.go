package admit

import (
	"strconv"
	"testing"
	"time"

	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/replica"
	"github.com/heed/heed/verdict"
)

func TestIdleScopesWithQuotasMakeRoomAndPausedOnesStay(t *testing.T) {
	all := NewScopes(new(replica.Link))
	use := func(name string, do replica.ChangeFunc) {
		s, err := all.Open(name, "")
		if err != nil {
			t.Fatalf("scope %s: %v", name, err)
		}
		defer s.Close()
		if err := s.Update(t.Context(), do, nil); err != nil {
			t.Fatal(err)
		}
	}
	left := func(n float64) replica.ChangeFunc {
		return func(state *gate.State, now gate.Instant) {
			var ticket gate.Ticket
			state.Admit(new(gate.Request), &ticket, now)
			v := verdict.Verdict{Kind: verdict.OK, Quotas: []verdict.Quota{{Limit: 5000, Remaining: n, Reset: time.Hour, Step: time.Second}}}
			state.Observe(&ticket, &gate.Outcome{Verdict: &v}, now)
		}
	}
	use("spent", left(0))
	for i := range maxScopes + 1000 {
		use(strconv.Itoa(i), left(4999))
	}
	use("spent", func(state *gate.State, now gate.Instant) {
		if d, _ := state.Peek(gate.Route{}, now); d.Wait < 50*time.Minute {
			t.Errorf("a spent quota was forgotten: %+v", d)
		}
	})
}

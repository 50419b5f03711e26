package push

import (
	"os"
	"slices"
	"testing"

	"github.com/heed/heed/internal/push/pushtest"
	"github.com/heed/heed/internal/testenv"
)

func (r *rig) wantWaitingAt(endpoint string, lines []string, want ...string) {
	r.Helper()
	cfg := r.config(lines...)
	cfg.Engine.Endpoint = endpoint
	var got []string
	if _, err := Preview(r.Context(), cfg, func(url string) { got = append(got, url) }); err != nil || !slices.Equal(slices.Sorted(slices.Values(got)), want) {
		r.Fatalf("waiting for %s: %q, %v; want %q", endpoint, got, err, want)
	}
}

func TestEachEndpointHasItsOwnQueue(t *testing.T) {
	withRig(t, IndexNow, 100, func(r *rig) {
		r.push("", 0, pageA)
		r.wantWaitingAt(r.URL, []string{pageA})
		r.wantWaitingAt("https://other.test", []string{pageA}, pageA)
	})
}

// The shared queue has /old as submitted, and /waiting in the backlog.
func TestEachEndpointStartsFromTheSharedQueue(t *testing.T) {
	const old, waiting = pushtest.Site + "/old", pushtest.Site + "/waiting"
	withRig(t, IndexNow, 100, func(r *rig) {
		testenv.Must(t, os.CopyFS(r.cfg.Dir, os.DirFS("testdata/shared")))
		r.push("", 0, old, pageA)
		r.accepted(waiting, pageA)
		r.push("", 0, old, pageA)
		r.accepted()
		r.wantWaitingAt("https://other.test", []string{old, pageA}, pageA, waiting)
	})
}

package job

import (
	"testing"
	"time"
)

// Four times the workers bring half as many replies again, which is worth it only where they share syncs.
func TestWorkersThatWaitForTheDiskAreKeptForLessGain(t *testing.T) {
	for syncing, want := range map[time.Duration]bool{0: false, 4 * time.Second: true} {
		h := newWorkers(0).hostOf(&scope{})
		h.resize(step{size: 8, worked: 8 * time.Second, syncing: syncing, replies: 4000, took: 8 * time.Second}, time.Second)
		h.resize(step{size: 32, worked: 32 * time.Second, replies: 6000, took: 32 * time.Second}, time.Second)
		if kept := h.size >= 32; kept != want {
			t.Errorf("with %v spent on syncs, it has %d workers", syncing, h.size)
		}
	}
}

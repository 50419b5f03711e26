package admit

import (
	"container/list"
	"sync"
	"time"

	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/watch"
)

// Workers is a limit, local to the process, on requests in flight.
type Workers struct {
	// Within, unless nil, is a larger pool that each of these workers is one of.
	Within *Workers

	mu         sync.Mutex
	size, busy int
	waiting    list.List // of chan struct{}, which is closed when it is given a worker
}

// Resize sets the number of workers. Those that are busy beyond it finish first.
func (w *Workers) Resize(size int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.size = size
	w.handOut()
}

func (w *Workers) handOut() {
	for ; w.busy < w.size && w.waiting.Len() > 0; w.busy++ {
		close(w.waiting.Remove(w.waiting.Front()).(chan struct{}))
	}
}

// ask takes a worker and returns nil, or else returns a place in line.
func (w *Workers) ask() *list.Element {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.busy < w.size {
		w.busy++
		return nil
	}
	return w.waiting.PushBack(make(chan struct{}))
}

// giveBack undoes an ask, whether or not it has had its worker.
func (w *Workers) giveBack(place *list.Element) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if before := w.waiting.Len(); place != nil {
		if w.waiting.Remove(place); w.waiting.Len() < before {
			return
		}
	}
	w.busy--
	w.handOut()
}

func (p *Permit) takeWorker() error {
	for w := p.claim.Workers; ; w, p.pools = w.Within, p.pools+1 {
		if err := p.claim.interrupted(p.ctx); err != nil {
			p.freeWorker()
			return err
		} else if w == nil {
			return nil
		}
		if place := w.ask(); place != nil && !p.awaitWorker(place.Value.(chan struct{})) {
			w.giveBack(place)
			p.freeWorker()
			if err := p.claim.interrupted(p.ctx); err != nil {
				return err
			}
			return p.deny(watch.Wait{Decision: gate.Decision{Soft: true, Basis: gate.BasisConcurrency}})
		}
	}
}

func (p *Permit) awaitWorker(given <-chan struct{}) bool {
	var overdue <-chan time.Time
	if deadline := p.claim.Deadline; !deadline.IsZero() {
		overdue = time.After(time.Until(deadline))
	}
	select {
	case <-given:
		return true
	case <-overdue:
	case <-p.claim.Stop:
	case <-p.ctx.Done():
	}
	return false
}

func (p *Permit) freeWorker() {
	for w := p.claim.Workers; p.pools > 0; w, p.pools = w.Within, p.pools-1 {
		w.giveBack(nil)
	}
}

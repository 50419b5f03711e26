package job

import (
	"cmp"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heed/heed/internal/sqlitedb"
)

// A change that is in no hurry waits a moment for others to share its commit. A kill
// in that moment leaves a write uncertain, while a read is only sent again.
const writesLinger, readsLinger = time.Millisecond, 5 * time.Millisecond

// smallResult is the size of a result that takes hardly more room in the ledger than a brief one.
const smallResult = 2 << 10

// A change is what one item has for the ledger.
type change struct {
	entry   *entry
	fields  []byte // its result, or nil
	next    *entry // its follow-up, or nil
	reached string // see Outcome.Mark
	// brief, unless nil, is a result to store if there is no room for fields.
	brief func() []byte

	urgent bool // something waits for it
	intent bool // a write waits for it to be on the disk itself

	// Its fate goes to done, or else to the committer's onSaved if it has a call, or else nowhere.
	done chan error
	call *call
	err  error
}

// A committer writes the changes of concurrent items in shared transactions.
type committer struct {
	ledger   *ledger
	readers  sqlitedb.Readers
	makeRoom func()          // is called when a commit fails
	onSaved  func([]*change) // is called after each commit, whether or not it has worked

	mu      sync.Mutex
	changes []*change
	arrived chan struct{} // there are some
	hurry   chan struct{} // an urgent one is among them
	ended   chan struct{}

	failure  atomic.Pointer[error]
	noRoom   atomic.Pointer[error] // see Task.StorageFailed
	abridged []*change             // those whose brief results were stored
}

// startCommitter takes over the ledger until stop.
func startCommitter(l *ledger, linger time.Duration, makeRoom func(), onSaved func([]*change)) *committer {
	c := &committer{ledger: l, makeRoom: makeRoom, onSaved: onSaved, arrived: make(chan struct{}, 1), hurry: make(chan struct{}, 1), ended: make(chan struct{})}
	c.readers.Path = l.path
	go c.loop(linger)
	return c
}

// stop returns once all changes are committed, with the first failure.
func (c *committer) stop() error {
	close(c.arrived)
	<-c.ended
	return c.err()
}

// err returns the first failure. After one, no intent is accepted.
func (c *committer) err() error {
	if err := cmp.Or(c.failure.Load(), c.noRoom.Load()); err != nil {
		return *err
	}
	return nil
}

// save returns once ch is committed.
func (c *committer) save(ch *change) error {
	ch.done = make(chan error, 1)
	c.post(ch)
	return <-ch.done
}

// post numbers a change's entries and hands it over. It never waits.
func (c *committer) post(ch *change) {
	for _, e := range []*entry{ch.entry, ch.next} {
		if e != nil && e.seq == 0 {
			e.seq = c.ledger.nextSeq()
		}
	}
	if ch.next != nil && ch.next.marks&replacing == 0 {
		ch.next.parent = ch.entry.seq
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.changes = append(c.changes, ch); len(c.changes) == 1 {
		c.arrived <- struct{}{} // the last was taken before the changes were
	}
	if ch.urgent {
		select {
		case c.hurry <- struct{}{}:
		default:
		}
	}
}

func (c *committer) loop(linger time.Duration) {
	defer close(c.ended)
	var batch []*change
	timer := time.NewTimer(linger)
	defer timer.Stop()
	for range c.arrived {
		timer.Reset(linger)
		select {
		case <-c.hurry:
		case <-timer.C:
		}
		runtime.Gosched() // whoever is about to bring a change shares this commit
		c.mu.Lock()
		batch, c.changes = c.changes, batch[:0]
		c.mu.Unlock()
		c.commit(batch)
		for _, ch := range batch {
			if ch.done != nil {
				ch.done <- ch.err
			}
		}
		c.onSaved(batch)
		clear(batch)
	}
	for _, ch := range c.abridged {
		_ = c.write(ch) // otherwise its brief result stands
	}
}

func (c *committer) commit(batch []*change) {
	if c.failure.Load() == nil {
		c.readers.Allow(c.ledger.db)
		err := c.write(batch...)
		if err == nil {
			return
		}
		c.failure.Store(&err)
		c.ledger.keepLog()
		c.makeRoom()
	}
	c.salvage(batch)
}

// salvage spends the last of a full disk on the states of writes that have been
// answered, so that none ends up uncertain. Long replies wait until all are in.
func (c *committer) salvage(batch []*change) {
	var vital []*change
	for _, ch := range batch {
		switch {
		case ch.brief == nil && (ch.intent || ch.fields != nil): // not sent, or safe to send again
			ch.err = c.err()
			continue
		case len(ch.fields) > smallResult:
			c.abridged = append(c.abridged, new(*ch))
			ch.fields = ch.brief()
		}
		vital = append(vital, ch)
	}
	err := c.write(vital...)
	if err != nil {
		c.ledger.restartLog()
		err = c.write(vital...)
	}
	for _, ch := range vital {
		ch.err = err
	}
}

// write syncs only for an intent. If a power cut takes any other change, its
// item is sent again or is uncertain, and both are safe.
func (c *committer) write(batch ...*change) error {
	synced, counted := false, false
	for _, ch := range batch {
		synced, counted = synced || ch.intent, counted || ch.intent && !ch.entry.sentAt.IsZero()
	}
	err := c.ledger.transact(synced, func() error {
		for _, ch := range batch {
			err := c.ledger.put(ch.entry, ch.fields)
			if err == nil && ch.next != nil {
				err = c.ledger.put(ch.next, nil)
			}
			if err == nil && ch.reached != "" {
				err = c.ledger.putBookmark(ch.entry, ch.reached)
			}
			if err != nil {
				return err
			}
		}
		if counted {
			return c.ledger.countIntents()
		}
		return nil
	})
	if err == nil && counted {
		err = c.ledger.copyCount()
	}
	return err
}

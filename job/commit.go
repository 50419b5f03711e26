package job

import (
	"cmp"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/heed/heed/internal/sqlitedb"
)

// linger is how long a change that is in no hurry waits for others to share its commit.
const linger = time.Millisecond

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
	done   chan error
}

// A committer writes the changes of concurrent items in shared transactions.
type committer struct {
	ledger   *ledger
	readers  sqlitedb.Readers
	makeRoom func()
	changes  chan *change
	hurry    chan struct{} // an urgent change is among those
	ended    chan struct{}
	unsaved  atomic.Int64 // results that wait for their commit
	failure  atomic.Pointer[error]
	noRoom   atomic.Pointer[error] // see Task.StorageFailed
	abridged []*change             // those whose brief results were stored
}

// startCommitter takes over the ledger until stop. It calls makeRoom when a commit fails.
func startCommitter(l *ledger, makeRoom func()) *committer {
	c := &committer{ledger: l, makeRoom: makeRoom, changes: make(chan *change, 1024), hurry: make(chan struct{}, 1), ended: make(chan struct{})}
	c.readers.Path = l.path
	go c.loop()
	return c
}

// stop returns once all changes are committed, with the first failure.
func (c *committer) stop() error {
	close(c.changes)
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
	for _, e := range []*entry{ch.entry, ch.next} {
		if e != nil && e.seq == 0 {
			e.seq = c.ledger.nextSeq()
		}
	}
	if ch.next != nil && ch.next.marks&replacing == 0 {
		ch.next.parent = ch.entry.seq
	}
	if ch.fields != nil {
		c.unsaved.Add(1)
		defer c.unsaved.Add(-1)
	}
	c.post(ch)
	if ch.urgent {
		select {
		case c.hurry <- struct{}{}:
		default:
		}
	}
	return <-ch.done
}

// post hands over a change to an entry that has been saved before, and does not wait for it.
func (c *committer) post(ch *change) {
	ch.done = make(chan error, 1)
	c.changes <- ch
}

func (c *committer) loop() {
	defer close(c.ended)
	var batch []*change
	timer := time.NewTimer(linger)
	defer timer.Stop()
	for first := range c.changes {
		batch = append(batch[:0], first)
		timer.Reset(linger)
		select {
		case <-c.hurry:
		case <-timer.C:
		}
		runtime.Gosched() // whoever is about to bring a change shares this commit
		for range len(c.changes) {
			batch = append(batch, <-c.changes)
		}
		c.commit(batch)
		clear(batch)
	}
	for _, ch := range c.abridged {
		_ = c.write(ch) // otherwise its brief result stands
	}
}

func (c *committer) commit(batch []*change) {
	if c.failure.Load() == nil {
		c.readers.Allow(c.ledger.conn)
		err := c.write(batch...)
		if err == nil {
			for _, ch := range batch {
				ch.done <- nil
			}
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
		case ch.brief != nil && len(ch.fields) <= smallResult:
			vital = append(vital, ch)
		case ch.brief != nil:
			brief := *ch
			brief.fields = ch.brief()
			vital, c.abridged = append(vital, &brief), append(c.abridged, ch)
		case ch.intent, ch.fields != nil: // not sent, or safe to send again
			ch.done <- c.err()
		default:
			vital = append(vital, ch)
		}
	}
	err := c.write(vital...)
	if err != nil {
		c.ledger.restartLog()
		err = c.write(vital...)
	}
	for _, ch := range vital {
		ch.done <- err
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

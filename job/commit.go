package job

import (
	"runtime"
	"sync/atomic"
	"time"
)

// linger is how long a change that is in no hurry waits for others to share its commit.
const linger = time.Millisecond

// A change is what one item has for the ledger.
type change struct {
	entry  *entry
	fields []byte // its result, or nil
	next   *entry // its follow-up, or nil
	// brief, unless nil, is a result to store if there is no room for fields.
	brief func() []byte

	urgent bool // something waits for it
	intent bool // a write waits for it to be on the disk itself
	done   chan error
}

// A committer writes the changes of concurrent items in shared transactions.
type committer struct {
	ledger   *ledger
	makeRoom func()
	changes  chan *change
	ended    chan struct{}
	failure  atomic.Pointer[error]
}

// startCommitter takes over the ledger until stop. It calls makeRoom when a commit fails.
func startCommitter(l *ledger, makeRoom func()) *committer {
	c := &committer{ledger: l, makeRoom: makeRoom, changes: make(chan *change, 1024), ended: make(chan struct{})}
	go c.loop()
	return c
}

func (c *committer) stop() {
	close(c.changes)
	<-c.ended
}

// err returns the first failure. After one, no intent is accepted.
func (c *committer) err() error {
	if err := c.failure.Load(); err != nil {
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
	if ch.next != nil {
		ch.next.parent = ch.entry.seq
	}
	ch.done = make(chan error, 1)
	c.changes <- ch
	return <-ch.done
}

func (c *committer) loop() {
	defer close(c.ended)
	var batch []*change
	timer := time.NewTimer(linger)
	defer timer.Stop()
	for first := range c.changes {
		batch = append(batch[:0], first)
		timer.Reset(linger)
		for waiting := !first.urgent; waiting; {
			select {
			case ch := <-c.changes:
				batch = append(batch, ch)
				waiting = !ch.urgent
			case <-timer.C:
				waiting = false
			}
		}
		runtime.Gosched() // whoever is about to bring a change shares this commit
		for range len(c.changes) {
			batch = append(batch, <-c.changes)
		}
		c.commit(batch)
		clear(batch)
	}
}

func (c *committer) commit(batch []*change) {
	if c.err() == nil {
		err := c.write(batch...)
		if err == nil {
			for _, ch := range batch {
				ch.done <- nil
			}
			return
		}
		c.failure.Store(&err)
		c.makeRoom()
	}
	for _, ch := range batch {
		ch.done <- c.salvage(ch)
	}
}

// salvage does what it can for a change on a full disk, so that a write which
// has been answered does not end up uncertain.
func (c *committer) salvage(ch *change) error {
	if ch.intent {
		return c.err()
	}
	if c.write(ch) == nil {
		return nil
	}
	c.ledger.restartLog()
	err := c.write(ch)
	if err != nil && ch.brief != nil {
		ch.fields = ch.brief()
		err = c.write(ch)
	}
	return err
}

// write syncs only for an intent. If a power cut takes any other change, its
// item is sent again or is uncertain, and both are safe.
func (c *committer) write(batch ...*change) error {
	synced := false
	for _, ch := range batch {
		synced = synced || ch.intent
	}
	return c.ledger.transact(synced, func() error {
		for _, ch := range batch {
			err := c.ledger.put(ch.entry, ch.fields)
			if err == nil && ch.next != nil {
				err = c.ledger.put(ch.next, nil)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

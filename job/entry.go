package job

import "time"

// An entry is the ledger's record of one item, or of one page of it.
type entry struct {
	seq      uint32 // zero until it is first saved
	key      key
	content  uint64
	state    State
	page     int
	marks    marks
	standing standing
	traits

	parent    uint32 // the entry of the page before
	data      []byte // a follow-up's
	notBefore time.Time

	name     string
	attempts int
	status   int

	// sentAt is the intent. While it is set, a write may have been applied.
	sentAt         time.Time
	idempotencyKey string

	// scope is where the item was told to wait, and scopeUntil for how long.
	scope      string
	scopeUntil time.Time
}

type marks uint8

const (
	partial      marks = 1 << iota // it is done, and its reply had errors beside its results
	partialWrite                   // and it changes something
	mayBeDeleted                   // it is a DELETE that may have been applied
	replacing                      // see FollowUp.Replaces
	cutShort                       // see Outcome.CutShort
)

// isRoot reports the entry of an item of the input, and not of a follow-up.
func (e *entry) isRoot() bool { return e.page == 1 && e.marks&replacing == 0 }

// inDoubt reports a write that was in flight when a run ended, and has no key to make it safe.
func (e *entry) inDoubt() bool {
	return e.state == Pending && !e.sentAt.IsZero() && e.idempotencyKey == ""
}

// A round is one pass over the input, in as many runs as it takes.
type round struct {
	number     int
	shard      string
	pending    bool // items were, or may have been, when the last run ended
	finishedAt time.Time
	stuck      bool // see run.isStuck

	keptDone  int  // items that are done in the results that were set aside: see run.keepLastRound
	alternate bool // see Task.Alternate

	running bool   // a run with writes has begun, and has not ended
	intents uint64 // commits that had one, in all rounds
	store   string // the name of the one that knows of the waits on record
}

func toMillis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

func fromMillis(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms)
}

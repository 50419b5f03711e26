package job

import (
	"context"
	"time"

	"github.com/heed/heed"
)

// An Item is one unit of work, as the input gives it.
type Item struct {
	// ID names the item, and must be unique in the input. An item without one
	// is known by its Content and by how many like it came before.
	ID string
	// Numeric writes ID to the results as a JSON number, if it is one.
	Numeric bool
	// Label stands in the results for a missing ID. The default is "line-N".
	Label string
	// Line is where the item stands in the input. The default is its position.
	Line int
	// Source is a digest of the item as the input has it, by which a reader of a [Snapshot] can find it there again.
	Source uint64

	// Data is what the handler needs. It may hold credentials: it is kept only
	// in a private temporary file, for the length of the run.
	Data []byte
	// Content is what the item asks for and where, without credentials. Its
	// digest tells whether the item was edited between runs. Nil means Data.
	Content []byte
	// Doubts are the values in Content that may be credentials after all, and
	// Outline is Content without them. They matter when an item is replaced by one
	// with the same Outline: see [Config.SameRows]. Only digests of them are kept.
	Doubts  []string
	Outline []byte
	// Credential names the item's credential without revealing it: see [Summary.OtherCredential].
	Credential string
	// FormerContent and FormerOrder, unless empty, are the Content and Order that
	// the item had in a ledger of format 1. They go on choosing its shard.
	FormerContent []byte
	FormerOrder   string

	// Scope and Route are those of the item's request, from
	// [heed.Transport.Scope] and [heed.Transport.Route]. Items that agree in
	// both form a queue, and a queue that has to wait holds up no other.
	Scope, Route string
	// Order, unless empty, makes the items that share it run one at a time, in
	// input order. One that stays pending or uncertain holds back the rest.
	Order string
	// Last holds the item back until no other can go on, and none was put off.
	Last bool
	// Write marks an item that changes something on the server.
	Write bool
}

// A Handler does one item. Requests made with ctx, through a [heed.Transport],
// are the job's, which records a write's intent before it leaves.
//
// A handler may send any number of repeatable requests, one after the other,
// and one write that is not. It must not wait or retry, and must close each
// response. Handlers run concurrently.
type Handler func(ctx context.Context, task *Task) Outcome

// A Task is an item in the hands of a [Handler].
type Task struct {
	ID   string // the item's ID, or else its label
	Line int
	Data []byte // which must not be modified

	// FollowUp says that Data is a [FollowUp]'s.
	FollowUp bool
	// Page is 1 for an item of the input, 2 for its follow-up, and so on. One that replaces its parent has its number.
	Page int
	// Root is the Data of the input's item, which has the credentials that a
	// follow-up's own Data must not have.
	Root []byte

	// UncertainSince, unless zero, says that an earlier write of this item may
	// have been applied, and since when its outcome has been unknown. That
	// happens only with [Config.CheckUncertain]. The item stays uncertain unless
	// the handler finds it [Done] or [Exists], or calls [Task.Unapplied].
	UncertainSince time.Time

	// Overtaken says that the item is being retried after a later one with the
	// same [Item.Order] has been done. Sending it may undo that one.
	Overtaken bool

	// Control says that the item is a read that is done, and is sent again only to find out whether
	// its server is down. The job keeps nothing of the outcome, and nor should the handler.
	Control bool
	// Alternate flips each time that a round's results are set aside: see [Config.Again].
	// A handler that names files in its results keeps the two sets apart by it.
	Alternate bool
	// Round counts from 1.
	Round int

	// Mark is the latest [Outcome.Mark] of the item and its follow-ups. Since is what that was at the end of
	// the last round in which every item succeeded, so a handler can ask only for what is new.
	Mark, Since string

	// Report describes the latest request made with the handler's context.
	Report heed.Report

	call *call
}

// Unapplied records that the item's uncertain write is now known not to have
// been applied. The handler may then send it again, or leave it [Pending].
func (t *Task) Unapplied() error { return t.call.clearDoubt() }

// StorageFailed stops the run, since a file that the handler keeps cannot be
// written. No request leaves afterwards. The item's outcome is still recorded.
func (t *Task) StorageFailed(err *StorageError) {
	t.call.d.committer.noRoom.CompareAndSwap(nil, new(error(err)))
}

// Transferred adds to [Progress.Bytes] and [Progress.BytesToCome].
func (t *Task) Transferred(bytes, toCome int64) {
	t.call.d.meter.change(func(p *Progress) { p.Bytes, p.BytesToCome = p.Bytes+bytes, p.BytesToCome+toCome })
}

// A FollowUp is work that an item's reply calls for, such as its next page. It
// joins its parent's queue, and its result follows its parent's.
type FollowUp struct {
	// Data is kept in the ledger, so it must hold no credential: take those from
	// [Task.Root]. A follow-up that repeats the Data of an earlier one fails,
	// which ends a loop.
	Data []byte
	// NotBefore, unless zero, is when it may start, in this run or a later one. It has no worker until then.
	NotBefore time.Time
	// Replaces makes its result stand in the place of its parent's, as for the
	// polling of an accepted job. Its Data may then repeat its parent's.
	Replaces bool
}

// Package job runs durable work over a [heed.Transport]. A job survives being
// killed at any instant, accounts for every item, and never repeats a write
// that may have been applied.
//
// [Run] reads all the items first, then hands each to a [Handler], keeps the
// outcomes in an SQLite ledger, and writes them to a results file in input
// order. The same call again resumes.
package job

import (
	"fmt"
	"iter"
	"time"

	"github.com/heed/heed/store"
)

// A Config describes a job. Results, Items and Handle are required.
type Config struct {
	// Name labels the job in events and in [List]. The default is the base name of Results.
	Name string
	// Results is the path of the JSON Lines file that is written when a run
	// ends. The ledger lies beside it: see [LedgerPath].
	Results string
	// Items yields the input, once, before anything is sent. An item's slices
	// may be reused for the next. An error ends the run as an [InputError].
	Items iter.Seq2[Item, error]
	// Layout says how the input was read. It is kept for [Snapshot.Layout], so it must hold no credential.
	Layout string
	// Handle does one item.
	Handle Handler

	// Workers bounds the requests in flight. With zero, each host starts with 8
	// and gets more while that brings more replies, up to [MaxWorkers] in all.
	Workers int
	// MaxWait bounds each single wait, as [heed.Call.MaxWait] does. Zero leaves
	// that to the transport.
	MaxWait time.Duration
	// MaxFollowUpWait bounds how long a run waits for a follow-up's time, or for those of follow-ups that replace
	// one another together. Past it, the item is left to a later run. The default is MaxWait, or else no bound.
	MaxFollowUpWait time.Duration
	// Deadline, unless zero, is when to stop starting requests.
	Deadline time.Time
	// Stop, once closed, starts no further request and lets those in flight
	// finish. Cancelling the context cuts them off as well.
	Stop <-chan struct{}

	// InOrder starts each queue's items in input order even in an outage, which is otherwise probed with items from all over.
	InOrder bool
	// Limit, unless zero, runs only the first so many unfinished items.
	Limit int
	// Shard runs only a share of the input.
	Shard Shard
	// Again starts a new round, in which every item runs anew, if the last one
	// is finished, or has no writes and is held up only by bad credentials and dead
	// hosts. Its results stay at [LastRoundPath]. Again also allows writes that were sent before under another
	// id, or that StateDir knows from another job.
	Again bool
	// SameRows and NewRows say what new writes are that differ only in their
	// [Item.Doubts] from ones that were sent and have left the input: the same
	// items under another credential, or new ones. With neither, the job is
	// refused. The ledger keeps the answer, so it is needed once.
	SameRows, NewRows bool
	// RetryFailed makes the failed items pending.
	RetryFailed bool
	// KeepGoing fails each rejected item at once. Otherwise, when items from all over
	// a scope are rejected alike and none succeeds, they stay pending: see [Rejected].
	KeepGoing bool
	// CheckUncertain hands uncertain items to Handle too, for it to find out what
	// became of them: see [Task.UncertainSince].
	CheckUncertain bool
	// OnlyUncertain is CheckUncertain with the other items left alone.
	OnlyUncertain bool

	// StateDir, unless empty, is a folder in which jobs keep one-way digests of
	// their writes. A job that would repeat another's is refused, unless it has had Again.
	StateDir string
	// Store, unless nil, is where the job publishes its progress for [List].
	Store store.Store
	// Fleet says that other hosts share Store, and takes the run lock there too.
	Fleet bool

	// OnStart, unless nil, is called once the input has been checked against
	// the ledger, before anything is sent. An error ends the run with that error.
	OnStart func(Counts) error
	// OnProgress, unless nil, is called several times a second, never concurrently.
	OnProgress func(Progress)
	// OnFailure, unless nil, is called for each item that fails, never concurrently with itself.
	OnFailure func(line int, err error)
}

// A Shard is one of Count shares of an input, with Index counting from zero.
// The zero value is the whole input. An item stays in its share when the input
// is edited, and items with the same [Item.Order] are in the same share.
type Shard struct{ Index, Count int }

func (s Shard) String() string {
	if s.Count <= 1 {
		return "the whole input"
	}
	return fmt.Sprintf("shard %d/%d", s.Index, s.Count)
}

package job

import (
	"time"

	"github.com/heed/heed"
)

// Counts says where a job's items stand, over all the runs of its round.
type Counts struct {
	Total     int `json:"total"`
	Done      int `json:"done"`
	Exists    int `json:"exists,omitempty"`
	Failed    int `json:"failed"`
	Uncertain int `json:"uncertain"`
	Pending   int `json:"pending"`

	// Partial counts those of Done whose replies had errors beside their
	// results, and PartialWrites those of them that change something.
	Partial       int `json:"partial,omitempty"`
	PartialWrites int `json:"partial_writes,omitempty"`
	// CutShort counts those of Done that are so marked: see [Outcome.CutShort].
	CutShort int `json:"cut_short,omitempty"`
}

func (c *Counts) addMarks(m marks) {
	if m&partial != 0 {
		c.Partial++
	}
	if m&partialWrite != 0 {
		c.PartialWrites++
	}
	if m&cutShort != 0 {
		c.CutShort++
	}
}

func (c *Counts) add(state State, n int) {
	c.Total += n
	switch state {
	case Done:
		c.Done += n
	case Exists:
		c.Exists += n
	case Failed:
		c.Failed += n
	case Uncertain:
		c.Uncertain += n
	default:
		c.Pending += n
	}
}

// Progress is a snapshot of a run.
type Progress struct {
	Counts
	StartedAt time.Time `json:"started_at"`

	// The rest is about this run alone.
	Finished  int `json:"finished"`  // items
	Requests  int `json:"requests"`  // attempts
	Refusals  int `json:"refusals"`  // attempts that were limited, which is no error
	Errors    int `json:"errors"`    // attempts that met a server error or no reply
	Waits     int `json:"waits"`     // notable waits that were sat through
	Deferrals int `json:"deferrals"` // scopes whose wait did not fit, so that their items are left for a later run
	// Pages counts the items that had records, and Records those: see [Outcome.Records].
	Pages   int `json:"pages,omitempty"`
	Records int `json:"records,omitempty"`
	// Bytes have been downloaded, and BytesToCome are known to be left of the files under way: see [Task.Transferred].
	Bytes       int64 `json:"bytes,omitempty"`
	BytesToCome int64 `json:"-"`

	// Wait is the notable wait in force that ends last, or zero.
	Wait Wait `json:"wait,omitzero"`
}

func (p *Progress) move(from, to State, n int) {
	p.add(from, -n)
	p.add(to, n)
	if from == Pending && to != Pending {
		p.Finished += n
	}
}

// A Wait is a time during which a scope sends nothing. The fields are those of [heed.Event].
type Wait struct {
	Scope  string      `json:"scope"`
	Until  time.Time   `json:"until"`
	Basis  string      `json:"basis"`
	Source heed.Source `json:"source,omitempty"`
}

// A Summary says how a run ended.
type Summary struct {
	Progress
	EndedAt time.Time `json:"ended_at,omitzero"`

	// Reason is the gravest of the reasons why items are pending, and Cause is
	// the error behind it, if any. Reason is empty when nothing stopped the run,
	// though items may still be pending behind an uncertain one: see [Item.Order].
	Reason Reason `json:"reason,omitempty"`
	Cause  error  `json:"-"`
	// ResumeAt is the first time at which a deferred item can go on, or zero.
	ResumeAt time.Time `json:"resume_at,omitzero"`

	// LimitedBy is what held the run back for longest: [ByLimit], [ByWorkers], [ByServer] or nothing.
	LimitedBy string `json:"limited_by,omitempty"`

	// Absent counts the finished items that the input no longer has. The ledger
	// keeps them, and the results leave them out.
	Absent int `json:"absent,omitempty"`
	// LostLog reports that the ledger had lost part of its write-ahead log, so
	// that the writes which it had as pending were made uncertain.
	LostLog bool `json:"lost_log,omitempty"`
	// OtherCredential counts the items that earlier runs did under a credential that no item has now.
	OtherCredential int `json:"other_credential,omitempty"`
	// Round counts from 1: see [Config.Again].
	Round int `json:"round,omitempty"`
	// FinishedAt is when the round was left with nothing pending or uncertain, or zero.
	FinishedAt time.Time `json:"finished_at,omitzero"`
	// AlreadyFinished reports that it was so before this run, which sent nothing.
	AlreadyFinished bool `json:"already_finished,omitempty"`
}

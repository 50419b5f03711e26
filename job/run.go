package job

import (
	"cmp"
	"context"
	"path/filepath"
	"time"
)

// A run is one process's turn at a job.
type run struct {
	cfg    *Config
	lock   *Lock
	in     *input
	ledger *ledger
	meter  *Meter

	open      map[uint32]*entry          // by row: the entries that are pending or uncertain
	trails    map[uint32]map[uint64]bool // by row: see call.trail
	waits     map[string]time.Time       // by scope: see shareWaits
	bookmarks map[bookmarkKey]bookmark
	absent    int
	limitedBy string
	// elsewhere counts the items that were done under another credential.
	elsewhere int
	// interrupted says that the run was told to stop.
	interrupted bool
	// resumed says that the job had a ledger before this run.
	resumed bool
	// mayRepeat says that the job has been allowed writes that another has sent.
	mayRepeat bool
}

// Run runs or resumes a job. An error is a [*LockedError], an [*InputError], a
// [*StorageError], OnStart's, the context's or [heed.ErrStopped], and means
// that nothing was sent. Whatever stops the run later is in the summary.
func Run(ctx context.Context, cfg Config) (Summary, error) {
	if err := cfg.complete(); err != nil {
		return Summary{}, err
	}
	lock, err := Acquire(lockPath(cfg.Results), cfg.Name)
	if err != nil {
		return Summary{}, err
	}
	defer lock.Release()
	isNew, err := checkResults(cfg.Results)
	if err != nil {
		return Summary{}, err
	}
	sp, err := createSpool(spoolPath(cfg.Results))
	if err != nil {
		return Summary{}, err
	}
	defer sp.close()

	r := &run{
		cfg: &cfg, resumed: !isNew, mayRepeat: cfg.Again, lock: lock, in: newInput(sp, cfg.Shard),
		open: map[uint32]*entry{}, trails: map[uint32]map[uint64]bool{},
	}
	if err := r.in.load(ctx, &cfg); err != nil {
		return Summary{}, err
	}
	if cfg.Fleet && cfg.Store != nil && r.in.len > 0 {
		if err := lock.Extend(ctx, cfg.Store, r.in.identity(filepath.Base(cfg.Results))); err != nil {
			return Summary{}, err
		}
	}
	counts, err := r.begin(ctx)
	if err != nil {
		return Summary{}, err
	}
	defer r.ledger.close()
	defer r.ledger.unguardLog()
	defer r.recordWrites()
	return r.execute(ctx, counts)
}

// begin opens the ledger and matches it to the input, unless the job would repeat another's writes.
func (r *run) begin(ctx context.Context) (counts Counts, err error) {
	unlock, err := r.lockKnown()
	if err != nil {
		return counts, err
	}
	defer unlock()
	if r.resumed {
		err = r.recallKnown()
	} else {
		err = cmp.Or(r.refuseKnownWrites(), r.refuseFleetsWrites(ctx)) // now, so that a refusal leaves no ledger
	}
	if err != nil {
		return counts, err
	}
	if r.ledger, err = openLedger(LedgerPath(r.cfg.Results)); err != nil {
		return counts, err
	}
	if counts, err = r.resume(ctx); err == nil && r.in.writes {
		err = r.ledger.guardLog()
	}
	if err == nil {
		r.bookmarks, err = r.ledger.bookmarks()
	}
	if err == nil {
		err = r.claimWrites()
	}
	if err != nil {
		r.ledger.close()
	}
	return counts, err
}

func (r *run) execute(ctx context.Context, counts Counts) (Summary, error) {
	if r.cfg.OnStart != nil {
		if err := r.cfg.OnStart(counts); err != nil {
			return Summary{}, err
		}
	}
	r.in.slots, r.in.former, r.in.byRoute, r.in.scopes = nil, nil, nil, nil // nothing is looked up from here on

	defer r.claimInFleet(ctx)()
	r.meter = NewMeter(counts)
	end := r.meter.Publish(r.cfg.Store, r.cfg.Name, r.cfg.Results)
	r.dispatch(ctx)
	summary := r.close()
	end(summary)
	return summary, nil
}

// close writes the results, and records how the round stands.
func (r *run) close() Summary {
	round := &r.ledger.round
	finishedBefore := !round.finishedAt.IsZero()
	if s := r.meter.Summary(); s.Reason != StorageFailed {
		// The results come first, or a new round could begin before this one's were written.
		err := r.writeResults()
		// An input that came out empty by accident must not end the round.
		if err == nil && !finishedBefore && r.in.len > 0 {
			round.pending, round.finishedAt, round.stuck = s.Pending > 0, s.FinishedAt, r.isStuck(&s)
			err = r.ledger.transact(true, r.ledger.putRound)
		}
		if err != nil {
			r.meter.halt("", Outcome{Reason: StorageFailed, Err: err})
		}
	}
	s := r.meter.Summary()
	s.Round, s.Absent, s.FinishedAt, s.AlreadyFinished = round.number, r.absent, round.finishedAt, finishedBefore
	s.LostLog, s.OtherCredential, s.LimitedBy = r.ledger.lostIntents, r.elsewhere, r.limitedBy
	if s.Reason == StorageFailed {
		s.FinishedAt, s.AlreadyFinished = time.Time{}, false
	}
	if r.cfg.OnProgress != nil {
		r.cfg.OnProgress(s.Progress)
	}
	return s
}

// complete checks the settings and fills in the defaults.
func (cfg *Config) complete() (err error) {
	switch shard := cfg.Shard; {
	case cfg.Results == "" || cfg.Items == nil || cfg.Handle == nil:
		return badInput(0, "a job needs Results, Items and Handle")
	case cfg.Workers < 0 || cfg.Limit < 0:
		return badInput(0, "the workers and the limit cannot be negative")
	case shard != Shard{} && (shard.Index < 0 || shard.Index >= shard.Count):
		return badInput(0, "there is no shard %d/%d: they count from 0/N to N-1/N", shard.Index, shard.Count)
	}
	cfg.Name = cmp.Or(cfg.Name, filepath.Base(cfg.Results))
	cfg.CheckUncertain = cfg.CheckUncertain || cfg.OnlyUncertain
	cfg.Results, err = resolve(cfg.Results)
	return err
}

package job

import (
	"context"
	"encoding/json"
	"strings"
	"time"
)

// A host that cannot see a job's ledger would send all its writes again. So a
// job with writes leaves word in the fleet's store of where its ledger is.

type fleetRecord struct {
	Version int    `json:"version"`
	Host    string `json:"host"`
	Results string `json:"results"`
}

// updateFleet changes the job's record, as a [store.Change] would. A store that is out of reach is passed over, as for the lease.
func (r *run) updateFleet(ctx context.Context, change func(current []byte) []byte) {
	if r.lock.lease == nil || !r.in.writes {
		return
	}
	key := "writes/" + strings.TrimPrefix(r.lock.lease.key, "lock/")
	_ = update(ctx, r.cfg.Store, key, func(current []byte, _ time.Time) ([]byte, time.Duration, error) {
		return change(current), knownFor, nil
	})
}

// refuseFleetsWrites returns an error if this job, which has no ledger, has been run with another.
func (r *run) refuseFleetsWrites(ctx context.Context) (err error) {
	r.updateFleet(ctx, func(current []byte) []byte {
		var rec fleetRecord
		if err = nil; !r.mayRepeat && json.Unmarshal(current, &rec) == nil {
			err = badInput(0, "these writes were already given to the job with results in %s on %q: bring its ledger here to resume it, or %s",
				rec.Results, rec.Host, r.againAdvice())
		}
		return nil
	})
	return err
}

// claimInFleet leaves the word before anything is sent. end takes it back if nothing can have been applied.
func (r *run) claimInFleet(ctx context.Context) (end func()) {
	claim, _ := json.Marshal(fleetRecord{knownVersion, hostname(), r.cfg.Results}) // it is only text
	first := false
	r.updateFleet(ctx, func(current []byte) []byte {
		first = current == nil
		return claim
	})
	return func() {
		for n, row := range r.in.all() {
			if !first || row.is(write) && r.mayBeApplied(n, row) {
				return
			}
		}
		r.updateFleet(context.WithoutCancel(ctx), func([]byte) []byte { return []byte{} })
	}
}

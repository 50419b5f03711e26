package anqicms

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/anqicms/source"
	"github.com/heed/heed/job"
	"github.com/heed/heed/store"
)

const (
	turnPoll      = 250 * time.Millisecond
	doubtsVersion = 1
	doubtsKept    = 7 * 24 * time.Hour
	storeTimeout  = 2 * time.Second
)

// Shared is what imports have in common, by which those into one site take turns.
type Shared struct {
	StateDir string
	Store    store.Store
	Fleet    bool // other hosts share Store
}

// A turn is one import's sole use of a site. The site checks for a duplicate and
// then writes, with no lock between, so two writers can store one document twice.
type turn struct {
	Shared
	site string
	lock *job.Lock
	// doubts are the first writes that any import has sent and not heard the end of, by key.
	doubts map[string]doubt
}

// A doubt outlives the row that it began with, which may be edited, or be in another import too.
type doubt struct {
	Row      string    `json:"row"` // the one whose ledger has the write as uncertain
	Since    time.Time `json:"since"`
	Borrowed bool      `json:"borrowed,omitempty"` // another row sent it
}

type doubtsRecord struct {
	Version int              `json:"version"`
	Doubts  map[string]doubt `json:"doubts"`
}

// takeTurn waits for any other import into the site to end. Unless the outcome is Done, it has not.
func (im *Importer) takeTurn(ctx context.Context) job.Outcome {
	// A site has one token, and may have several addresses.
	t := &turn{Shared: im.Shared, site: source.Digest("import/" + im.Site.Token)}
	for began, first := time.Now(), true; ; first = false {
		err := t.try(ctx)
		locked, isLocked := errors.AsType[*job.LockedError](err)
		if err == nil {
			im.turn = t
			return job.Outcome{State: job.Done}
		} else if !isLocked {
			return job.Outcome{State: job.Pending, Reason: job.StorageFailed, Err: err}
		}
		if first {
			im.tell("waiting for another import into this site to end (%s)", locked.Holder)
		}
		if o := im.wait(ctx, began, time.Now().Add(turnPoll), errors.New("another import into this site is running")); o.State != job.Done {
			return o
		}
	}
}

// wait goes on with a wait that began earlier, within the bounds of the run. Unless the outcome is Done, it was cut short.
func (im *Importer) wait(ctx context.Context, began, until time.Time, why error) job.Outcome {
	call := heed.CallFrom(ctx)
	if im.MaxWait != 0 && until.Sub(began) > im.MaxWait || !call.Deadline.IsZero() && until.After(call.Deadline) {
		return job.Outcome{State: job.Pending, Reason: job.Deferred, RetryAt: until, Err: why}
	}
	select {
	case <-time.After(time.Until(until)):
		return job.Outcome{State: job.Done}
	case <-call.Stop:
	case <-ctx.Done():
	}
	return job.Outcome{State: job.Pending, Reason: job.Stopped, Err: heed.ErrStopped}
}

func (t *turn) try(ctx context.Context) error {
	dir := filepath.Join(t.StateDir, "imports")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return &job.StorageError{Path: dir, Err: err}
	}
	lock, err := job.Acquire(filepath.Join(dir, t.site+".lock"), "import")
	if err != nil {
		return err
	}
	if t.Fleet {
		err = lock.Extend(ctx, t.Store, "import/"+t.site)
	}
	if err == nil {
		err = t.read(ctx)
	}
	if t.lock = lock; err != nil {
		lock.Release()
	}
	return err
}

// update gives up on a store that is out of reach: the ledger still guards this import's own rows.
func (t *turn) update(ctx context.Context, change store.Change) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	if t.Store != nil && t.Store.Update(ctx, "import/"+t.site, change) != nil {
		t.Store = nil
	}
}

func (t *turn) read(ctx context.Context) error {
	var stored doubtsRecord
	t.update(ctx, func(current []byte, _ time.Time) ([]byte, time.Duration, error) {
		_ = json.Unmarshal(current, &stored) // there may be none
		return nil, 0, nil
	})
	if stored.Version > doubtsVersion {
		return fmt.Errorf("cannot take turns with other imports: %w", store.ErrNewerFormat)
	}
	t.doubts = map[string]doubt{}
	for key, d := range stored.Doubts {
		if time.Since(d.Since) < doubtsKept {
			t.doubts[key] = d
		}
	}
	return nil
}

// setDoubt records a doubt about a key, or ends it if the doubt is zero.
func (t *turn) setDoubt(ctx context.Context, key string, d doubt) {
	if t.doubts[key] == d {
		return
	}
	if t.doubts[key] = d; d.Row == "" {
		delete(t.doubts, key)
	}
	t.update(ctx, func([]byte, time.Time) ([]byte, time.Duration, error) {
		next, err := json.Marshal(doubtsRecord{doubtsVersion, t.doubts})
		return next, doubtsKept, err
	})
}

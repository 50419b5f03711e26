package job

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/heed/heed/store"
)

const (
	statusVersion  = 1
	statusPrefix   = "job/"
	statusInterval = time.Second
	statusStale    = 6 * time.Second
	statusKept     = 7 * 24 * time.Hour
)

// A Status is what a job last published about itself.
type Status struct {
	Name    string `json:"name"`
	Results string `json:"results,omitempty"`
	Host    string `json:"host"`
	PID     int    `json:"pid"`
	// Running is false for a run that has ended, and for one that was killed,
	// which has no EndedAt.
	Running   bool      `json:"running"`
	UpdatedAt time.Time `json:"updated_at"`
	Summary
}

func (s *Status) key() string {
	return fmt.Sprintf("%s%x", statusPrefix, keyOf([]byte(s.Host+"\x00"+s.Name+"\x00"+s.Results)))
}

type statusRecord struct {
	Version  int    `json:"version"`
	PIDSpace string `json:"pid_space,omitempty"`
	Status
}

// List returns the jobs that have used st in the last week, the latest first.
func List(ctx context.Context, st store.Store) ([]Status, error) {
	records, err := st.List(ctx, statusPrefix)
	if err != nil {
		return nil, err
	}
	now, err := st.Now(ctx)
	if err != nil {
		return nil, err
	}
	var jobs []Status
	for _, text := range records {
		var rec statusRecord
		err := json.Unmarshal(text, &rec)
		if rec.Version > statusVersion {
			return nil, fmt.Errorf("cannot read a job's status: %w", store.ErrNewerFormat)
		} else if err == nil {
			rec.Running = rec.EndedAt.IsZero() && now.Sub(rec.UpdatedAt) < statusStale && !rec.killedHere()
			jobs = append(jobs, rec.Status)
		}
	}
	slices.SortFunc(jobs, func(a, b Status) int { return b.StartedAt.Compare(a.StartedAt) })
	return jobs, nil
}

// Publish shows the meter's progress to [List], under a job's name and results
// file (which may be empty), until end is called with the run's summary. A
// store that is nil or out of reach is no error.
func (m *Meter) Publish(st store.Store, name, results string) (end func(Summary)) {
	if st == nil {
		return func(Summary) {}
	}
	self := Status{Name: name, Results: results, Host: hostname(), PID: os.Getpid()}
	key := self.key()
	publish := func(ctx context.Context, s Summary) {
		_ = update(ctx, st, key, func(_ []byte, now time.Time) ([]byte, time.Duration, error) {
			rec := statusRecord{statusVersion, pidSpace(), self}
			rec.Summary, rec.UpdatedAt = s, now
			text, err := json.Marshal(rec)
			return text, statusKept, err
		})
	}
	progress := func(ctx context.Context) { publish(ctx, Summary{Progress: m.Progress()}) }
	var first sync.WaitGroup
	first.Go(func() { progress(context.Background()) })
	stop := every(statusInterval, progress)
	return func(s Summary) {
		stop()
		first.Wait()
		publish(context.Background(), s)
	}
}

// PublishSettled shows [List] that [Settle] has given n of a job's uncertain
// items the given state. As for [Meter.Publish], a store that is out of reach is no error.
func PublishSettled(ctx context.Context, st store.Store, results string, state State, n int) {
	path, _ := resolve(results)
	self := Status{Name: filepath.Base(results), Results: path, Host: hostname()}
	_ = update(ctx, st, self.key(), func(current []byte, now time.Time) ([]byte, time.Duration, error) {
		var rec statusRecord
		if json.Unmarshal(current, &rec) != nil || rec.Version != statusVersion || rec.Uncertain < n {
			return nil, 0, nil
		}
		rec.add(Uncertain, -n)
		if rec.add(state, n); rec.Pending+rec.Uncertain == 0 {
			rec.FinishedAt, rec.Reason = now, ""
		}
		text, err := json.Marshal(rec)
		return text, statusKept, err
	})
}

package batch

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/heed/heed/job"
)

// maxCauses bounds how many different causes of failure are counted.
const maxCauses = 100

// Findings are what a person may want to be told about a batch.
type Findings struct {
	// Elsewhere counts the rows for other origins than Base's, which go without its credentials.
	Elsewhere int

	// The rest is about this run's replies.
	Unfetched  int       // had a next page that was not fetched
	Incomplete int       // were to writes that are done, and could not be kept
	Redacted   int       // echoed a credential
	Failures   []Failure // the commonest first
	Doubt      error     // why the latest check that settled nothing did not
}

// A Failure is one cause, and the items that failed for it.
type Failure struct {
	Cause string
	Count int
	Line  int // the first of them
}

// Findings returns what has been found so far.
func (b *Batch) Findings() Findings {
	b.tally.mu.Lock()
	defer b.tally.mu.Unlock()
	found := b.tally.found
	found.Elsewhere = int(b.elsewhere.Load())
	found.Failures = slices.SortedFunc(maps.Values(b.tally.failures), func(x, y Failure) int {
		return cmp.Or(y.Count-x.Count, x.Line-y.Line)
	})
	return found
}

// A tally adds up exchanges.
type tally struct {
	mu       sync.Mutex
	found    Findings
	failures map[string]Failure
}

func (t *tally) doubt(outcome job.Outcome) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if outcome.State == job.Uncertain {
		t.found.Doubt = outcome.Err
	}
}

func (t *tally) add(x *exchange) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if x.unfetched {
		t.found.Unfetched++
	}
	if x.incomplete {
		t.found.Incomplete++
	}
	if x.redacted {
		t.found.Redacted++
	}
}

// CountFailure adds a failed item to the findings. It suits [job.Config.OnFailure].
func (b *Batch) CountFailure(line int, err error) { b.tally.count(line, err) }

func (t *tally) count(line int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	cause := err.Error()
	if f, known := t.failures[cause]; known || len(t.failures) < maxCauses {
		t.failures[cause] = Failure{cause, f.Count + 1, min(cmp.Or(f.Line, line), line)}
	}
}

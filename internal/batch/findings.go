package batch

import (
	"cmp"
	"slices"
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
func (b *Batch) Findings() (found Findings) {
	b.note(func(f *Findings) { found, found.Failures = *f, slices.Clone(f.Failures) })
	slices.SortFunc(found.Failures, func(x, y Failure) int { return cmp.Or(y.Count-x.Count, x.Line-y.Line) })
	return found
}

func (b *Batch) note(change func(*Findings)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change(&b.found)
}

// CountFailure adds a failed item to the findings. It suits [job.Config.OnFailure].
func (b *Batch) CountFailure(line int, err error) {
	cause := err.Error()
	b.note(func(found *Findings) {
		if i := slices.IndexFunc(found.Failures, func(f Failure) bool { return f.Cause == cause }); i >= 0 {
			f := &found.Failures[i]
			f.Count, f.Line = f.Count+1, min(f.Line, line)
		} else if len(found.Failures) < maxCauses {
			found.Failures = append(found.Failures, Failure{cause, 1, line})
		}
	})
}

package batch

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"

	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/job"
)

// A mistyped path answers "no" to everything, which would send applied writes
// again. A mistyped filter is ignored and answers "yes" to everything, which
// would pass lost writes for done. So an answer counts only once the check is
// known to be able to give the other one.

// maxWitnesses is how many applied writes a check may miss before it is given up.
const maxWitnesses = 3

var (
	errFindsAnything = errors.New("--check also finds a write that was never sent, so its yes shows nothing: correct its URL or --check-field")
	errFindsNothing  = errors.New("--check does not find writes that are known to be done either, so its no shows nothing: correct its URL or --check-field")
	errNoWitness     = errors.New("--check did not find it, but the job has no applied write to try the check on: if you are sure of its URL, add --trust-check")
)

// A claim is that the check can give one answer about one kind of write.
type claim struct {
	origin, method string
	found          bool
}

func claimAbout(write *row, found bool) claim {
	return claim{secret.Origin(write.url), write.method, found}
}

// believe returns nil if the check's answer about write can be acted on, and otherwise the write's outcome.
func (b *Batch) believe(ctx context.Context, task *job.Task, write *row, found bool) *job.Outcome {
	b.shown.Store(claimAbout(write, found), true)
	opposite := claimAbout(write, !found)
	if _, ok := b.shown.Load(opposite); ok || b.opts.Check.Trusted {
		return nil
	}
	prove := b.findApplied
	if found {
		prove = b.missInvented
	}
	doubt := prove(ctx, task, write)
	if doubt == nil {
		b.shown.Store(opposite, true)
	}
	return doubt
}

// missInvented asks about a write that does not exist. Any reply but a yes will do, since the API may not take its id.
func (b *Batch) missInvented(ctx context.Context, task *job.Task, write *row) *job.Outcome {
	id := strconv.Itoa(1e9 + rand.IntN(1e9)) //nolint:gosec // no secret depends on it
	invented := *write
	invented.cell = func(string) string { return id }
	found, unclear := b.ask(ctx, task, &invented)
	switch {
	case found:
		return &job.Outcome{State: job.Uncertain, Err: errFindsAnything}
	case unclear != nil && unclear.State == job.Pending:
		return unclear
	}
	return nil
}

// findApplied asks about writes like this one that are done.
func (b *Batch) findApplied(ctx context.Context, task *job.Task, write *row) *job.Outcome {
	cause, asked := errNoWitness, 0
	for data := range task.Applied() {
		witness, err := b.parse(data)
		if err != nil || claimAbout(&witness, true) != claimAbout(write, true) {
			continue
		}
		found, unclear := b.ask(ctx, task, &witness)
		if found || unclear != nil && unclear.State == job.Pending {
			return unclear
		}
		if cause, asked = errFindsNothing, asked+1; asked == maxWitnesses {
			break
		}
	}
	return &job.Outcome{State: job.Uncertain, Err: cause}
}

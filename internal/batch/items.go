package batch

import (
	"errors"
	"iter"
	"runtime"
	"slices"
	"sync"

	"github.com/heed/heed/internal/input"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/internal/wire"
	"github.com/heed/heed/job"
)

// chunkBytes is how much of the input one goroutine takes at a time.
const chunkBytes = 32 << 10

// A chunk is neighbouring rows on their way to being items.
type chunk struct {
	text  []byte
	items []job.Item
	rows  []sighting // one for each item
	err   error      // what follows the items
	ready chan struct{}
}

// errEnough ends the reading, once the items are no longer wanted.
var errEnough = errors.New("no more items are wanted")

// Items yields the job's items. A bad row ends them with an error that names its line.
//
// A resumed job reads every row again before it can send, so rows are parsed
// on several cores.
func (b *Batch) Items(f *input.File) iter.Seq2[job.Item, error] {
	return func(yield func(job.Item, error) bool) {
		var parsing sync.WaitGroup
		defer parsing.Wait()
		ahead := []*chunk{newChunk(0)} // the last is being filled
		// pass has that one parsed, and yields all but the last keep.
		pass := func(keep int) error {
			c := ahead[len(ahead)-1]
			next := newChunk(len(c.items))
			parsing.Go(func() { b.describe(f, c) })
			for ; len(ahead) > keep; ahead = slices.Delete(ahead, 0, 1) {
				if !ahead[0].deliver(&b.census, yield) {
					return errEnough
				}
			}
			ahead = append(ahead, next)
			return nil
		}
		err := b.eachRow(f, func(r InputRow) error {
			c := ahead[len(ahead)-1]
			if r.fault != nil {
				return r.fault
			}
			c.text = append(c.text, r.data...)
			c.items = append(c.items, job.Item{Line: r.Line, Data: c.text[len(c.text)-len(r.data):]})
			switch {
			case len(c.text) < chunkBytes:
				return nil
			case b.census.rows == 0, len(c.text) > 8*chunkBytes: // the first row settles b.home for the rest, and a huge row needs the memory
				return pass(0)
			}
			return pass(2 * min(runtime.GOMAXPROCS(0), 8))
		})
		if !errors.Is(err, errEnough) {
			ahead[len(ahead)-1].err = err
			_ = pass(0) // nothing follows
		}
	}
}

func newChunk(rows int) *chunk {
	return &chunk{text: make([]byte, 0, chunkBytes+1024), items: make([]job.Item, 0, rows+rows/8), ready: make(chan struct{})}
}

// describe fills in c's items, as far as the first bad row.
func (b *Batch) describe(f *input.File, c *chunk) {
	defer close(c.ready)
	contents := make([]byte, 0, len(c.text))
	c.rows = make([]sighting, 0, len(c.items))
	for i := range c.items {
		item := &c.items[i]
		r, req, err := b.checkLine(f, item.Line, item.Data)
		if err != nil {
			c.items, c.err = c.items[:i], err
			return
		}
		if contents = b.identify(item, &r, contents); cap(contents) < 256 {
			contents = make([]byte, 0, chunkBytes)
		}
		item.ID, item.Numeric, item.Credential = r.name(), r.hasNumericID(), secret.FingerprintWith(req, r.fields)
		c.rows = append(c.rows, sightingOf(&r, req, len(item.Doubts) > 0))
		item.Scope, item.Route = b.opts.Transport.Scope(req), b.opts.Transport.Route(req)
		item.Write, item.Source = !wire.Reads(r.method), sourceOf(item.Data)
	}
}

func (c *chunk) deliver(seen *census, yield func(job.Item, error) bool) bool {
	<-c.ready
	for i, item := range c.items {
		if seen.add(c.rows[i]); !yield(item, nil) {
			return false
		}
	}
	if c.err != nil {
		yield(job.Item{}, c.err)
	}
	return c.err == nil
}

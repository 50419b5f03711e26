package batch

import (
	"iter"
	"runtime"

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

// Items yields the job's items. A bad row ends them with an error that names its line.
//
// A resumed job reads every row again before it can send, so rows are parsed
// on several cores.
func (b *Batch) Items(f *input.File) iter.Seq2[job.Item, error] {
	return func(yield func(job.Item, error) bool) {
		lines, err := b.lines(f)
		if err != nil {
			yield(job.Item{}, err)
			return
		}
		var ahead []*chunk
		defer func() {
			for _, c := range ahead {
				<-c.ready
			}
		}()
		// drain yields all but the last keep chunks, and reports whether to go on.
		drain := func(keep int) bool {
			for ; len(ahead) > keep; ahead = ahead[1:] {
				if !ahead[0].deliver(&b.census, yield) {
					return false
				}
				ahead[0] = nil
			}
			return true
		}
		first := true
		for c := range chunks(lines) {
			// The first row settles b.home for the rest, and a huge row needs the memory.
			keep := 2 * min(runtime.GOMAXPROCS(0), 8)
			if first || len(c.text) > 8*chunkBytes {
				first, keep = false, 0
			}
			go b.describe(f, c)
			if ahead = append(ahead, c); !drain(keep) {
				return
			}
		}
		drain(0)
	}
}

// chunks copies lines into chunks, whose items have only Line and Data.
func chunks(lines iter.Seq2[input.Line, error]) iter.Seq[*chunk] {
	return func(yield func(*chunk) bool) {
		c := &chunk{ready: make(chan struct{})}
		for line, err := range lines {
			if c.err = err; err != nil {
				break
			}
			start := len(c.text)
			c.text = append(c.text, line.Text...)
			c.items = append(c.items, job.Item{Line: line.Number, Data: c.text[start:]})
			if len(c.text) >= chunkBytes {
				rows := len(c.items)
				if !yield(c) {
					return
				}
				c = &chunk{text: make([]byte, 0, chunkBytes+1024), items: make([]job.Item, 0, rows+rows/8), ready: make(chan struct{})}
			}
		}
		yield(c)
	}
}

// describe fills in c's items, as far as the first bad row.
func (b *Batch) describe(f *input.File, c *chunk) {
	defer close(c.ready)
	contents := make([]byte, 0, len(c.text))
	c.rows = make([]sighting, 0, len(c.items))
	for i := range c.items {
		item := &c.items[i]
		r, req, err := b.checkLine(f, input.Line{Number: item.Line, Text: item.Data})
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

package journal

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/verdict"
)

const (
	// keptApart is how many alike events of a flush get entries of their own,
	// unless they are routine: enough to keep some request ids from a storm.
	keptApart = 8
	// maxPending bounds each stream's entries between flushes.
	maxPending = 2000
)

// A Writer adds one process's events to the journal.
type Writer struct {
	dir    string
	pid    int
	failed func(error)

	urgent     chan struct{}
	stop, done chan struct{}

	mu      sync.Mutex
	pending batch
}

// A batch is the events since the last flush.
type batch struct {
	alike   map[likeness]*group
	entries map[string][]*Entry // by stream
	dropped int                 // notable events for which there was no room
}

func newBatch() batch { return batch{alike: map[likeness]*group{}, entries: map[string][]*Entry{}} }

// A likeness is what events must have in common to be counted together.
type likeness struct {
	second                               int64
	kind                                 heed.EventKind
	level                                slog.Level
	scope, origin, operation, job, basis string
	source                               heed.Source
	status                               int
	verdict                              verdict.Kind
}

type group struct {
	last *Entry
	room int // for more entries
}

// NewWriter starts a writer on the journal in dir, which it creates when there
// is something to write. A journal that cannot be written must not stop the
// work, so failed is told of the first such error and that is all.
func NewWriter(dir string, failed func(error)) *Writer {
	var once sync.Once
	w := &Writer{
		dir: dir, pid: os.Getpid(), pending: newBatch(),
		failed: func(err error) { once.Do(func() { failed(err) }) },
		urgent: make(chan struct{}, 1), stop: make(chan struct{}), done: make(chan struct{}),
	}
	go w.run()
	return w
}

// Record notes an event. It never waits for the disk.
func (w *Writer) Record(e heed.Event) {
	w.mu.Lock()
	w.pending.add(&e, w.pid)
	w.mu.Unlock()
	if e.Level >= slog.LevelInfo { // someone may be about to ask why, or to kill the process
		select {
		case w.urgent <- struct{}{}:
		default:
		}
	}
}

func (b *batch) add(e *heed.Event, pid int) {
	key := likeness{e.Time.Unix(), e.Kind, e.Level, e.Scope, e.Origin, e.Operation, e.Job, e.Basis, e.Source, e.Status, e.Verdict}
	g := b.alike[key]
	if g != nil && g.room == 0 {
		g.last.absorb(e)
		return
	}
	entry := NewEntry(*e, pid)
	stream, room := notableStream, keptApart
	if entry.Routine() {
		stream, room = routineStream, 1
	}
	if len(b.entries[stream]) == maxPending {
		if stream == notableStream {
			b.dropped++
		}
		return
	}
	if g == nil {
		g = &group{room: room}
		b.alike[key] = g
	}
	g.last, g.room = &entry, g.room-1
	b.entries[stream] = append(b.entries[stream], &entry)
}

// Close writes what is pending and stops the writer.
func (w *Writer) Close() error {
	close(w.stop)
	<-w.done
	return nil
}

func (w *Writer) run() {
	defer close(w.done)
	defer w.flush()
	urgent := w.urgent
	for {
		nextSecond := time.Now().Truncate(time.Second).Add(time.Second)
		select {
		case <-w.stop:
			return
		case <-urgent:
			urgent = nil // once a second, so that a storm is still summed up
		case <-time.After(time.Until(nextSecond)):
			urgent = w.urgent
		}
		w.flush()
	}
}

func (w *Writer) flush() {
	w.mu.Lock()
	b := w.pending
	w.pending = newBatch()
	w.mu.Unlock()

	if b.dropped > 0 {
		notice := NewEntry(heed.Event{
			Time: time.Now(), Kind: heed.EventAdvice, Level: slog.LevelWarn,
			Message: fmt.Sprintf("%d events came too fast to be written to the journal", b.dropped),
		}, w.pid)
		b.entries[notableStream] = append(b.entries[notableStream], &notice)
	}
	for stream, entries := range b.entries {
		if err := appendLines(w.dir, stream, encode(entries)); err != nil {
			w.failed(err)
		}
	}
}

func encode(entries []*Entry) []byte {
	var lines []byte
	for _, entry := range entries {
		if line, err := json.Marshal(entry); err == nil { // only a pace that is no number can fail
			lines = append(append(lines, line...), '\n')
		}
	}
	return lines
}

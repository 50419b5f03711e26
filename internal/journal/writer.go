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

	writing sync.Mutex // held through a flush

	mu      sync.Mutex
	alike   map[likeness][]*Entry // since the last flush, or nil
	entries map[string][]*Entry   // the same, by stream
	dropped int                   // notable events for which there was no room
	timer   *time.Timer           // for the next flush
	hurried time.Time             // the last second in which a flush was brought forward
}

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

// NewWriter returns a writer on the journal in dir, which it creates when there
// is something to write. A journal that cannot be written must not stop the
// work, so failed is told of the first such error and that is all.
func NewWriter(dir string, failed func(error)) *Writer {
	var once sync.Once
	return &Writer{dir: dir, pid: os.Getpid(), failed: func(err error) { once.Do(func() { failed(err) }) }}
}

// Record notes an event, to be written when this second ends. It never waits for the disk.
func (w *Writer) Record(e heed.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.alike == nil {
		w.alike, w.entries = map[likeness][]*Entry{}, map[string][]*Entry{}
		w.timer = time.AfterFunc(time.Second-time.Duration(time.Now().Nanosecond()), w.flush)
	}
	w.add(&e)
	// Someone may be about to ask why, or to kill the process. Once a second, so that a storm is still summed up.
	if second := e.Time.Truncate(time.Second); e.Level >= slog.LevelInfo && second.After(w.hurried) {
		w.hurried = second
		w.timer.Reset(0)
	}
}

func (w *Writer) add(e *heed.Event) {
	key := likeness{e.Time.Unix(), e.Kind, e.Level, e.Scope, e.Origin, e.Operation, e.Job, e.Basis, e.Source, e.Status, e.Verdict}
	alike := w.alike[key]
	if n := len(alike); n == keptApart || n > 0 && alike[0].Routine() {
		alike[n-1].absorb(e)
		return
	}
	entry, stream := NewEntry(*e, w.pid), notableStream
	if entry.Routine() {
		stream = routineStream
	}
	if len(w.entries[stream]) < maxPending {
		w.alike[key], w.entries[stream] = append(alike, &entry), append(w.entries[stream], &entry)
	} else if stream == notableStream {
		w.dropped++
	}
}

// Close writes what is pending.
func (w *Writer) Close() error {
	w.flush()
	return nil
}

func (w *Writer) flush() {
	w.writing.Lock()
	defer w.writing.Unlock()
	w.mu.Lock()
	streams, dropped := w.entries, w.dropped
	w.alike, w.entries, w.dropped = nil, nil, 0
	w.mu.Unlock()

	if dropped > 0 {
		streams[notableStream] = append(streams[notableStream], new(NewEntry(heed.Event{
			Time: time.Now(), Kind: heed.EventAdvice, Level: slog.LevelWarn,
			Message: fmt.Sprintf("%d events came too fast to be written to the journal", dropped),
		}, w.pid)))
	}
	for stream, entries := range streams {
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

package journal

import (
	"errors"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/store"
	"github.com/heed/heed/verdict"
)

var noon = time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)

func response(status int, kind verdict.Kind) heed.Event {
	return heed.Event{Time: noon, Kind: heed.EventResponse, Level: slog.LevelDebug, Scope: "s", Status: status, Verdict: kind, Source: heed.SourceOrigin}
}

func wait(job string) heed.Event {
	return heed.Event{
		Time: noon, Kind: heed.EventWait, Level: slog.LevelInfo, Scope: "s", Job: job, Batch: "b7", Attempt: 2,
		Wait: 90 * time.Second, Basis: "Retry-After", Source: heed.SourceProxy,
	}
}

func write(t *testing.T, dir string, events ...heed.Event) {
	t.Helper()
	w := NewWriter(dir, func(err error) { t.Error(err) })
	for _, e := range events {
		w.Record(e)
	}
	w.Close()
}

func everything(*Entry) bool { return true }

func read(t *testing.T, r *Reader) (entries []*Entry, events int) {
	t.Helper()
	entries, err := r.Read(everything)
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range entries {
		events += e.Count
	}
	return entries, events
}

func TestLines(t *testing.T) {
	told := response(429, verdict.Limited)
	told.Header = http.Header{"Retry-After": {"2"}}
	exact := response(429, verdict.Limited)
	if exact.Header = (http.Header{"Retry-After-Ms": {"5"}}); NewEntry(exact, 1).NoRetryAfter {
		t.Error("a wait in milliseconds is taken for none")
	}
	for want, event := range map[string]heed.Event{
		`wait       s  1m30s, until 2030-01-02T12:01:30Z (Retry-After, from the proxy)  job='a\x1b[2J'  batch=b7  attempt=2`: wait("a\x1b[2J"),
		`limited    s  429 Too Many Requests, from the server`:                                                               told,
		`limited    s  429 Too Many Requests, from the server  [no Retry-After: worth raising with the API's owner]`:         response(429, verdict.Limited),
		`error      s  no reply`: response(0, verdict.ServerError),
	} {
		if entry := NewEntry(event, 1); entry.String() != "2030-01-02T12:00:00.000Z  "+want {
			t.Errorf("got  %s\nwant %s", &entry, want)
		}
	}
}

func TestFloodsAreCountedInFewLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var events []heed.Event
		for range 20000 {
			events = append(events, response(200, verdict.OK), response(429, verdict.Limited))
		}
		dir := t.TempDir()
		write(t, dir, events...)
		if entries, count := read(t, NewReader(dir)); len(entries) != 1+keptApart || count != len(events) {
			t.Errorf("%d lines count %d events, want %d and %d", len(entries), count, 1+keptApart, len(events))
		}
	})
}

func TestANotableWaitIsWrittenAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		w := NewWriter(dir, func(err error) { t.Error(err) })
		defer w.Close()
		w.Record(wait("a"))
		synctest.Wait()
		if _, count := read(t, NewReader(dir)); count != 1 {
			t.Errorf("the journal has %d events, want 1", count)
		}
	})
}

func TestWritersDoNotMixTheirLines(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "journal")
	const writers, rounds, each = 4, 10, 200 // enough to fill a file
	var all sync.WaitGroup
	for range writers {
		all.Go(func() {
			for range rounds {
				var events []heed.Event
				for i := range each {
					events = append(events, wait(strconv.Itoa(i)))
				}
				write(t, dir, events...)
			}
		})
	}
	follower, followed := NewReader(dir), 0
	for range 20 {
		_, count := read(t, follower)
		followed += count
		time.Sleep(time.Millisecond)
	}
	all.Wait()
	if _, rest := read(t, follower); followed+rest != writers*rounds*each {
		t.Errorf("a follower saw %d events, want %d", followed+rest, writers*rounds*each)
	}
}

func TestSizeIsBoundedAndRoutineTrafficEvictsNoWait(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, wait("early"))
	filler := []byte(strings.Repeat(" ", segmentSize-1) + "\n")
	for range 2 * segmentCount {
		if err := appendLines(dir, routineStream, filler); err != nil {
			t.Fatal(err)
		}
	}
	if numbers, _ := segments(dir, routineStream); len(numbers) != segmentCount || numbers[0] != segmentCount+1 {
		t.Errorf("kept the files %v, want the last %d", numbers, segmentCount)
	}
	if entries, _ := read(t, NewReader(dir)); len(entries) != 1 {
		t.Errorf("got %v, want the wait", entries)
	}
}

func TestATornLineCostsOnlyItself(t *testing.T) {
	dir := t.TempDir()
	if err := appendLines(dir, notableStream, []byte(`{"v":1,"count":1,"ti`)); err != nil {
		t.Fatal(err)
	}
	write(t, dir, wait("after"))
	if entries, _ := read(t, NewReader(dir)); len(entries) != 1 || entries[0].Job != "after" {
		t.Errorf("got %v", entries)
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	if _, err := decode(nil, []byte(`{"time":5,"v":2}`+"\n"), everything); !errors.Is(err, store.ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
}

func TestAFailureIsReportedOnce(t *testing.T) {
	notAFolder := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(notAFolder, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	failures := 0
	w := NewWriter(notAFolder, func(error) { failures++ })
	w.Record(wait("a"))
	w.Record(response(200, verdict.OK))
	w.Close()
	if failures != 1 {
		t.Errorf("told of %d failures, want 1", failures)
	}
}

func FuzzDecode(f *testing.F) {
	entry := NewEntry(wait("a"), 1)
	f.Add(encode([]*Entry{&entry}))
	f.Add([]byte(`{"v":1,"count":1,"kind":"\u001b","wait_ms":-1}` + "\n{"))
	f.Fuzz(func(t *testing.T, lines []byte) {
		entries, _ := decode(nil, lines, everything)
		for _, e := range entries {
			if strings.ContainsAny(e.String(), "\x1b\r\n") {
				t.Errorf("the line is %q", e.String())
			}
		}
	})
}

func BenchmarkRecord(b *testing.B) {
	w := NewWriter(b.TempDir(), func(err error) { b.Error(err) })
	defer w.Close()
	e := response(200, verdict.OK)
	e.Scope, e.Origin, e.Operation, e.Job = "https://api.example.com#0123456789ab", "https://api.example.com", "GET /v1/users/*", "users.jsonl"
	for b.Loop() {
		w.Record(e)
	}
}

// Package storetest checks that a store keeps the contract of [store.Store].
package storetest

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"math"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/heed/heed/internal/testenv"
	"github.com/heed/heed/store"
)

// An Opener returns a new handle on one set of records, as another process would get.
type Opener func() (store.Store, error)

// Run runs the suite. It calls fresh once for each case, for an empty store.
func Run(t *testing.T, fresh func(t *testing.T) Opener) {
	for _, c := range []struct {
		name string
		run  func(t *testing.T, a, b handle)
	}{
		{"handles share records", shares},
		{"a nil value or an error changes nothing", leavesAlone},
		{"a change that stores nothing sees the current record", readsAreCurrent},
		{"an empty value deletes", deletes},
		{"records expire", expires},
		{"any string is a key", anyKey},
		{"values grow and shrink", anySize},
		{"slices are not shared", copies},
		{"no update is lost", atomic},
		{"the time is the store's", clock},
		{"an ended context changes nothing", cancelled},
		{"a panic leaves the record usable", panics},
		{"records outlive a handle", outlives},
	} {
		t.Run(c.name, func(t *testing.T) {
			open := fresh(t)
			c.run(t, newHandle(t, open), newHandle(t, open))
		})
	}
}

// A handle is a store whose errors fail the test.
type handle struct {
	store.Store
	t *testing.T
}

func newHandle(t *testing.T, open Opener) handle {
	s, err := open()
	if err != nil {
		t.Fatalf("open: %v", err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Errorf("Close: %v", err)
		}
	})
	return handle{s, t}
}

func (h handle) update(key string, change store.Change) {
	h.t.Helper()
	if err := h.Update(h.t.Context(), key, change); err != nil {
		h.t.Errorf("Update(%.40q): %v", key, err)
	}
}

func (h handle) put(key, value string) {
	h.t.Helper()
	h.update(key, set(value, time.Hour))
}

func set(value string, keep time.Duration) store.Change {
	return func([]byte, time.Time) ([]byte, time.Duration, error) { return append([]byte{}, value...), keep, nil }
}

// want checks the value under key. An empty value stands for no record.
func (h handle) want(key, value string) {
	h.t.Helper()
	var got []byte
	h.update(key, func(current []byte, _ time.Time) ([]byte, time.Duration, error) {
		got = bytes.Clone(current)
		return nil, 0, nil
	})
	if string(got) != value || (got == nil) != (value == "") {
		h.t.Errorf("%.40q holds %.40q (%d bytes), want %.40q (%d)", key, got, len(got), value, len(value))
	}
}

func (h handle) wantList(prefix string, want map[string]string) {
	h.t.Helper()
	got, err := h.List(h.t.Context(), prefix)
	if err != nil || !maps.EqualFunc(got, want, func(g []byte, w string) bool { return string(g) == w }) {
		h.t.Errorf("List(%.40q) = %.40q, %v; want %.40q", prefix, got, err, want)
	}
}

func (h handle) now() time.Time {
	h.t.Helper()
	now, err := h.Now(h.t.Context())
	if err != nil {
		h.t.Fatalf("Now: %v", err)
	}
	return now
}

func shares(_ *testing.T, a, b handle) {
	a.want("k", "")
	a.wantList("", nil)
	a.put("k", "1")
	b.want("k", "1")
	b.put("k", "2")
	a.want("k", "2")
}

func leavesAlone(t *testing.T, a, b handle) {
	a.put("k", "kept")
	refusal := errors.New("no")
	err := a.Update(t.Context(), "k", func([]byte, time.Time) ([]byte, time.Duration, error) {
		return []byte("lost"), time.Hour, refusal
	})
	if !errors.Is(err, refusal) {
		t.Errorf("Update = %v, want the change's error", err)
	}
	a.want("k", "kept")
	b.want("k", "kept")
}

// A store that guesses from the last value it saw must check its guess.
func readsAreCurrent(_ *testing.T, a, b handle) {
	a.put("k", "old")
	b.put("k", "new")
	a.update("k", func(current []byte, _ time.Time) ([]byte, time.Duration, error) {
		if string(current) != "new" {
			return nil, 0, errors.New("the change's error, from a stale record")
		}
		return nil, 0, nil
	})
	b.put("k", "newer")
	a.want("k", "newer")
}

func deletes(_ *testing.T, a, b handle) {
	a.put("k", "1")
	b.want("k", "1")
	a.put("k", "")
	a.put("never there", "")
	a.wantList("", nil)
	b.want("k", "")
	b.put("k", "2")
	a.want("k", "2")
}

func expires(_ *testing.T, a, b handle) {
	const brief = 20 * time.Millisecond
	a.update("brief", set("1", brief))
	a.update("unlisted", set("1", brief))
	a.update("no time", set("1", 0))
	a.update("renewed", set("1", brief))
	a.put("renewed", "2")
	a.update("for ever", set("3", math.MaxInt64))
	time.Sleep(3 * brief)
	a.want("brief", "")
	b.wantList("", map[string]string{"renewed": "2", "for ever": "3"})
}

func anyKey(_ *testing.T, a, b handle) {
	all := map[string]string{}
	for i, key := range []string{
		"", "a", "A", "ab", "a*", "a?", "a[b]", `a\`, "../up", "/", "CON", "nul\x00", "\xff\xfe", "{tag}", "line\r\n", "键",
		"https://api.example.com#0123456789ab", strings.Repeat("long", 2000),
	} {
		all[key] = strconv.Itoa(i)
		a.put(key, all[key])
	}
	for prefix, value := range all {
		b.want(prefix, value)
		want := maps.Clone(all)
		maps.DeleteFunc(want, func(key, _ string) bool { return !strings.HasPrefix(key, prefix) })
		b.wantList(prefix, want)
	}
}

func anySize(_ *testing.T, a, b handle) {
	for i, size := range []int{1, 200, 8 << 10, 300, 100 << 10, 1 << 20, 1, 2, 3, 5000, 5000, 9000} {
		value := strings.Repeat(string([]byte{byte(i * 23)}), size)
		a.put("k", value)
		b.want("k", value)
		a, b = b, a
	}
}

func copies(t *testing.T, a, _ handle) {
	mine := []byte("first")
	a.update("k", func([]byte, time.Time) ([]byte, time.Duration, error) { return mine, time.Hour, nil })
	clear(mine)
	listed, err := a.List(t.Context(), "k")
	if err != nil {
		t.Fatal(err)
	}
	clear(listed["k"])
	a.want("k", "first")
	a.update("k", func(current []byte, _ time.Time) ([]byte, time.Duration, error) { return current[1:], time.Hour, nil })
	a.want("k", "irst")
}

func atomic(_ *testing.T, a, b handle) {
	const each = 100
	handles := []handle{a, a, a, b, b, b}
	var wg sync.WaitGroup
	for i, h := range handles {
		wg.Go(func() {
			for range each {
				h.update("shared", testenv.Increment)
				h.update("own"+strconv.Itoa(i), testenv.Increment)
			}
		})
	}
	wg.Wait()
	a.want("shared", strconv.Itoa(each*len(handles)))
	b.want("own0", strconv.Itoa(each))
}

func clock(t *testing.T, a, b handle) {
	for range 20 {
		before := b.now()
		var at time.Time
		a.update("k", func(current []byte, now time.Time) ([]byte, time.Duration, error) {
			at = now
			return testenv.Increment(current, now)
		})
		if after := b.now(); at.After(after) || at.Before(before.Add(-time.Second)) {
			t.Fatalf("a change between %v and %v was told %v", before, after, at)
		}
	}
}

func cancelled(t *testing.T, a, _ handle) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := a.Update(ctx, "k", testenv.Increment); !errors.Is(err, context.Canceled) {
		t.Errorf("Update = %v, want context.Canceled", err)
	}
	a.want("k", "")
}

func panics(t *testing.T, a, b handle) {
	a.put("k", "1")
	func() {
		defer func() {
			if recover() == nil {
				t.Error("the panic did not reach the caller")
			}
		}()
		a.update("k", func([]byte, time.Time) ([]byte, time.Duration, error) { panic("in a change") })
	}()
	b.update("k", testenv.Increment)
	a.want("k", "2")
}

func outlives(t *testing.T, a, b handle) {
	a.put("k", "1")
	if err := a.Close(); err != nil {
		t.Fatal(err)
	}
	b.want("k", "1")
}

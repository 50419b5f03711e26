package filestore

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/heed/heed/internal/testenv"
	"github.com/heed/heed/store"
	"github.com/heed/heed/store/storetest"
)

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		dir := t.TempDir()
		return func() (store.Store, error) { return Open(dir) }
	})
}

func open(t testing.TB, dir string) *Store {
	t.Helper()
	s, err := Open(dir)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, s.Close()) })
	return s
}

func put(t testing.TB, s *Store, key, value string, keep time.Duration) {
	t.Helper()
	testenv.Must(t, s.Update(t.Context(), key, func([]byte, time.Time) ([]byte, time.Duration, error) {
		return []byte(value), keep, nil
	}))
}

func get(t testing.TB, s *Store, key string) (value string) {
	t.Helper()
	testenv.Must(t, s.Update(t.Context(), key, func(current []byte, _ time.Time) ([]byte, time.Duration, error) {
		value = string(current)
		return nil, 0, nil
	}))
	return value
}

func content(t testing.TB, s *Store, key string) []byte {
	t.Helper()
	data, err := os.ReadFile(s.path(key))
	testenv.Must(t, err)
	return data
}

func TestTornWriteLeavesThePreviousRecord(t *testing.T) {
	s := open(t, t.TempDir())
	previous := "first"
	put(t, s, "k", previous, time.Hour)
	for _, next := range []string{"paused until noon", "paused until midnight", "open"} {
		before := content(t, s, "k")
		put(t, s, "k", next, time.Hour)
		after := content(t, s, "k")
		for cut := range after {
			torn := append(bytes.Clone(after[:cut]), before[cut:]...)
			want := previous
			if bytes.Equal(torn, after) {
				want = next
			}
			if r, err := newest(torn); err != nil || string(r.value) != want {
				t.Fatalf("cut at %d: %q, %v; want %q", cut, r.value, err, want)
			}
		}
		previous = next
	}
}

func TestRecordSurvivesAResizeWithNoWriteAfterIt(t *testing.T) {
	for writes := 1; writes <= 2; writes++ { // the record ends up in each slot
		s := open(t, t.TempDir())
		for range writes {
			testenv.Must(t, s.Update(t.Context(), "k", testenv.Increment))
		}
		f := file{path: s.path("k")}
		testenv.Must(t, f.lock(t.Context()))
		current, err := f.read()
		testenv.Must(t, err)
		_, err = f.resize(current, 8*minSlot)
		testenv.Must(t, err)
		f.close()
		if got := get(t, s, "k"); got != strconv.Itoa(writes) {
			t.Errorf("after %d writes and a resize the record is %q", writes, got)
		}
	}
}

func TestDamagedFileIsAnAbsentRecord(t *testing.T) {
	for _, damage := range []string{"", "HEED", magic, magic + "\x01", strings.Repeat("\xff", 5001), strings.Repeat("\x00", 1024)} {
		s := open(t, t.TempDir())
		put(t, s, "k", "7", time.Hour)
		testenv.Must(t, os.WriteFile(s.path("k"), []byte(damage), 0o600))
		testenv.Must(t, s.Update(t.Context(), "k", testenv.Increment))
		if got := get(t, s, "k"); got != "1" {
			t.Errorf("after damage %.10q the counter is %q, want 1", damage, got)
		}
	}
}

func TestNewerFormatIsRefusedAndKept(t *testing.T) {
	s := open(t, t.TempDir())
	newer := []byte(magic + "\x02 and who knows what")
	testenv.Must(t, os.WriteFile(s.path("k"), newer, 0o600))
	updateErr := s.Update(t.Context(), "k", testenv.Increment)
	_, listErr := s.List(t.Context(), "")
	for _, err := range []error{updateErr, listErr} {
		if !errors.Is(err, store.ErrNewerFormat) || !strings.Contains(err.Error(), s.path("k")) {
			t.Errorf("got %v, want ErrNewerFormat and the file's name", err)
		}
	}
	put(t, s, "sets off a sweep", "1", time.Hour)
	if !bytes.Equal(content(t, s, "k"), newer) {
		t.Error("the newer file was changed")
	}
}

func TestFolderTakenAwayUnderOpenHandles(t *testing.T) {
	for name, takeAway := range map[string]func(string) error{
		"deleted": os.RemoveAll,
		"moved":   func(dir string) error { return os.Rename(dir, dir+".old") },
	} {
		t.Run(name, func(t *testing.T) {
			if runtime.GOOS == "windows" && name == "moved" {
				t.Skip("Windows does not move a folder with open files")
			}
			dir := filepath.Join(t.TempDir(), "scopes")
			a, b := open(t, dir), open(t, dir)
			put(t, a, "k", "7", time.Hour)
			get(t, b, "k")
			testenv.Must(t, takeAway(dir))
			if all, err := a.List(t.Context(), ""); err != nil || len(all) != 0 {
				t.Errorf("List = %q, %v", all, err)
			}
			testenv.Must(t, a.Update(t.Context(), "k", testenv.Increment))
			if got := get(t, b, "k"); got != "1" {
				t.Errorf("the other handle sees %q, want 1", got)
			}
		})
	}
}

func TestFilesArePrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no permission bits")
	}
	s := open(t, filepath.Join(t.TempDir(), "heed", "scopes"))
	put(t, s, "k", "1", time.Hour)
	for _, path := range []string{filepath.Dir(s.dir), s.dir, s.path("k")} {
		info, err := os.Stat(path)
		testenv.Must(t, err)
		if info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
	}
}

func TestManyKeysLeaveFewFilesAndDescriptors(t *testing.T) {
	s := open(t, t.TempDir())
	foreign := filepath.Join(s.dir, "notes"+suffix)
	testenv.Must(t, os.WriteFile(foreign, nil, 0o600))
	put(t, s, "live", "1", time.Hour)
	for i := range 5 * maxOpen {
		put(t, s, strconv.Itoa(i), "expired at once", 0)
	}
	paths, err := s.paths()
	testenv.Must(t, err)
	if len(paths) > sweepStep {
		t.Errorf("%d files on disk", len(paths))
	}
	if _, err := os.Stat(foreign); err != nil || get(t, s, "live") != "1" {
		t.Errorf("the sweep took a live record or another's file: %v", err)
	}
}

// Each key starts as an empty file, which a sweeper is keen to remove.
func TestSweepingLosesNoUpdate(t *testing.T) {
	dir := t.TempDir()
	const keys, writers = 150, 3
	var wg sync.WaitGroup
	for range writers {
		s := open(t, dir)
		wg.Go(func() {
			for i := range keys {
				key := strconv.Itoa(i)
				_, err := visit(s.path(key))
				if err != nil && !errors.Is(err, os.ErrNotExist) {
					t.Error(err)
				}
				if err := s.Update(t.Context(), key, testenv.Increment); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	s := open(t, dir)
	for i := range keys {
		if got := get(t, s, strconv.Itoa(i)); got != strconv.Itoa(writers) {
			t.Fatalf("key %d was counted %q times, want %d", i, got, writers)
		}
	}
}

func TestRefusals(t *testing.T) {
	s := open(t, t.TempDir())
	put(t, s, "k", "kept", time.Hour)
	err := s.Update(t.Context(), "k", func([]byte, time.Time) ([]byte, time.Duration, error) {
		return make([]byte, maxSlot), time.Hour, nil
	})
	if err == nil || get(t, s, "k") != "kept" {
		t.Errorf("a record over the limit: %v", err)
	}
	if _, err := Open(s.path("k")); err == nil {
		t.Error("Open took a file for a folder")
	}
	testenv.Must(t, s.Close())
	if err := s.Update(t.Context(), "k", testenv.Increment); !errors.Is(err, store.ErrClosed) {
		t.Errorf("Update after Close = %v", err)
	}
}

func FuzzNewest(f *testing.F) {
	slot := record{key: []byte("k"), value: []byte("v"), sequence: 1}.encode(nil)
	f.Add(append(bytes.Clone(slot), slot...))
	f.Add([]byte(magic + "\x02"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if r, err := newest(data); err == nil && r.exists() && !bytes.Contains(data, r.encode(nil)[len(magic)+1:]) {
			t.Errorf("read %+v, which is not in the file", r)
		}
	})
}

func BenchmarkUpdate(b *testing.B) {
	for _, size := range []int{200, 8 << 10, 100 << 10} {
		b.Run(fmt.Sprintf("%dB", size), func(b *testing.B) {
			s, value := open(b, b.TempDir()), make([]byte, size)
			change := func([]byte, time.Time) ([]byte, time.Duration, error) { return value, time.Hour, nil }
			b.ReportAllocs()
			for b.Loop() {
				if err := s.Update(b.Context(), "k", change); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

package cache

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"
)

// The cache's behaviour is tested through the transport, in the root package.

var sample = record{200, http.Header{"Etag": {`"1"`}, "Link": {"<a>", "<caf\xe9>"}}, time.UnixMilli(1773144000123)}

func numbered(n int) key { return key{resource: hash(fmt.Append(nil, n))} }

func testDisk(t *testing.T, dir string, maxBytes int64) *disk {
	return newDisk(dir, maxBytes, func(err error) { t.Log(err) })
}

func (d *disk) has(k key) bool {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	return d.open(ctx, k) != nil
}

func TestAnyDamageToAnEntryIsNoticed(t *testing.T) {
	var file bytes.Buffer
	if err := writeEntry(&file, sample, strings.NewReader("\r\nbody")); err != nil {
		t.Fatal(err)
	}
	read := func(data []byte) (*entry, error) { return readEntry(bytes.NewReader(data), int64(len(data))) }
	e, err := read(file.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	if body, _ := io.ReadAll(e.open()); string(body) != "\r\nbody" || !reflect.DeepEqual(e.record, sample) {
		t.Fatalf("read back %+v and %q", e.record, body)
	}
	for i := range file.Len() {
		flipped := bytes.Clone(file.Bytes())
		flipped[i] ^= 1
		for _, damaged := range [][]byte{flipped, flipped[:i]} {
			if _, err := read(damaged); err == nil {
				t.Errorf("accepted %q", damaged)
			}
		}
	}
}

func TestTheSizeLimitHoldsAcrossHandles(t *testing.T) {
	const limit = 100 << 10
	dir := t.TempDir()
	bystander := filepath.Join(dir, "ab", "notes.txt")
	if err := os.CopyFS(dir, fstest.MapFS{"ab/notes.txt": {Data: make([]byte, limit)}}); err != nil {
		t.Fatal(err)
	}
	var wg sync.WaitGroup
	for process := range 4 {
		wg.Go(func() {
			d := testDisk(t, dir, limit)
			for n := range 40 {
				d.save(numbered(process*30+n), sample, bytes.NewReader(make([]byte, 4000)))
			}
		})
	}
	wg.Wait()
	var used int64
	testDisk(t, dir, limit).eachFile("*/*", func(path string, info fs.FileInfo) {
		if used += info.Size(); runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
	})
	if used > limit || used < limit/2 {
		t.Errorf("%d bytes are in use, with a limit of %d", used, limit)
	}
	if _, err := os.Stat(bystander); err != nil {
		t.Errorf("a file that is not the cache's: %v", err)
	}
}

func TestTheLeastRecentlyUsedGoFirst(t *testing.T) {
	d := testDisk(t, t.TempDir(), 10*smallestCharge)
	for n := range 10 {
		d.save(numbered(n), sample, http.NoBody)
		if err := os.Chtimes(filepath.Join(d.dir, numbered(n).name()), time.Time{}, time.Unix(int64(1e9+n), 0)); err != nil {
			t.Fatal(err)
		}
	}
	d.has(numbered(0))
	d.save(numbered(10), sample, http.NoBody)
	for n, want := range map[int]bool{0: true, 1: false, 9: true, 10: true} {
		if d.has(numbered(n)) != want {
			t.Errorf("entry %d: kept = %v", n, !want)
		}
	}
}

func TestTheFolderMayBeDeletedWhileInUse(t *testing.T) {
	d := testDisk(t, t.TempDir(), 1<<20)
	for range 2 {
		if d.save(numbered(1), sample, http.NoBody); !d.has(numbered(1)) {
			t.Error("not stored")
		}
		if err := os.RemoveAll(d.dir); err != nil {
			t.Fatal(err)
		}
	}
}

// FuzzEntry checks that whatever a server sends is read back as it was stored.
func FuzzEntry(f *testing.F) {
	f.Add(`max-age="60", no-cache`, "5, 7", []byte("body"))
	f.Add("max-age=99999999999999999999\r\n\r\nx", "-1", []byte("\r\n"))
	f.Fuzz(func(t *testing.T, control, age string, body []byte) {
		now := time.Now()
		rec := newRecord(200, http.Header{"Cache-Control": {control}, "Age": {age}}, now, now)
		if rec.born.After(now) || lifetime(rec.header) < 0 {
			t.Errorf("born %v, lifetime %v", rec.born, lifetime(rec.header))
		}
		var file bytes.Buffer
		if err := writeEntry(&file, rec, bytes.NewReader(body)); err != nil {
			t.Fatal(err)
		}
		if e, err := readEntry(bytes.NewReader(file.Bytes()), int64(file.Len())); err == nil {
			if got, _ := io.ReadAll(e.open()); !bytes.Equal(got, body) {
				t.Errorf("body %q, want %q", got, body)
			}
		}
	})
}

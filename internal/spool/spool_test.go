package spool

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"testing/iotest"
)

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func open(t *testing.T, b *Body) io.ReadCloser {
	t.Helper()
	r, err := b.Open()
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func wantAll(t *testing.T, r io.ReadCloser, want []byte) {
	t.Helper()
	defer r.Close()
	if got, err := io.ReadAll(r); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("read %d bytes and %v, want the %d bytes of the stream", len(got), err, len(want))
	}
}

func setTempDir(t *testing.T, dir string) {
	t.Setenv("TMPDIR", dir)
	t.Setenv("TMP", dir)
}

func TestReplaysAndLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	setTempDir(t, dir)
	space := NewSpace(3 * InMemory)
	for _, size := range []int{0, 1, InMemory, InMemory + 1, 4 * InMemory, 4 * InMemory} {
		data := noise(size)
		b := space.Keep(iotest.DataErrReader(bytes.NewReader(data)))
		wantAll(t, open(t, b), data)
		wantAll(t, open(t, b), data)
		if got, err := b.Wait(); got != int64(size) || err != nil {
			t.Errorf("Wait = %d, %v; want %d", got, err, size)
		}
		b.Close()
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestReadersFollowTheStream(t *testing.T) {
	src, feed := io.Pipe()
	b := NewSpace(0).Keep(src)
	defer b.Close()
	r := open(t, b)
	for _, part := range []string{"one", "two"} {
		_, _ = io.WriteString(feed, part)
		got := make([]byte, 3)
		if _, err := io.ReadFull(r, got); err != nil || string(got) != part {
			t.Fatalf("read %q, %v; want %q", got, err, part)
		}
	}
	broken := errors.New("broken")
	feed.CloseWithError(broken)
	if _, err := io.ReadAll(open(t, b)); !errors.Is(err, broken) {
		t.Errorf("a broken stream ended with %v", err)
	}
}

func TestWhatCannotBeKeptIsSentOnce(t *testing.T) {
	for name, c := range map[string]struct {
		space int64
		dir   string
	}{
		"out of space":        {InMemory, t.TempDir()},
		"no temporary folder": {DefaultSpace, filepath.Join(t.TempDir(), "missing")},
	} {
		t.Run(name, func(t *testing.T) {
			setTempDir(t, c.dir)
			data := noise(4 * InMemory)
			b := NewSpace(c.space).Keep(bytes.NewReader(data))
			defer b.Close()
			sender, looker, late := open(t, b), open(t, b), open(t, b)
			if _, err := io.ReadAll(looker); !errors.Is(err, ErrNotKept) {
				t.Errorf("a second reader ended with %v", err)
			}
			wantAll(t, sender, data)
			if n, err := late.Read(make([]byte, 1)); n > 0 || !errors.Is(err, ErrNotKept) {
				t.Errorf("a partial copy began: %d bytes, %v", n, err)
			}
			if _, err := b.Open(); !errors.Is(err, ErrNotKept) {
				t.Errorf("Open = %v", err)
			}
		})
	}
}

func TestCloseUnblocksAReader(t *testing.T) {
	src, feed := io.Pipe()
	defer feed.Close()
	b := NewSpace(0).Keep(src)
	defer b.Close()
	r := open(t, b)
	go r.Close()
	if _, err := r.Read(make([]byte, 1)); !errors.Is(err, os.ErrClosed) {
		t.Errorf("Read = %v", err)
	}
}

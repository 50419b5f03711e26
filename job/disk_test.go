package job_test

import (
	"bytes"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/ncruces/go-sqlite3"

	"github.com/heed/heed/job"
)

// A disk is a job's folder, which can be put back as a kill or a power cut would have left it.
type disk struct {
	dir, ledger string

	mu sync.Mutex
	// What the last synced commit left in the write-ahead log.
	header []byte
	frames int
}

const walHeader, walFrame = 32, 24 + 4096

var disks sync.Map // by ledger

func init() {
	sqlite3.AutoExtension(func(conn *sqlite3.Conn) error {
		if d, ok := disks.Load(conn.Filename("main").String()); ok {
			conn.WALHook(d.(*disk).committed)
		}
		return nil
	})
}

func newDisk(t *testing.T, results string) *disk {
	dir, err := filepath.EvalSymlinks(filepath.Dir(results))
	if err != nil {
		t.Fatal(err)
	}
	d := &disk{dir: dir, ledger: job.LedgerPath(filepath.Join(dir, filepath.Base(results)))}
	disks.Store(d.ledger, d)
	t.Cleanup(func() { disks.Delete(d.ledger) })
	return d
}

// committed asks SQLite itself whether it has synced the commit.
func (d *disk) committed(conn *sqlite3.Conn, _ string, frames int) error {
	const full = 2
	level, _, err := conn.Prepare(`PRAGMA synchronous`)
	if err != nil {
		return err
	}
	defer level.Close()
	if !level.Step() || level.ColumnInt(0) < full {
		return level.Err()
	}
	log, err := os.Open(d.ledger + "-wal")
	if err != nil {
		return err
	}
	defer log.Close()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.header, d.frames = make([]byte, walHeader), frames
	_, err = log.ReadAt(d.header, 0)
	return err
}

// freeze returns a function that puts the files back as they are now. A power cut takes what was not synced.
func (d *disk) freeze(t *testing.T, powerCut bool) (restore func()) {
	files := map[string][]byte{}
	paths, _ := filepath.Glob(filepath.Join(d.dir, "*"))
	for _, path := range paths {
		files[path], _ = os.ReadFile(path)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if log := files[d.ledger+"-wal"]; powerCut && len(log) > 0 {
		if files[d.ledger+"-wal"] = log[:walHeader]; bytes.HasPrefix(log, d.header) {
			files[d.ledger+"-wal"] = log[:min(len(log), walHeader+d.frames*walFrame)]
		}
		files[d.ledger+"-count"] = make([]byte, 8)
	}
	return func() {
		paths, _ := filepath.Glob(filepath.Join(d.dir, "*"))
		for _, path := range paths {
			_ = os.Remove(path)
		}
		for path, data := range files {
			if err := os.WriteFile(path, data, 0o600); err != nil {
				t.Error(err)
			}
		}
	}
}

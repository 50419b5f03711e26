package job

import (
	"bytes"
	"path/filepath"
	"testing"
)

// The room that a full disk leaves must not go to the first few replies.
func TestAFullDiskKeepsTheStateOfEveryAnsweredWrite(t *testing.T) {
	l, err := openLedger(filepath.Join(t.TempDir(), "ledger"))
	if err != nil {
		t.Fatal(err)
	}
	defer l.close()
	limit := func(pages string) {
		if err := l.db.Exec(`PRAGMA max_page_count=` + pages); err != nil {
			t.Error(err)
		}
	}
	limit("1")
	c := startCommitter(l, 0, func() { limit("40") }, func([]*change) {})
	const writes = 16
	for i := range writes {
		brief := func() []byte { return bytes.Repeat([]byte("b"), 3000) }
		if err := c.save(&change{entry: &entry{state: Done, page: 1}, fields: make([]byte, 20_000), brief: brief}); err != nil {
			t.Errorf("write %d: %v", i, err)
		}
	}
	if c.stop() == nil {
		t.Error("the full disk went unreported")
	}
	if _, fields, err := l.result(1, nil); err != nil || len(fields) != 20_000 {
		t.Errorf("the first reply, which fits, has %d bytes: %v", len(fields), err)
	}
}

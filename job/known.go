package job

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/heed/heed/internal/sqlitedb"
)

// A ledger cannot stop its writes from being sent again under another results
// file. For that, each job keeps a file of its writes' digests in the state
// folder: a line of JSON, then a key and a content digest for each write.
// A job that stopped for a bad credential adds its writes' outlines, with no key:
// its input is likely to come back with another token.
const (
	knownVersion = 2
	knownFor     = 30 * 24 * time.Hour
	knownSize    = len(key{}) + 8
)

type knownHeader struct {
	Version int    `json:"version"`
	Results string `json:"results"`
	Again   bool   `json:"again,omitempty"` // see run.mayRepeat
}

func (r *run) tracksWrites() bool { return r.cfg.StateDir != "" && r.in.writes }

func (r *run) knownPath() string {
	return filepath.Join(r.cfg.StateDir, "writes", fmt.Sprintf("%x.digests", keyOf([]byte(r.cfg.Results))))
}

// lockKnown makes jobs that start together take turns, so that one sees the other's writes.
func (r *run) lockKnown() (unlock func(), err error) {
	if !r.tracksWrites() {
		return func() {}, nil
	}
	dir := filepath.Dir(r.knownPath())
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, storageError(dir, err)
	}
	lock := flock.New(dir+".lock", flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o600))
	return func() { _ = lock.Close() }, storageError(lock.Path(), lock.Lock())
}

// refuseKnownWrites returns an error if a pending write is one that another job has
// sent. That job may have had the same results file, if this one has no ledger yet.
func (r *run) refuseKnownWrites() error {
	if !r.tracksWrites() || r.mayRepeat {
		return nil
	}
	dir := filepath.Dir(r.knownPath())
	files, err := os.ReadDir(dir)
	if err != nil {
		return storageError(dir, err)
	}
	for _, file := range files {
		path := filepath.Join(dir, file.Name())
		if info, err := file.Info(); err == nil && time.Since(info.ModTime()) > knownFor {
			_ = os.Remove(path)
			continue
		}
		if filepath.Ext(path) != ".digests" || r.resumed && path == r.knownPath() {
			continue
		}
		first, repeats := r.in.len, map[uint32]bool{}
		header, err := r.readKnown(path, func(n uint32) {
			if r.in.at(n).state() == Pending {
				first, repeats[n] = min(first, n), true
			}
		})
		if err != nil {
			return err
		}
		// A job that was moved finds its own list under the old name.
		if moved := r.resumed && !hasLedger(header.Results); len(repeats) > 0 && !moved {
			return r.knownWritesError(first, len(repeats), header.Results, path)
		}
	}
	return nil
}

func (r *run) knownWritesError(first uint32, count int, results, list string) error {
	h, _, err := r.in.item(first)
	if err != nil {
		return err
	}
	others, resume := "", "name that results file to resume its job, or "
	if count > 1 {
		others = fmt.Sprintf(" (and %d more)", count-1)
	}
	if !hasLedger(results) {
		resume = fmt.Sprintf("its ledger is gone, but %s lists what it sent; ", list)
	}
	return badInput(h.line, "the write %q%s was already given to the job with results in %s: %s%s",
		h.name(), others, results, resume, r.againAdvice())
}

// readKnown calls found for each write of the input that the file at path lists.
func (r *run) readKnown(path string, found func(n uint32)) (header knownHeader, err error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return header, nil
	} else if err != nil {
		return header, storageError(path, err)
	}
	defer file.Close()
	in := bufio.NewReaderSize(file, 64<<10)
	if line, _ := in.ReadSlice('\n'); json.Unmarshal(line, &header) != nil {
		return header, badInput(0, "cannot use %s: %w: delete it", path, sqlitedb.ErrForeign)
	} else if header.Version > knownVersion {
		return header, badInput(0, "cannot use %s: %w", path, sqlitedb.ErrNewer)
	}
	rows, outlines := r.in.tableOf(header.Version == 1), map[uint64]bool{}
	isWrite := func(n uint32) bool { return r.in.at(n).flags&(write|foreign) == write }
	for record := make([]byte, knownSize); ; {
		if _, err := io.ReadFull(in, record); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			break
		} else if err != nil {
			return header, storageError(path, err)
		}
		content := binary.LittleEndian.Uint64(record[len(key{}):])
		if key(record) == (key{}) {
			outlines[content] = true
		} else if n, ok := rows.find(key(record)); ok && isWrite(n) && rows.at(n).content == content {
			found(n)
		}
	}
	if len(outlines) == 0 || r.resumed && path == r.knownPath() {
		return header, nil
	}
	return header, r.in.eachHeading(func(n uint32, h heading) bool {
		if isWrite(n) && outlines[h.outline(r.in.at(n).content)] {
			found(n)
		}
		return true
	})
}

// recallKnown reads what the job's earlier runs listed.
func (r *run) recallKnown() error {
	if !r.tracksWrites() {
		return nil
	}
	header, err := r.readKnown(r.knownPath(), func(n uint32) { r.in.at(n).flags |= known })
	r.mayRepeat = r.mayRepeat || header.Again
	return err
}

// claimWrites lists all the writes before any is sent, in case the run is killed.
func (r *run) claimWrites() error {
	if !r.tracksWrites() {
		return nil
	}
	return r.writeKnown(func(uint32, *row) bool { return true })
}

// recordWrites narrows the list to the writes that may have been applied. If
// that fails the longer list stays, which is safe.
func (r *run) recordWrites() {
	if !r.tracksWrites() {
		return
	}
	_ = r.writeKnown(r.mayBeApplied)
}

func (r *run) mayBeApplied(n uint32, row *row) bool {
	if e := r.open[n]; row.is(known) || e != nil && (!e.sentAt.IsZero() || !e.isRoot()) {
		return true
	}
	return row.state() != Pending && row.state() != Failed
}

func (r *run) writeKnown(listed func(uint32, *row) bool) error {
	return replaceFile(r.knownPath(), func(out *bufio.Writer) error {
		err := json.NewEncoder(out).Encode(knownHeader{knownVersion, r.cfg.Results, r.mayRepeat})
		put := func(k key, content uint64) {
			_, err = out.Write(binary.LittleEndian.AppendUint64(append(out.AvailableBuffer(), k[:]...), content))
		}
		rejected := r.meter != nil && r.meter.Summary().Reason == BadCredential
		headingAt := r.in.spool.headings()
		for n, row := range r.in.all() {
			if err != nil || !row.is(write) || !listed(n, row) {
				continue
			}
			if put(row.key, row.content); rejected && err == nil {
				var h heading
				if h, err = headingAt(row.offset); h.doubts != "" {
					put(key{}, h.outline(row.content))
				}
			}
		}
		return err
	})
}

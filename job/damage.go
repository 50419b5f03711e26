package job

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/heed/heed/internal/sqlitedb"
)

// SQLite notices damage to its structure, but not to the values that it holds,
// and takes a write-ahead log that is missing or cut short for a whole one.

// ErrDamaged reports a result that is no longer what the ledger was given.
var ErrDamaged = errors.New("a result in the ledger is damaged")

var (
	errLogLost = errors.New("the ledger's write-ahead log was lost or damaged, and with it the record of whether this write was sent")
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// sum is a checksum of what decides whether an entry is sent.
func (e *entry) sum() int64 {
	b := append(append(make([]byte, 0, 64), e.key[:]...), e.state...)
	b = binary.LittleEndian.AppendUint64(b, e.content)
	b = binary.LittleEndian.AppendUint32(b, e.seq)
	b = binary.LittleEndian.AppendUint32(b, uint32(e.page))
	if !e.state.succeeded() {
		b = binary.LittleEndian.AppendUint64(b, uint64(toMillis(e.sentAt)))
	}
	return int64(int32(crc32.Checksum(append(b, byte(e.marks)), castagnoli))) // signed, it takes four bytes
}

func resultSum(seq, parent uint32, fields []byte) int64 {
	return int64(int32(crc32.Update(seq^parent<<16, castagnoli, fields)))
}

// resultIsWhole checks a result against the sum in a column. One of format 1 has none.
func resultIsWhole(s sqlitedb.Row, column int, seq, parent uint32, fields []byte) bool {
	if s.ColumnType(column) == sqlite3.NULL {
		return parent < seq && json.Valid(append([]byte(`{"id":0`), fields...))
	}
	return s.ColumnInt64(column) == resultSum(seq, parent, fields)
}

// result reads a result for the results file. A damaged one never replaces a file
// that may have it whole. Where there is no such file, it is given up.
func (r *run) result(seq uint32, buf []byte) (parent uint32, fields []byte, err error) {
	if parent, fields, err = r.ledger.result(seq, buf); !errors.Is(err, ErrDamaged) {
		return parent, fields, err
	}
	if _, missing := os.Stat(r.cfg.Results); missing == nil {
		return 0, nil, &InputError{Err: fmt.Errorf("%w, so %s was left as it was", ErrDamaged, r.cfg.Results)}
	}
	if parent >= seq {
		parent = 0
	}
	fields = resultFields(Outcome{Err: errors.New("the ledger was damaged, and this result was lost")})
	return parent, fields, r.ledger.putFields(seq, parent, fields)
}

// A ledger counts its commits of intents, and the count is copied to a file
// beside it before any of those writes leaves. A ledger that is behind that file has
// lost some. In case the file is lost too, the ledger itself says that a run is under way.

func (l *ledger) hasLog() bool {
	info, err := os.Stat(l.path + "-wal")
	return err == nil && info.Size() > 0
}

// checkLog finds out whether the ledger, just opened, has lost intents.
func (l *ledger) checkLog(hadLog bool) error {
	switch count, _ := os.ReadFile(l.countPath()); {
	case l.round.shard == "": // it is new, and the file is an earlier ledger's
	case len(count) == 8:
		l.lostIntents = binary.LittleEndian.Uint64(count) > l.round.intents
	case l.round.running && hadLog: // it was moved with its log, which closing it will remove
		return l.copyCount()
	default:
		l.lostIntents = l.round.running
	}
	return nil
}

// guardLog begins a run that may record intents. The round says so by now.
func (l *ledger) guardLog() error {
	if _, _, err := l.db.WALCheckpoint("", sqlite3.CHECKPOINT_RESTART); err != nil {
		return storageError(l.path, err)
	}
	return l.copyCount()
}

// unguardLog ends that run. If it fails, the count stays.
func (l *ledger) unguardLog() {
	if l.round.running {
		l.round.running = l.db.Exec(`UPDATE round SET running = 0`) != nil
	}
}

// copyCount needs no sync: a count that a power cut sets back raises no false alarm.
func (l *ledger) copyCount() (err error) {
	if l.countFile == nil {
		if l.countFile, err = os.OpenFile(l.countPath(), os.O_WRONLY|os.O_CREATE, 0o600); err != nil {
			return storageError(l.countPath(), err)
		}
	}
	_, err = l.countFile.WriteAt(binary.LittleEndian.AppendUint64(nil, l.round.intents), 0)
	return storageError(l.countPath(), err)
}

// closeCount removes the count once the ledger, now closed, needs no log.
func (l *ledger) closeCount() {
	if l.countFile == nil {
		return
	}
	if _ = l.countFile.Close(); !l.round.running && !l.hasLog() {
		_ = os.Remove(l.countPath())
	}
}

// doubtPendingWrites makes uncertain each write that the lost part of the log may have told of.
func (r *run) doubtPendingWrites() {
	for n, row := range r.in.all() {
		if !row.is(write) || row.state() != Pending {
			continue
		}
		e := r.open[n]
		if e == nil {
			if row.seq == 0 {
				row.seq = r.ledger.nextSeq()
			}
			e = &entry{seq: row.seq, key: row.key, content: row.content, state: Pending, page: 1}
			r.open[n] = e
		}
		e.sentAt, e.idempotencyKey = time.Now(), ""
	}
}

package job

import (
	"encoding/binary"
	"errors"
	"hash/crc64"

	"github.com/ncruces/go-sqlite3"

	"github.com/heed/heed/internal/sqlitedb"
)

// The roster lists the items of the latest run's input, in order, so that the
// ledger can be read without that input. A run reads it only for [Config.SameRows].

// rosterPart is about how many bytes of it one row of the ledger holds.
const rosterPart = 256 << 10

var rosterTable = crc64.MakeTable(crc64.ECMA)

// A rosterSum is the checksum of the roster that an input makes. It spares a resumed run writing the same again.
type rosterSum struct {
	sum uint64
	buf []byte
}

func (s *rosterSum) add(r *row, h heading) {
	if s.buf = appendListing(s.buf, r, h); len(s.buf) >= rosterPart { // short pieces are summed a byte at a time
		s.sum, s.buf = s.total(), s.buf[:0]
	}
}

func (s *rosterSum) total() uint64 { return crc64.Update(s.sum, rosterTable, s.buf) }

func appendListing(b []byte, r *row, h heading) []byte {
	b = binary.LittleEndian.AppendUint64(append(b, r.key[:]...), r.content)
	b = binary.LittleEndian.AppendUint64(b, h.source)
	label := uint64(len(h.label)) << 1
	if h.numeric {
		label |= 1
	}
	return append(binary.AppendUvarint(binary.AppendUvarint(b, uint64(h.line)), label), h.label...)
}

// parseListing reads the first item of a roster that has passed its checksum.
func parseListing(b []byte) (r row, h heading, size int) {
	r = row{key: key(b), content: binary.LittleEndian.Uint64(b[12:])}
	line, n := binary.Uvarint(b[28:])
	label, m := binary.Uvarint(b[28+n:])
	start := 28 + n + m
	size = start + int(label>>1)
	return r, heading{line: int(line), numeric: label&1 == 1, label: string(b[start:size]), source: binary.LittleEndian.Uint64(b[20:])}, size
}

// rosterHead returns what the ledger knows of the latest input. One that no run has had since format 1 knows nothing.
func (l *ledger) rosterHead() (layout string, sum uint64, known bool, err error) {
	err = sqlitedb.Query(l.conn, `SELECT layout, sum FROM input`, func(s *sqlite3.Stmt) {
		layout, sum, known = s.ColumnText(0), uint64(s.ColumnInt64(1)), true
	})
	return layout, sum, known, err
}

// rosterKeys returns the keys of the latest input's items. It trusts no part of a damaged roster.
func (l *ledger) rosterKeys() (map[key]bool, error) {
	var roster []byte
	_, sum, _, err := l.rosterHead()
	err = errors.Join(err, sqlitedb.Query(l.conn, `SELECT rows FROM roster ORDER BY rowid`, func(q *sqlite3.Stmt) { roster = q.ColumnBlob(0, roster) }))
	keys := map[key]bool{}
	for sound := err == nil && crc64.Checksum(roster, rosterTable) == sum; sound && len(roster) > 0; {
		r, _, size := parseListing(roster)
		keys[r.key], roster = true, roster[size:]
	}
	return keys, err
}

// putRoster is part of the transaction that begins a run.
func (r *run) putRoster() error {
	l := r.ledger
	layout, sum, known, err := l.rosterHead()
	if err != nil || known && layout == r.cfg.Layout && sum == r.in.roster.total() {
		return err
	}
	if err := l.conn.Exec(`DELETE FROM input; DELETE FROM roster`); err != nil {
		return err
	}
	head, _, err := l.conn.Prepare(`INSERT INTO input VALUES (?, ?)`)
	if err != nil {
		return err
	}
	if err := errors.Join(head.BindText(1, r.cfg.Layout), head.BindInt64(2, int64(r.in.roster.total())), head.Exec(), head.Close()); err != nil {
		return err
	}
	insert, _, err := l.conn.Prepare(`INSERT INTO roster VALUES (?)`)
	if err != nil {
		return err
	}
	defer insert.Close()
	part, headingAt := []byte{}, r.in.spool.headings()
	flush := func() error {
		defer func() { part = part[:0] }()
		return errors.Join(insert.BindBlob(1, part), insert.Exec())
	}
	for _, row := range r.in.all() {
		h, err := headingAt(row.offset)
		if part = appendListing(part, row, h); err == nil && len(part) >= rosterPart {
			err = flush()
		}
		if err != nil {
			return err
		}
	}
	return flush()
}

package job

import (
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc64"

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
	err = l.db.Query(`SELECT layout, sum FROM input`, func(s sqlitedb.Row) {
		layout, sum, known = s.ColumnText(0), uint64(s.ColumnInt64(1)), true
	})
	return layout, sum, known, err
}

// readRoster returns the latest input's rows, whose offsets are in the roster that it returns too.
func (l *ledger) readRoster() (rows table, roster []byte, _ error) {
	_, sum, _, err := l.rosterHead()
	err = errors.Join(err, l.db.Query(`SELECT rows FROM roster ORDER BY rowid`, func(s sqlitedb.Row) { roster = s.ColumnBlob(0, roster) }))
	if err == nil && crc64.Checksum(roster, rosterTable) != sum {
		err = sqlitedb.ErrForeign
	}
	for offset := 0; err == nil && offset < len(roster); {
		r, _, size := parseListing(roster[offset:])
		r.offset, offset = int64(offset), offset+size
		rows.add(r)
	}
	return rows, roster, err
}

// putRoster is part of the transaction that begins a run.
func (r *run) putRoster() error {
	l := r.ledger
	layout, sum, known, err := l.rosterHead()
	if err != nil || known && layout == r.cfg.Layout && sum == r.in.roster.total() {
		return err
	}
	err = cmp.Or(l.db.Exec(`DELETE FROM input; DELETE FROM roster`), l.db.Do(`INSERT INTO input VALUES (?, ?)`, r.cfg.Layout, r.in.roster.total()))
	part, headingAt := []byte{}, r.in.spool.headings()
	for _, row := range r.in.all() {
		h, unread := headingAt(row.offset)
		if err = cmp.Or(err, unread); err != nil {
			return err
		}
		if part = appendListing(part, row, h); len(part) >= rosterPart {
			err, part = l.db.Do(`INSERT INTO roster VALUES (?)`, part), part[:0]
		}
	}
	return cmp.Or(err, l.db.Do(`INSERT INTO roster VALUES (?)`, part))
}

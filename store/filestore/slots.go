package filestore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/bits"
	"slices"
	"time"

	"github.com/heed/heed/store"
)

// Each half of a file is a slot. A write goes to the slot that does not hold
// the current record, so a write that is cut short leaves that record whole.
// A slot is, with numbers in little-endian order:
//
//	 0  "HEEDREC"
//	 7  format version, one byte
//	 8  CRC-32C of all that follows, to the end of the value
//	12  length of the key
//	16  length of the value
//	20  sequence number: the higher one is current
//	28  expiry, in microseconds since 1970
//	36  key, then value
const (
	magic      = "HEEDREC"
	format     = 1
	headerSize = 36

	minSlot = 512
	maxSlot = 16 << 20
)

var (
	order      = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// A record is the content of a slot. The zero value stands for none.
type record struct {
	key, value []byte
	expires    int64
	sequence   uint64
	slot       int64 // 0 or 1
}

func (r record) exists() bool              { return len(r.value) > 0 }
func (r record) liveAt(now time.Time) bool { return r.exists() && now.UnixMicro() < r.expires }
func (r record) size() int64               { return int64(headerSize + len(r.key) + len(r.value)) }

// read returns the file's current record, which lasts until the next read.
func (f *file) read() (record, error) {
	size := int(min(f.size, 2*maxSlot))
	f.in = slices.Grow(f.in[:0], size)[:size]
	n, err := f.f.ReadAt(f.in, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return record{}, err
	}
	r, err := newest(f.in[:n])
	if err != nil {
		return record{}, fmt.Errorf("%s was %w", f.path, err)
	}
	return r, nil
}

// newest returns the later of the intact records in a file's content.
func newest(data []byte) (record, error) {
	if rest, ok := bytes.CutPrefix(data, []byte(magic)); ok && len(rest) > 0 && rest[0] > format {
		return record{}, store.ErrNewerFormat
	}
	half := len(data) / 2
	first, second := decode(data[:half]), decode(data[half:])
	if second.sequence > first.sequence {
		second.slot = 1
		return second, nil
	}
	return first, nil
}

func decode(slot []byte) record {
	if len(slot) < headerSize || string(slot[:len(magic)]) != magic {
		return record{}
	}
	keyEnd := headerSize + int64(order.Uint32(slot[12:]))
	end := keyEnd + int64(order.Uint32(slot[16:]))
	if end > int64(len(slot)) || crc32.Checksum(slot[12:end], castagnoli) != order.Uint32(slot[8:]) {
		return record{}
	}
	return record{
		key:      slot[headerSize:keyEnd],
		value:    slot[keyEnd:end:end],
		sequence: order.Uint64(slot[20:]),
		expires:  int64(order.Uint64(slot[28:])),
	}
}

func (r record) encode(b []byte) []byte {
	b = append(append(b[:0], magic...), format, 0, 0, 0, 0)
	b = order.AppendUint32(b, uint32(len(r.key)))
	b = order.AppendUint32(b, uint32(len(r.value)))
	b = order.AppendUint64(b, r.sequence)
	b = order.AppendUint64(b, uint64(r.expires))
	b = append(append(b, r.key...), r.value...)
	order.PutUint32(b[8:], crc32.Checksum(b[12:], castagnoli))
	return b
}

// write makes next the current record in place of old.
func (f *file) write(old, next record) (err error) {
	if next.size() > maxSlot {
		return fmt.Errorf("a record of %d bytes is over the file store's limit of %d", next.size(), maxSlot)
	}
	// A file shrinks too, since every update reads all of it.
	need := max(old.size(), next.size(), minSlot)
	if slot := f.size / 2; !old.exists() || slot < need || slot >= 4*need {
		if old, err = f.resize(old, 1<<bits.Len64(uint64(need-1))); err != nil {
			return err
		}
	}
	_, err = f.put(old, next)
	return err
}

// resize changes the size of the slots. That moves the second one, so the
// current record goes into the first beforehand.
func (f *file) resize(current record, slot int64) (_ record, err error) {
	switch {
	case !current.exists() && f.size > 0:
		err = f.f.Truncate(0) // no remnant may come back to life at the new offset
	case current.slot == 1:
		current, err = f.put(current, current)
	}
	if err != nil {
		return record{}, err
	}
	f.size = 2 * slot
	return current, f.f.Truncate(f.size)
}

// put writes next into the slot that old is not in, and returns it as written.
func (f *file) put(old, next record) (record, error) {
	next.sequence, next.slot = old.sequence+1, 0
	if old.exists() {
		next.slot = 1 - old.slot
	}
	f.out = next.encode(f.out)
	_, err := f.f.WriteAt(f.out, next.slot*(f.size/2))
	return next, err
}

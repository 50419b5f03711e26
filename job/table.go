package job

import (
	"encoding/binary"
	"iter"
	"slices"
)

// rowBits sets how many items a job can hold.
const (
	rowBits = 25
	rowMask = 1<<rowBits - 1
)

// A key is the digest by which an item is known from run to run.
type key [12]byte

// A row is all that memory holds of an item. It is small and has no pointers,
// since there may be millions; the rest is in the spool and the ledger.
type row struct {
	key     key
	queue   uint32
	content uint64 // digest of Item.Content
	offset  int64  // in the spool
	seq     uint32 // of its latest page's entry in the ledger, or zero
	code    uint8  // its latest page's state, as an index into states
	flags   flags
}

type flags uint16

const (
	foreign   flags = 1 << iota // belongs to another shard
	write                       // Item.Write
	last                        // Item.Last
	selected                    // this run is to do it
	overtaken                   // see Task.Overtaken
	blocked                     // waits for an earlier item with the same Order
	known                       // it is among the known writes, whatever its state
	erred                       // it failed on a server error in an earlier run, and is being retried
	unchanged                   // the ledger has it as it now is
	refused                     // this run has left it pending for its credential or its account
)

var states = []State{Pending, Done, Exists, Failed, Uncertain}

func (r *row) state() State     { return states[r.code] }
func (r *row) setState(s State) { r.code = uint8(slices.Index(states, s)) }
func (r *row) is(f flags) bool  { return r.flags&f != 0 }

// A table holds the rows in input order, and finds them by key. A map would
// take several times the memory, and a slice would be copied as it grew.
type table struct {
	chunks [][]row
	len    uint32
	slots  []uint32 // open addressing: zero, or a row's number plus one below a few bits of its key
}

const chunkRows = 4096

func (t *table) at(n uint32) *row { return &t.chunks[n/chunkRows][n%chunkRows] }

// all yields the rows of this shard.
func (t *table) all() iter.Seq2[uint32, *row] {
	return func(yield func(uint32, *row) bool) {
		for n := range t.len {
			if r := t.at(n); !r.is(foreign) && !yield(n, r) {
				return
			}
		}
	}
}

func (t *table) find(k key) (n uint32, ok bool) {
	if t.len == 0 {
		return 0, false
	}
	n = *t.slot(k) & rowMask
	return n - 1, n != 0
}

// add appends a row whose key is not in the table yet.
func (t *table) add(r row) {
	if int(t.len)*2 >= len(t.slots) {
		t.slots = make([]uint32, max(2*len(t.slots), 64))
		for n := range t.len {
			t.index(n)
		}
	}
	if t.len%chunkRows == 0 {
		t.chunks = append(t.chunks, make([]row, chunkRows))
	}
	*t.at(t.len) = r
	t.index(t.len)
	t.len++
}

func (t *table) index(n uint32) {
	k := t.at(n).key
	*t.slot(k) = k.tag() | (n + 1)
}

// slot returns the slot that holds k, or the free one where it belongs.
func (t *table) slot(k key) *uint32 {
	mask := uint32(len(t.slots) - 1)
	for i := binary.LittleEndian.Uint32(k[:]) & mask; ; i = (i + 1) & mask {
		if s := t.slots[i]; s == 0 || s&^rowMask == k.tag() && t.at(s&rowMask-1).key == k {
			return &t.slots[i]
		}
	}
}

// tag spares most probes a look at the row, which is seldom in the processor's cache.
func (k key) tag() uint32 { return uint32(k[len(k)-1]) << rowBits }

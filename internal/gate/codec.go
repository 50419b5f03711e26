package gate

import (
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
	"time"
)

// Format is the version of the stored form: one byte, followed by the fields
// in the order of the code methods in record.go. Changing those needs a new
// version that still reads the old.
const Format = 1

// The ways in which a record can be unreadable.
var (
	ErrNewer   = errors.New("written by a newer heed")
	errDamaged = errors.New("damaged record")
)

// Encode appends the stored form of s to buf.
func (s *State) Encode(buf []byte) []byte {
	c := codec{buf: append(buf, Format)}
	s.code(&c)
	return c.buf
}

// Decode replaces s by a stored state. It reuses s's memory.
func (s *State) Decode(record []byte) error {
	if len(record) == 0 || record[0] == 0 {
		return errDamaged
	}
	if record[0] > Format {
		return ErrNewer
	}
	c := codec{buf: record[1:], reading: true}
	if s.code(&c); c.bad || c.read < len(c.buf) {
		*s = State{}
		return errDamaged
	}
	return nil
}

// A codec reads or writes fields, so that one list of them serves both ways. A
// record is rewritten twice for each request, which rules out reflection.
type codec struct {
	buf     []byte
	reading bool
	read    int // the bytes of buf that have been read
	bad     bool
}

func (c *codec) uint(v *uint64) {
	if c.reading {
		*v = c.take()
	} else {
		c.put(*v)
	}
}

func (c *codec) put(x uint64) { c.buf = binary.AppendUvarint(c.buf, x) }

func (c *codec) take() uint64 {
	if c.read < len(c.buf) && c.buf[c.read] < 0x80 { // most fields are zero
		c.read++
		return uint64(c.buf[c.read-1])
	}
	x, n := binary.Uvarint(c.buf[c.read:])
	if n <= 0 {
		c.bad, c.read = true, len(c.buf)
		return 0
	}
	c.read += n
	return x
}

func (c *codec) uints(vs ...*uint64) {
	for _, v := range vs {
		c.uint(v)
	}
}

func codeInts[T ~int | ~int64](c *codec, vs ...*T) {
	for _, v := range vs {
		if c.reading {
			zigzag := c.take()
			*v = T(int64(zigzag>>1) ^ -int64(zigzag&1))
		} else {
			c.put(uint64(*v)<<1 ^ uint64(int64(*v)>>63))
		}
	}
}

func (c *codec) ints(vs ...*int)            { codeInts(c, vs...) }
func (c *codec) times(vs ...*time.Duration) { codeInts(c, vs...) }

// floats are stored with their bytes reversed, which makes round numbers short.
func (c *codec) floats(vs ...*float64) {
	for _, v := range vs {
		if c.reading {
			*v = math.Float64frombits(bits.ReverseBytes64(c.take()))
		} else {
			c.put(bits.ReverseBytes64(math.Float64bits(*v)))
		}
	}
}

func (c *codec) bools(vs ...*bool) {
	var x uint64
	for i, v := range vs {
		if *v {
			x |= 1 << i
		}
	}
	c.uint(&x)
	for i, v := range vs {
		*v = x&(1<<i) != 0
	}
}

// length codes a count of things that take a byte or more each.
func (c *codec) length(n int) int {
	x := uint64(n)
	if c.uint(&x); c.reading && x > uint64(len(c.buf)-c.read) {
		c.bad = true
		return 0
	}
	return int(x)
}

func (c *codec) strings(vs ...*string) {
	for _, v := range vs {
		n := c.length(len(*v))
		if !c.reading {
			c.buf = append(c.buf, *v...)
			continue
		}
		if text := c.buf[c.read : c.read+n]; *v != string(text) {
			*v = string(text)
		}
		c.read += n
	}
}

// list codes a slice's length, and returns the slice for its elements to be coded.
func list[T any](c *codec, s *[]T) []T {
	n := c.length(len(*s))
	if n > cap(*s) {
		*s = make([]T, n)
	}
	clear((*s)[min(len(*s), n):n]) // these may share memory with elements in use
	*s = (*s)[:n]
	return *s
}

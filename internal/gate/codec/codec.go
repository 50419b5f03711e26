// Package codec reads and writes the fields of a scope's record. One list of
// fields serves both ways. A record is rewritten twice for each request, which
// rules out reflection.
package codec

import (
	"encoding/binary"
	"math"
	"math/bits"
	"time"
)

// A Codec either appends fields to a buffer or reads them from one. While it
// writes, it changes none of the values that it is given.
type Codec struct {
	buf     []byte // what has been written, or what is left to read
	reading bool
	bad     bool
}

// Writer returns a Codec that appends to buf.
func Writer(buf []byte) Codec { return Codec{buf: buf} }

// Reader returns a Codec that reads buf.
func Reader(buf []byte) Codec { return Codec{buf: buf, reading: true} }

// Reading reports which way c works.
func (c *Codec) Reading() bool { return c.reading }

// Bytes returns what has been written, or what is left to read.
func (c *Codec) Bytes() []byte { return c.buf }

// Require marks the record as damaged unless ok.
func (c *Codec) Require(ok bool) { c.bad = c.bad || !ok }

// Damaged reports whether what was read cannot be trusted.
func (c *Codec) Damaged() bool { return c.bad }

// small is the first number that does not fit in a byte. A larger one is a
// byte that gives its length, and then its bytes from the lowest.
const small = 256 - 8

func (c *Codec) put(x uint64) {
	if x < small {
		c.buf = append(c.buf, byte(x))
		return
	}
	n := (bits.Len64(x) + 7) / 8
	c.buf = binary.LittleEndian.AppendUint64(append(c.buf, byte(small-1+n)), x)
	c.buf = c.buf[:len(c.buf)-8+n]
}

func (c *Codec) take() uint64 {
	b := c.buf
	if len(b) > 0 && b[0] < small {
		c.buf = b[1:]
		return uint64(b[0])
	}
	if len(b) == 0 || len(b) <= int(b[0]-small+1) {
		c.buf, c.bad = nil, true
		return 0
	}
	n := int(b[0] - small + 1)
	if c.buf = b[1+n:]; cap(b) > 8 {
		return binary.LittleEndian.Uint64(b[1:9]) & (math.MaxUint64 >> (64 - 8*n))
	}
	var x [8]byte
	copy(x[:], b[1:1+n])
	return binary.LittleEndian.Uint64(x[:])
}

// Uints codes unsigned numbers.
func (c *Codec) Uints(vs ...*uint64) {
	for _, v := range vs {
		if c.reading {
			*v = c.take()
		} else {
			c.put(*v)
		}
	}
}

// Signed codes numbers of any signed type.
func Signed[T ~int | ~int64](c *Codec, vs ...*T) {
	for _, v := range vs {
		if c.reading {
			zigzag := c.take()
			*v = T(int64(zigzag>>1) ^ -int64(zigzag&1))
		} else {
			c.put(uint64(*v)<<1 ^ uint64(int64(*v)>>63))
		}
	}
}

// Ints codes signed numbers.
//
//go:noinline
func (c *Codec) Ints(vs ...*int) { Signed(c, vs...) }

// Times codes durations and instants.
//
// Inlined into another package, this and Ints would move their arguments to the heap.
//
//go:noinline
func (c *Codec) Times(vs ...*time.Duration) { Signed(c, vs...) }

// Floats codes numbers with their bytes reversed, which makes round ones short.
func (c *Codec) Floats(vs ...*float64) {
	for _, v := range vs {
		if c.reading {
			*v = math.Float64frombits(bits.ReverseBytes64(c.take()))
		} else {
			c.put(bits.ReverseBytes64(math.Float64bits(*v)))
		}
	}
}

// Bools codes up to 64 flags as one number.
func (c *Codec) Bools(vs ...*bool) {
	if c.reading {
		x := c.take()
		for i, v := range vs {
			*v = x&(1<<i) != 0
		}
		return
	}
	var x uint64
	for i, v := range vs {
		if *v {
			x |= 1 << i
		}
	}
	c.put(x)
}

// length codes a count of things that take a byte or more each.
func (c *Codec) length(n int) int {
	x := uint64(n)
	if c.Uints(&x); c.reading && x > uint64(len(c.buf)) {
		c.bad = true
		return 0
	}
	return int(x)
}

// Strings codes text.
func (c *Codec) Strings(vs ...*string) {
	for _, v := range vs {
		n := c.length(len(*v))
		if !c.reading {
			c.buf = append(c.buf, *v...)
			continue
		}
		if *v != string(c.buf[:n]) {
			*v = string(c.buf[:n])
		}
		c.buf = c.buf[n:]
	}
}

// List codes a slice's length, and returns the slice for its elements to be coded.
func List[T any](c *Codec, s *[]T) []T {
	n := c.length(len(*s))
	if c.reading {
		if n > cap(*s) {
			*s = make([]T, n)
		}
		clear((*s)[min(len(*s), n):n]) // these may share memory with elements in use
		*s = (*s)[:n]
	}
	return *s
}

// Section codes what fields codes, behind a version and a length. A reader
// passes over anything at its end that a later writer has added. It reads a
// section of another version as the zero value of v, and so it does one that
// was left out as empty.
func Section[T any](c *Codec, version uint64, v *T, empty bool, fields func()) {
	if !c.reading {
		if empty {
			c.put(0)
			return
		}
		c.put(version)
		start := len(c.buf)
		c.buf = append(c.buf, 0, 0, 0, 0)
		fields()
		binary.LittleEndian.PutUint32(c.buf[start:], uint32(len(c.buf)-start-4))
		return
	}
	stored, n := c.take(), 0
	if stored != 0 {
		if len(c.buf) < 4 || uint64(binary.LittleEndian.Uint32(c.buf)) > uint64(len(c.buf)-4) {
			c.buf, c.bad = nil, true
			return
		}
		n, c.buf = int(binary.LittleEndian.Uint32(c.buf)), c.buf[4:]
	}
	rest := c.buf[n:]
	if c.buf = c.buf[:n]; stored == version {
		fields()
	} else {
		*v = *new(T)
	}
	c.buf = rest
}

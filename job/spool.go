package job

import (
	"bufio"
	"encoding/binary"
	"io"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
)

// reserveFor returns the least room that the spool takes. When the disk fills up
// the spool is emptied, and the requests in flight are recorded in that room.
func reserveFor(inFlight int) int64 { return int64(min(max(inFlight, 8), 512)) * 32 << 10 }

// A spool keeps the input for the length of a run. Items may hold credentials,
// so the file is private and, where the system allows it, has no name.
type spool struct {
	file   *os.File
	out    *bufio.Writer
	size   int64
	latest atomic.Pointer[block]
}

// A block is a part of the spool that has been read. Most rows are short and start in order, so one read serves dozens.
type block struct {
	from int64
	data []byte
}

const blockSize = 4 << 10

// A heading is what the spool keeps of an item besides its data.
type heading struct {
	line    int
	numeric bool
	label   string
	source  uint64
	traits
}

const headingSize = 26 // the fixed part: line, numeric, length of label, credential, length of doubts, source

func (h heading) name() string {
	if h.label == "" {
		return "line-" + strconv.Itoa(h.line)
	}
	return h.label
}

func createSpool(path string) (*spool, error) {
	_ = os.Remove(path) // Windows leaves it behind when a run is killed
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, storageError(path, err)
	}
	_ = os.Remove(path)
	return &spool{file: file, out: bufio.NewWriterSize(file, 256<<10)}, nil
}

func (s *spool) append(h heading, data []byte) error {
	head := binary.LittleEndian.AppendUint64(s.out.AvailableBuffer(), uint64(h.line))
	head = append(head, 0)
	if h.numeric {
		head[8] = 1
	}
	head = binary.LittleEndian.AppendUint32(head, uint32(len(h.label)))
	head = append(binary.LittleEndian.AppendUint32(head, h.credential), byte(len(h.doubts)))
	head = binary.LittleEndian.AppendUint64(head, h.source)
	head = append(append(head, h.label...), h.doubts...)
	s.size += int64(len(head) + len(data))
	_, _ = s.out.Write(head) // the writer keeps its first error
	_, err := s.out.Write(data)
	return s.wrap(err)
}

// seal ends the writing.
func (s *spool) seal(reserve int64) error {
	if err := s.out.Flush(); err != nil {
		return s.wrap(err)
	}
	if s.size < reserve {
		if _, err := s.file.Write(make([]byte, reserve-s.size)); err != nil {
			return s.wrap(s.file.Truncate(s.size)) // a job that fits may still run
		}
	}
	return nil
}

// read returns the item that lies between two offsets.
func (s *spool) read(from, to int64) (heading, []byte, error) {
	b := s.latest.Load()
	if b == nil || from < b.from || to > b.from+int64(len(b.data)) {
		b = &block{from, make([]byte, max(to-from, min(blockSize, s.size-from)))}
		if _, err := s.file.ReadAt(b.data, from); err != nil {
			return heading{}, nil, s.wrap(err)
		}
		s.latest.Store(b)
	}
	record := slices.Clip(b.data[from-b.from : to-b.from])
	return parseHeading(record), record[sizeOfHeading(record):], nil
}

// sizeOfHeading needs only a heading's fixed part.
func sizeOfHeading(record []byte) int {
	return headingSize + int(binary.LittleEndian.Uint32(record[9:])) + int(record[17])
}

func parseHeading(record []byte) heading {
	rest := string(record[headingSize:sizeOfHeading(record)])
	label := binary.LittleEndian.Uint32(record[9:])
	return heading{
		line: int(binary.LittleEndian.Uint64(record)), numeric: record[8] == 1, label: rest[:label],
		traits: traits{binary.LittleEndian.Uint32(record[13:]), rest[label:]}, source: binary.LittleEndian.Uint64(record[18:]),
	}
}

// headings returns a function that reads the headings at rising offsets.
func (s *spool) headings() func(offset int64) (heading, error) {
	in := bufio.NewReaderSize(io.NewSectionReader(s.file, 0, s.size), 256<<10)
	var at int64
	return func(offset int64) (heading, error) {
		if _, err := in.Discard(int(offset - at)); err != nil {
			return heading{}, s.wrap(err)
		}
		at = offset
		record, err := in.Peek(headingSize)
		if err != nil {
			return heading{}, s.wrap(err)
		}
		if record, err = in.Peek(sizeOfHeading(record)); err != nil {
			return heading{}, s.wrap(err)
		}
		return parseHeading(record), nil
	}
}

// surrender gives the spool's room back to the disk. Nothing can be read afterwards.
func (s *spool) surrender() { _ = s.file.Truncate(0) }

func (s *spool) close() {
	_ = s.file.Close()
	_ = os.Remove(s.file.Name())
}

func (s *spool) wrap(err error) error { return storageError(s.file.Name(), err) }

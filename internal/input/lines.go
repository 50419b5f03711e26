package input

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"iter"
)

// A Line is a line of text, or a JSON record and the line on which it starts.
type Line struct {
	Number int    // from 1
	Text   []byte // valid UTF-8, and only until the next Line is read

	ending string // what ended it in the file
}

// Lines yields the lines that are not blank, without the space around them.
// LF, CRLF and CR all end a line. An error ends the sequence.
func (f *File) Lines() iter.Seq2[Line, error] {
	lines := f.scanLines()
	return until(func() (Line, error) {
		for {
			line, err := lines.next()
			if line.Text = bytes.TrimSpace(line.Text); err != nil || len(line.Text) > 0 {
				return line, err
			}
		}
	})
}

// until yields what next returns, up to io.EOF or the first error.
func until[T any](next func() (T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for {
			v, err := next()
			if errors.Is(err, io.EOF) || !yield(v, err) || err != nil {
				return
			}
		}
	}
}

// A lineScanner returns every line, blank or not, without its ending.
type lineScanner struct {
	file    *File
	scanner *bufio.Scanner
	number  int
	seen    int // how much of a long line has been searched already
	ending  string
}

func (f *File) scanLines() *lineScanner {
	s := &lineScanner{file: f}
	s.scanner = f.newScanner(s.split)
	return s
}

func (f *File) newScanner(split bufio.SplitFunc) *bufio.Scanner {
	scanner := bufio.NewScanner(f.text)
	scanner.Buffer(make([]byte, bufferSize), MaxRow)
	scanner.Split(split)
	return scanner
}

// scanError explains why scanner stopped at a line. At the end it returns io.EOF.
func (f *File) scanError(scanner *bufio.Scanner, line int) error {
	switch err := scanner.Err(); {
	case err == nil:
		return io.EOF
	case errors.Is(err, bufio.ErrTooLong):
		return &Error{f.Name, line, errTooLarge}
	default:
		return &Error{f.Name, line, err}
	}
}

func (s *lineScanner) next() (Line, error) {
	s.number++
	// After a read error the scanner hands over the part of a line that it has.
	if !s.scanner.Scan() || s.scanner.Err() != nil {
		return Line{}, s.file.scanError(s.scanner, s.number)
	}
	// Files joined with cat have a byte order mark at each seam.
	line := Line{s.number, bytes.TrimPrefix(s.scanner.Bytes(), []byte("\ufeff")), s.ending}
	return line, s.file.checkText(line)
}

func (s *lineScanner) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := s.seen + indexOrLen(data[s.seen:], '\n')
	end = s.seen + indexOrLen(data[s.seen:end], '\r')
	if !atEOF && (end == len(data) || end == len(data)-1 && data[end] == '\r') {
		s.seen = end
		return 0, nil, nil
	}
	s.seen = 0
	if len(data) == 0 {
		return 0, nil, nil
	}
	if bytes.HasPrefix(data[end:], []byte("\r\n")) {
		s.ending = "\r\n"
		return end + 2, data[:end], nil
	}
	if s.ending = "\n"; bytes.HasPrefix(data[end:], []byte("\r")) {
		s.ending = "\r"
	}
	return min(end+1, len(data)), data[:end], nil
}

func indexOrLen(data []byte, c byte) int {
	if i := bytes.IndexByte(data, c); i >= 0 {
		return i
	}
	return len(data)
}

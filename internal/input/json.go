package input

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
)

// Records yields the records of JSON Lines, of a JSON array, or of indented
// objects one after another. It only finds where each begins and ends: the
// caller's decoding checks what is inside. An error ends the sequence.
func (f *File) Records() iter.Seq2[Line, error] {
	start := f.start()
	firstLine := bytes.TrimSpace(start[:min(indexOrLen(start, '\n'), indexOrLen(start, '\r'))])
	if !bytes.HasPrefix(start, []byte("[")) && string(firstLine) != "{" {
		return f.Lines()
	}
	s := &objectSplitter{line: 1}
	scanner := f.newScanner(s.split)
	return until(func() (Line, error) {
		if !scanner.Scan() {
			return Line{}, f.scanError(scanner, s.startLine)
		}
		record := Line{Number: s.startLine, Text: scanner.Bytes()}
		return record, f.checkText(record)
	})
}

// An objectSplitter cuts the objects out of a stream, in or out of an array.
// json.Decoder could, but gives no line numbers and sets no limit on size.
type objectSplitter struct {
	line, startLine int
	previous        byte
	inArray         bool

	// Within an object:
	seen, depth       int
	inString, escaped bool
}

func (s *objectSplitter) split(data []byte, atEOF bool) (advance int, object []byte, err error) {
	if s.depth == 0 {
		if advance, err = s.skip(data); err != nil {
			return 0, nil, err
		}
	}
	rest := data[advance:]
	if end := s.objectEnd(rest); end > 0 {
		return advance + end, rest[:end], nil
	}
	switch {
	case atEOF && s.depth > 0:
		return 0, nil, errors.New("this record never ends: a } or a quote is missing, or the file was cut short")
	case atEOF && s.inArray:
		return 0, nil, errors.New("the array has no closing ]: the file may have been cut short")
	}
	return advance, nil, nil
}

// skip passes over what lies between objects.
func (s *objectSplitter) skip(data []byte) (int, error) {
	for i, c := range data {
		s.startLine = s.line
		switch {
		case c == '{':
			return i, nil
		case c == '[' && !s.inArray, c == ']' && s.inArray:
			s.inArray = !s.inArray
		case c != ',' && c != ' ' && c != '\t' && c != '\r' && c != '\n':
			return 0, fmt.Errorf("found %q where a record should begin: each must be a JSON object, in { }", c)
		}
		s.count(c)
	}
	return len(data), nil
}

// objectEnd returns the length of the object that data begins with, or zero if there is more to come.
func (s *objectSplitter) objectEnd(data []byte) int {
	for i := s.seen; i < len(data); i++ {
		c := data[i]
		s.count(c)
		switch {
		case s.escaped:
			s.escaped = false
		case c == '"':
			s.inString = !s.inString
		case s.inString:
			s.escaped = c == '\\'
		case c == '{':
			s.depth++
		case c == '}':
			if s.depth--; s.depth == 0 {
				s.seen = 0
				return i + 1
			}
		}
	}
	s.seen = len(data)
	return 0
}

func (s *objectSplitter) count(c byte) {
	if c == '\r' || c == '\n' && s.previous != '\r' {
		s.line++
	}
	s.previous = c
}

package input

import (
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
	return until(func() (Line, error) {
		for {
			line, err := f.nextLine()
			if line.Text = bytes.TrimSpace(line.Text); err != nil || len(line.Text) > 0 {
				return line, err
			}
		}
	})
}

// Each visits the values of a sequence, up to its first error or visit's.
func Each[T any](values iter.Seq2[T, error], visit func(T) error) error {
	for v, err := range values {
		if err == nil {
			err = visit(v)
		}
		if err != nil {
			return err
		}
	}
	return nil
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

// nextLine returns every line, blank or not, without its ending. At the end its error is io.EOF.
func (f *File) nextLine() (Line, error) {
	line := Line{Number: f.line.Number + 1, Text: f.line.Text[:0]}
	for line.ending == "" {
		data, err := f.buffered(line)
		if errors.Is(err, io.EOF) && len(line.Text) > 0 {
			break
		}
		if err != nil {
			return Line{}, err
		}
		end := indexOrLen(data[:indexOrLen(data, '\n')], '\r')
		line.Text = append(line.Text, data[:end]...)
		_, _ = f.text.Discard(end) // it is in the buffer
		if end < len(data) {
			line.ending = f.takeEnding()
		}
	}
	f.line = line
	// Files joined with cat have a byte order mark at each seam.
	line.Text = bytes.TrimPrefix(line.Text, []byte("\ufeff"))
	return line, f.checkText(line)
}

// takeEnding reads the line ending that comes next.
func (f *File) takeEnding() string {
	if c, _ := f.text.ReadByte(); c == '\n' {
		return "\n"
	}
	if next, _ := f.text.Peek(1); string(next) != "\n" {
		return "\r"
	}
	_, _ = f.text.Discard(1)
	return "\r\n"
}

// buffered returns some more text, without consuming it, for a line or record that is being read.
func (f *File) buffered(soFar Line) ([]byte, error) {
	if len(soFar.Text) > MaxRow {
		return nil, &Error{f.Name, soFar.Number, errTooLarge}
	}
	if _, err := f.text.Peek(1); err != nil {
		return nil, &Error{f.Name, soFar.Number, err}
	}
	return f.text.Peek(f.text.Buffered())
}

func indexOrLen(data []byte, c byte) int {
	if i := bytes.IndexByte(data, c); i >= 0 {
		return i
	}
	return len(data)
}

package input

import (
	"bytes"
	"errors"
	"io"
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
	return until((&objectReader{File: f, number: 1}).next)
}

// An objectReader cuts the objects out of a stream, in or out of an array.
// json.Decoder could, but gives no line numbers and sets no limit on size.
type objectReader struct {
	*File
	number   int // of the line
	previous byte
	inArray  bool
	record   Line
}

func (r *objectReader) next() (Line, error) {
	r.record = Line{Number: r.number, Text: r.record.Text[:0]}
	depth, inString, escaped := 0, false, false
	for {
		data, err := r.buffered(r.record)
		switch ended := errors.Is(err, io.EOF); {
		case ended && depth > 0:
			return Line{}, r.Errorf(r.record.Number, "this record never ends: a } or a quote is missing, or the file was cut short")
		case ended && r.inArray:
			return Line{}, r.Errorf(r.record.Number, "the array has no closing ]: the file may have been cut short")
		case err != nil:
			return Line{}, err
		}
		start := 0
		for i, c := range data {
			if depth == 0 {
				r.record.Number, start = r.number, i
			}
			if c == '\r' || c == '\n' && r.previous != '\r' {
				r.number++
			}
			switch r.previous = c; {
			case inString:
				inString, escaped = escaped || c != '"', !escaped && c == '\\'
			case c == '{':
				depth++
			case c == '}' && depth == 1:
				r.record.Text = append(r.record.Text, data[start:i+1]...)
				_, _ = r.text.Discard(i + 1) // it is in the buffer
				return r.record, r.checkText(r.record)
			case c == '}' && depth > 1:
				depth--
			case depth > 0:
				inString = c == '"'
			case c == '[' && !r.inArray, c == ']' && r.inArray:
				r.inArray = !r.inArray
			case c != ',' && c != ' ' && c != '\t' && c != '\r' && c != '\n':
				return Line{}, r.Errorf(r.number, "found %q where a record should begin: each must be a JSON object, in { }", c)
			}
		}
		if depth > 0 {
			r.record.Text = append(r.record.Text, data[start:]...)
		}
		_, _ = r.text.Discard(len(data))
	}
}

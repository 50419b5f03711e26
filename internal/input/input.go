// Package input reads files as people save them: lines, JSON records and
// tables, streamed in bounded memory. Every command reads its input through it.
package input

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxRow is the size in bytes of the largest line, record, row or whole document.
const MaxRow = 64 << 20

const bufferSize = 64 << 10

var errTooLarge = fmt.Errorf("larger than the limit of %d MiB for one row: look for a quote that is never closed, or make it smaller", MaxRow>>20)

// An Error is a fault at one place in a file.
type Error struct {
	File string
	Line int // zero for the file as a whole
	Err  error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %v", e.File, e.Err)
	}
	return fmt.Sprintf("%s: line %d: %v", e.File, e.Line, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// A File is one input. It can be read once, with one of [File.Lines],
// [File.Records], [File.Table] and [File.Text].
type File struct {
	Name string // for messages

	raw, text *bufio.Reader // before and after decoding
	encoding  string        // empty for UTF-8
	named     bool          // an encoding was, if only UTF-8
	line      Line          // the latest
	sheet     string        // that a workbook's table was found on
	closers   []io.Closer
}

// Open opens the file at path, or stdin if path is "-". The encoding is as for [New].
func Open(path string, stdin io.Reader, encoding string) (*File, error) {
	if path == "-" {
		return New("stdin", stdin, encoding)
	}
	r, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f, err := New(path, r, encoding)
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	f.closers = append(f.closers, r)
	return f, nil
}

// New reads from r. The text is in the encoding that its byte order mark gives,
// else in the one named, else in UTF-8. Nothing is guessed.
func New(name string, r io.Reader, encoding string) (*File, error) {
	f := &File{Name: name, raw: bufio.NewReaderSize(r, bufferSize), named: encoding != ""}
	// UTF-8 passes untouched: a decoder would paper over invalid bytes.
	var decoder transform.Transformer = transform.Nop
	if encoding != "" {
		enc, err := htmlindex.Get(encoding)
		if err != nil {
			return nil, fmt.Errorf("--encoding %q is not known: try gbk, gb18030, big5, shift_jis, windows-1251, windows-1252 or utf-16le", encoding)
		}
		if enc != unicode.UTF8 {
			decoder, f.encoding = enc.NewDecoder(), encoding
		}
	}
	f.text = bufio.NewReaderSize(transform.NewReader(f.raw, unicode.BOMOverride(decoder)), bufferSize)
	return f, nil
}

// Close closes what [Open] opened, and removes a workbook's temporary files.
func (f *File) Close() error {
	var err error
	for _, c := range slices.Backward(f.closers) {
		err = errors.Join(err, c.Close())
	}
	return err
}

// Errorf returns an [*Error] at a line of the file.
func (f *File) Errorf(line int, format string, args ...any) error {
	return &Error{f.Name, line, fmt.Errorf(format, args...)}
}

// IsJSON reports whether to read the file with [File.Records] and not as a
// table: by its extension or, where that does not say, by its first character.
func (f *File) IsJSON() bool {
	switch strings.ToLower(filepath.Ext(f.Name)) {
	case ".json", ".jsonl", ".ndjson":
		return true
	}
	if f.isTable() || f.IsWorkbook() {
		return false
	}
	start := f.start()
	return len(start) == 0 || start[0] == '{' || start[0] == '['
}

func (f *File) isTable() bool {
	return slices.Contains([]string{".csv", ".tsv"}, strings.ToLower(filepath.Ext(f.Name)))
}

// Reader returns the decoded text, for a format that has a parser of its own,
// which must check that it is valid. Peeking at it does not count as reading the file.
func (f *File) Reader() *bufio.Reader { return f.text }

// start returns the beginning of the text, less any blank space, without consuming it.
func (f *File) start() []byte {
	start, _ := f.text.Peek(bufferSize) // a read error comes back with the next read
	return bytes.TrimSpace(start)
}

// Text returns the whole file, with "\n" ending each line.
func (f *File) Text() (string, error) {
	var text strings.Builder
	for {
		line, err := f.nextLine()
		if errors.Is(err, io.EOF) {
			return text.String(), nil
		}
		if err != nil {
			return "", err
		}
		if text.Len()+len(line.Text) > MaxRow {
			return "", f.Errorf(0, "larger than the limit of %d MiB for one document: split it", MaxRow>>20)
		}
		text.Write(line.Text)
		text.WriteByte('\n')
	}
}

// checkText refuses text that would be sent garbled.
func (f *File) checkText(line Line) error {
	switch {
	case !utf8.Valid(line.Text):
		return f.Errorf(line.Number, "the text is not UTF-8: save the file as UTF-8, or name its encoding, such as --encoding gbk or --encoding windows-1251")
	case bytes.IndexByte(line.Text, 0) >= 0:
		return f.Errorf(line.Number, "a NUL byte, so this is not UTF-8 text: if the file is UTF-16, add --encoding utf-16le or --encoding utf-16be")
	case f.encoding != "" && bytes.ContainsRune(line.Text, utf8.RuneError):
		return f.Errorf(line.Number, "the text is not valid %s: check --encoding", f.encoding)
	}
	return nil
}

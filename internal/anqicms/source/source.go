// Package source turns a user's files into AnQiCMS documents. Whatever the
// site would silently misread is converted here, or refused.
package source

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/heed/heed/internal/input"
)

// Options say how to read a source. The zero value suits one whose columns are the API's fields.
type Options struct {
	Encoding string // as for [input.New]
	Sheet    string
	Format   Format // of the content
	// PostTypes are what to take from a WordPress export. The default is "post".
	PostTypes []string

	// Map gives the field for a column, or "" to leave the column out.
	Map map[string]string
	// Defaults are the values of the fields that a row leaves empty.
	Defaults map[string]string
	// Draft makes every document a draft.
	Draft bool

	// Zone is the server's. Without it, a time that has a zone of its own is refused.
	Zone *time.Location
	// DateOrder says how to read 01/02/2030. Without it, such a date is refused.
	DateOrder DateOrder
}

// A record is a row, a JSON object or a file, before its names are understood.
type record struct {
	file    string
	line    int    // zero for a whole file
	label   string // its name in the results, unless it has an id
	format  Format // what the file's extension says
	draft   bool   // by its path
	columns []column

	date             string // in the file's name
	aliases, notices []string
}

func (r *record) add(name, text string) {
	r.columns = append(r.columns, column{name: name, value: value{text: text}})
}

func (r *record) addList(name string, list []string) {
	r.columns = append(r.columns, column{name: name, value: value{strings.Join(list, ","), list}})
}

// text returns the first value that is given for a field.
func (r *record) text(field string) string {
	for _, c := range r.columns {
		if named, _ := fieldNamed(c.name); named == field && c.text != "" {
			return c.text
		}
	}
	return ""
}

// A column is a value under the name that the source gives it.
type column struct {
	name string
	value
	err error // the value cannot be trusted, which matters only if it is used
}

// A value is a text or a list of texts. A list, or an object, has its JSON form as its text.
type value struct {
	text string
	list []string
}

// Read yields the documents in the file or folder at path, or in stdin for "-".
// A row that is wrong in itself comes with its [Document.Fault]. An error
// concerns the source as a whole, and ends the sequence.
func Read(path string, stdin io.Reader, opts Options) iter.Seq2[*Document, error] {
	return func(yield func(*Document, error) bool) {
		names, root := newNames(opts.Map), folderOf(path)
		stop := errors.New("stopped")
		each := func(r record) error {
			doc, err := build(r, names, &opts)
			if err != nil {
				return &input.Error{File: r.file, Line: r.line, Err: err}
			}
			if doc.Root = root; !yield(doc, nil) {
				return stop
			}
			return nil
		}
		err := readRecords(path, stdin, &opts, names.expected(), each)
		if err == nil {
			err = names.check(path)
		}
		if err != nil && !errors.Is(err, stop) {
			yield(nil, err)
		}
	}
}

func folderOf(path string) string {
	if path == "-" {
		return ""
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return path
	}
	return filepath.Dir(path)
}

func readRecords(path string, stdin io.Reader, opts *Options, expect []string, each func(record) error) error {
	if info, err := os.Stat(path); err == nil && (info.IsDir() || pageFormat(path) != Auto) {
		return readPages(path, opts.Encoding, each)
	}
	f, err := input.Open(path, stdin, opts.Encoding)
	if err != nil {
		return err
	}
	defer f.Close()
	if x, ok := f.XML(strings.EqualFold(filepath.Ext(path), ".xml")); ok {
		return readWordPress(f, x, opts.PostTypes, each)
	}
	if f.IsJSON() {
		return readJSON(f, each)
	}
	return readTable(f, input.TableOptions{Expect: expect, Sheet: opts.Sheet}, each)
}

func readJSON(f *input.File, each func(record) error) error {
	for line, err := range f.Records() {
		if err != nil {
			return err
		}
		if !json.Valid(line.Text) {
			return f.Errorf(line.Number, "not valid JSON: %w", json.Unmarshal(line.Text, new(any)))
		}
		object := gjson.ParseBytes(line.Text)
		if !object.IsObject() {
			return f.Errorf(line.Number, `expected an object, such as {"title":"…","content":"…"}`)
		}
		if err := each(record{file: f.Name, line: line.Number, columns: jsonColumns(object)}); err != nil {
			return err
		}
	}
	return nil
}

func jsonColumns(object gjson.Result) (columns []column) {
	for name, v := range object.ForEach {
		columns = append(columns, column{name: name.Str, value: jsonValue(v)})
	}
	return columns
}

func jsonValue(v gjson.Result) value {
	switch {
	case v.Type == gjson.String, v.Type == gjson.Null:
		return value{text: strings.TrimSpace(v.Str)}
	case v.IsArray():
		var list []string
		for _, item := range v.Array() {
			if item.IsArray() { // going into it would take time by the square of its depth
				list = append(list, item.Get("@ugly").Raw)
			} else {
				list = append(list, jsonValue(item).text)
			}
		}
		if list == nil {
			return value{}
		}
		return value{v.Get("@ugly").Raw, list}
	case v.IsObject():
		return value{text: v.Get("@ugly").Raw}
	}
	return value{text: v.Raw} // as written, so that a long number keeps its digits
}

func readTable(f *input.File, opts input.TableOptions, each func(record) error) error {
	table, err := f.Table(opts)
	if err != nil {
		return err
	}
	for row, err := range table.Rows() {
		if err != nil {
			return err
		}
		r := record{file: f.Name, line: row.Line}
		for i, name := range table.Columns {
			text, err := row.Cell(i)
			r.columns = append(r.columns, column{name, value{text: strings.TrimSpace(text)}, errors.Unwrap(err)})
		}
		if err := each(r); err != nil {
			return err
		}
	}
	return nil
}

// A flagError is a fault that only the command line can mend. It stops the
// import, since other rows will have it too.
type flagError struct{ error }

func needsFlag(format string, args ...any) error { return flagError{fmt.Errorf(format, args...)} }

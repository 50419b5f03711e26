// Package source turns a user's files into AnQiCMS documents. Whatever the
// site would silently misread is converted here, or refused.
package source

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/heed/heed/internal/input"
	"github.com/heed/heed/internal/jsonpath"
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

// Documents visits a source's documents. A row that is wrong in itself comes
// with its [Document.Fault]. An error concerns the source as a whole, or is visit's.
type Documents func(visit func(*Document) error) error

// Read returns the documents in the file or folder at path, or in stdin for "-".
func Read(path string, stdin io.Reader, opts Options) Documents {
	return func(visit func(*Document) error) error {
		names, root := newNames(opts.Map), folderOf(path)
		err := readRecords(path, stdin, &opts, names.expected(), func(r record) error {
			doc, err := build(r, names, &opts)
			if err != nil {
				return &input.Error{File: r.file, Line: r.line, Err: err}
			}
			doc.Root = root
			return visit(doc)
		})
		return cmp.Or(err, names.check(path))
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
	return input.Each(f.Records(), func(line input.Line) error {
		if !json.Valid(line.Text) {
			return f.Errorf(line.Number, "not valid JSON: %w", json.Unmarshal(line.Text, new(any)))
		}
		r, object := record{file: f.Name, line: line.Number}, gjson.ParseBytes(line.Text)
		if !object.IsObject() {
			return f.Errorf(line.Number, `expected an object, such as {"title":"…","content":"…"}`)
		}
		for name, v := range object.ForEach {
			r.columns = append(r.columns, column{name: name.Str, value: jsonValue(v)})
		}
		return each(r)
	})
}

func jsonValue(v gjson.Result) value {
	switch {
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
	return value{text: strings.TrimSpace(jsonpath.Text(v))}
}

func readTable(f *input.File, opts input.TableOptions, each func(record) error) error {
	table, err := f.Table(opts)
	if err != nil {
		return err
	}
	return input.Each(table.Rows(), func(row input.Row) error {
		r := record{file: f.Name, line: row.Line}
		for i, name := range table.Columns {
			text, err := row.Cell(i)
			r.columns = append(r.columns, column{name, value{text: strings.TrimSpace(text)}, errors.Unwrap(err)})
		}
		return each(r)
	})
}

// A flagError is a fault that only the command line can mend. It stops the
// import, since other rows will have it too.
type flagError struct{ error }

func needsFlag(format string, args ...any) error { return flagError{fmt.Errorf(format, args...)} }

// Package export turns a job's results into a table: a row for each result, or
// for each record in them, as CSV, JSON Lines or a workbook.
package export

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/heed/heed/internal/input"
	"github.com/heed/heed/internal/jsonpath"
)

// Options say what the table's rows and columns are.
type Options struct {
	Format Format
	// Records, unless empty, is the path of the records in each result.
	Records string
	// Fields are the columns to fill from each result or record. Without any, it goes in whole.
	Fields []Field
	// Input, unless nil, gives the rows their order and their first columns.
	Input *Input
}

// A Field is a column's name, and the path that fills it.
type Field struct{ Name, Path string }

// ParseField reads PATH or NAME=PATH.
func ParseField(text string) (Field, error) {
	name, path, named := strings.Cut(text, "=")
	if !named || strings.Contains(name, "#(") { // the = of a query in the path
		name, path = text, text
	}
	if name, path = strings.TrimSpace(name), strings.TrimSpace(path); name == "" || path == "" {
		return Field{}, fmt.Errorf("--field %q: write PATH or NAME=PATH, as in email=body.user.email", text)
	}
	return Field{name, path}, nil
}

// ofResult begins the path of a field that is not in the record but in the result around it.
const ofResult = "$."

// A Tally counts what a table has nothing of, or not all.
type Tally struct {
	Strangers int // rows of the input that the job has not read

	// The rest are results, in a table of records.
	NotDone   int
	NoRecords int // have nothing at the records' path
	CutShort  int // have a next page that was not fetched
}

// A row is what one row of the table is filled from.
type row struct {
	result gjson.Result
	record gjson.Result // the result again, if the rows are not records

	line  int // in the input
	given []gjson.Result
}

func (r row) get(path string) gjson.Result {
	if path, ok := strings.CutPrefix(path, ofResult); ok {
		return jsonpath.Get(r.result, path)
	}
	return jsonpath.Get(r.record, path)
}

// A table is one export. It reads the results twice: to settle its columns, and to write them.
type table struct {
	Options
	results *Results

	fields []Field // those asked for, with heed's own
	flat   *flattener
	tally  Tally
}

// Write writes the table to w. It writes nothing if one of the paths is in no result.
func Write(w io.Writer, results *Results, opts Options) (Tally, error) {
	t := &table{Options: opts, results: results}
	whole := opts.Format == JSONL && len(opts.Fields) == 0 && opts.Input == nil
	if opts.Records != "" && len(opts.Fields) == 0 && !whole {
		t.flat = &flattener{}
	}
	if err := t.survey(); err != nil && !errors.Is(err, errEnough) {
		return Tally{}, err
	}
	t.tally = Tally{}
	var err error
	if whole {
		err = t.writeWhole(w)
	} else {
		err = t.write(w)
	}
	return t.tally, err
}

func (t *table) write(w io.Writer) error {
	names, err := t.columns()
	if err != nil {
		return err
	}
	each := t.eachRow
	if t.Input != nil {
		each = t.eachJoined
	}
	out, err := t.open(w, names)
	if err != nil {
		return err
	}
	defer out.close()
	var cells []gjson.Result
	err = each(func(r row) error {
		if cells = append(cells[:0], r.given...); t.flat != nil {
			cells = t.flat.appendCells(cells, r.record)
		}
		for _, f := range t.fields {
			cells = append(cells, r.get(f.Path))
		}
		return out.write(r.line, cells)
	})
	if err != nil {
		return err
	}
	return out.finish()
}

func (t *table) open(w io.Writer, names []string) (writer, error) {
	// A workbook with macros would need its own extension.
	if in := t.Input; t.Format == XLSX && t.Records == "" && in != nil && in.sheet != "" && !strings.EqualFold(filepath.Ext(in.file.name), ".xlsm") {
		return extendBook(w, in, names)
	}
	return t.Format.open(w, names)
}

// errEnough ends a reading that has found what it was for.
var errEnough = errors.New("no more rows are needed")

// eachRow visits the rows that the results make.
func (t *table) eachRow(visit func(row) error) error {
	return t.results.each(func(r result) error { return t.expand(r, visit) })
}

// expand visits the rows that one result makes.
func (t *table) expand(r result, visit func(row) error) error {
	if t.Records == "" {
		if t.readsBody("") || t.Input != nil && len(t.Fields) == 0 {
			if err := r.loadBody(); err != nil {
				return err
			}
		}
		return visit(row{result: r.Result, record: r.Result})
	}
	if !r.isDone() {
		t.tally.NotDone++
		return nil
	}
	if r.Get("has_next_page").Bool() {
		t.tally.CutShort++
	}
	if t.readsBody(ofResult) {
		if err := r.loadBody(); err != nil {
			return err
		}
	}
	found, err := r.eachRecord(t.Records, func(record gjson.Result) error { return visit(row{result: r.Result, record: record}) })
	if !found {
		t.tally.NoRecords++
	}
	return err
}

// readsBody reports whether some field's path leads, after the given start, into a result's body.
func (t *table) readsBody(start string) bool {
	return slices.ContainsFunc(t.Fields, func(f Field) bool {
		path, ok := strings.CutPrefix(f.Path, start)
		return ok && isInBody(path)
	})
}

func (t *table) errorf(format string, args ...any) error {
	return &input.Error{File: t.results.Name, Err: fmt.Errorf(format, args...)}
}

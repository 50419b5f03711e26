package export

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/tidwall/gjson"

	"github.com/heed/heed/internal/batch"
	"github.com/heed/heed/internal/input"
	"github.com/heed/heed/job"
)

// An Input is a job's input as it is now, which may not be as the job read it.
//
// So a row's place and its id count for nothing. It gets an item's results only if the cells that
// a request is made from are that item's. Rows that are alike in those take such items in turn.
type Input struct {
	file   *source
	layout batch.Layout
	job    *job.Snapshot

	columns []string
	sheet   string     // of a workbook
	header  int        // its line
	flat    *flattener // of rows that are not a table's
}

var (
	pending  = gjson.Parse(`{"state":"pending"}`)
	stranger = gjson.Parse(`{"state":"pending","error":"the job has not read this row: it is new or changed since the last run, or is another shard's"}`)
)

// OpenInput opens the input of the job with the given results, or stdin if path is "-".
// The sheet and the encoding, unless empty, replace those that the job was given.
func OpenInput(path string, stdin io.Reader, results *Results, sheet, encoding string) (*Input, error) {
	in := &Input{job: results.job}
	if in.job.Layout == "" || json.Unmarshal([]byte(in.job.Layout), &in.layout) != nil {
		return nil, fmt.Errorf("%s: --input needs the results of 'heed run'", results.Name)
	}
	if sheet != "" {
		in.layout.Sheet = sheet
	}
	if encoding != "" {
		in.layout.Encoding = encoding
	}
	var err error
	if in.file, err = openSource(path, stdin); err != nil {
		return nil, err
	}
	if err := in.survey(); err != nil {
		in.Close()
		return nil, err
	}
	return in, nil
}

// Close releases the input.
func (in *Input) Close() { in.file.close() }

// survey finds the columns, and refuses a file that has nothing in common with the job.
func (in *Input) survey() error {
	known, rows, flat := false, 0, &flattener{}
	table, err := in.each(func(r batch.InputRow, item int) error {
		switch known, rows = known || item >= 0, rows+1; {
		case r.Text == nil && known:
			return errEnough
		case r.Text != nil && !flat.learn(objectOf(r.Text)):
			return &input.Error{File: in.file.name, Err: fmt.Errorf("its rows have more than %d different fields: export without --input", maxColumns)}
		}
		return nil
	})
	switch {
	case err != nil && !errors.Is(err, errEnough):
		return err
	case rows > 0 && !known:
		return &input.Error{File: in.file.name, Err: errors.New("none of its rows is as the job read it: name the job's own input or, if this is it, run the job again")}
	case table != nil:
		in.columns, in.sheet, in.header = table.Columns, table.Sheet, table.Line
	default:
		in.columns, in.flat = flat.settle(), flat
	}
	return nil
}

// each visits the rows from the first, each with the number of its item or -1. The table is nil unless the input is one.
func (in *Input) each(visit func(r batch.InputRow, item int) error) (*input.Table, error) {
	f, err := in.file.read(in.layout.Encoding)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	// The items of each source are handed out in turn. Both of these hold an item's number plus one.
	first, next := make(map[uint64]int32, in.job.Len()), make([]int32, in.job.Len())
	for n := in.job.Len() - 1; n >= 0; n-- {
		source := in.job.Source(n)
		first[source], next[n] = int32(n+1), first[source]
	}
	return in.layout.Read(f, func(r batch.InputRow) error {
		source := r.Source()
		n := int(first[source]) - 1
		if n >= 0 {
			first[source] = next[n]
		}
		return visit(r, n)
	})
}

// objectOf returns a line that is no table's as an object.
func objectOf(line []byte) gjson.Result {
	if line[0] != '{' || !json.Valid(line) {
		line, _ = json.Marshal(map[string]string{"url": string(line)}) // strings always encode
	}
	return parseOneLine(line)
}

var (
	// figure matches what a spreadsheet may take for a number, and never for a formula.
	figure = regexp.MustCompile(`^[-+]?[\d.,]*%?$`)
	// plainNumber matches a number that a spreadsheet shows as it is written, unlike 007 or 1.10.
	plainNumber = regexp.MustCompile(`^(0|-?[1-9]\d{0,10}|-?(0|[1-9]\d{0,4})\.\d{0,4}[1-9])$`)
)

// cells returns a row's own. A table's have no types, so they get those that bring them back as they were.
func (in *Input) cells(r batch.InputRow, format Format) []gjson.Result {
	if in.flat != nil {
		return in.flat.appendCells(nil, objectOf(r.Text))
	}
	cells := make([]gjson.Result, len(in.columns))
	for i := range cells {
		switch cell := r.Cells.Text(i); {
		case format == XLSX && cell == "":
		case format == XLSX && plainNumber.MatchString(cell):
			cells[i] = gjson.Parse(cell)
		case format == CSV && figure.MatchString(cell):
			cells[i] = gjson.Result{Type: gjson.Number, Raw: cell}
		default:
			cells[i] = text(cell)
		}
	}
	return cells
}

// eachJoined visits, for each of the input's rows, the rows that its results make, or else one that says how it stands.
func (t *table) eachJoined(visit func(row) error) error {
	_, err := t.Input.each(func(given batch.InputRow, item int) error {
		cells := t.Input.cells(given, t.Format)
		return t.join(item, func(r row) error {
			r.line, r.given = given.Line, cells
			return visit(r)
		})
	})
	return err
}

// join visits the rows of one item.
func (t *table) join(item int, visit func(row) error) error {
	if item < 0 {
		t.tally.Strangers++
		return visit(row{result: stranger})
	}
	shown, last := false, pending
	err := t.results.eachOf(item, func(r result) error {
		if last = r.Result; t.Records != "" && !r.isDone() {
			shown = false // its records so far are not all
		}
		return t.expand(r, func(r row) error { shown = true; return visit(r) })
	})
	if t.results.job.Pending(item) && last.Get("state").Str != "uncertain" {
		shown, last = false, pending
	}
	if err != nil || shown {
		return err
	}
	return visit(row{result: last})
}

package export

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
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
	known, rows := false, 0
	for r, err := range in.rows() {
		if err != nil {
			return err
		}
		if known, rows = known || r.item >= 0, rows+1; in.flat == nil && known {
			return nil
		}
		if in.flat != nil && !in.flat.learn(objectOf(r.Text)) {
			return &input.Error{File: in.file.name, Err: fmt.Errorf("its rows have more than %d different fields: export without --input", maxColumns)}
		}
	}
	if rows > 0 && !known {
		return &input.Error{File: in.file.name, Err: errors.New("none of its rows is as the job read it: name the job's own input or, if this is it, run the job again")}
	}
	if in.flat != nil {
		in.columns = in.flat.settle()
	}
	return nil
}

// An inputRow is a row, and the number of its item or -1.
type inputRow struct {
	batch.InputRow
	item int
}

// rows yields the rows from the first. An error ends the sequence.
func (in *Input) rows() iter.Seq2[inputRow, error] {
	return func(yield func(inputRow, error) bool) {
		f, err := in.file.read(in.layout.Encoding)
		if err != nil {
			yield(inputRow{}, err)
			return
		}
		defer f.Close()
		table, rows, err := in.layout.Read(f)
		if err != nil {
			yield(inputRow{}, err)
			return
		}
		if table != nil {
			in.columns, in.sheet, in.header = table.Columns, table.Sheet, table.Line
		} else if in.flat == nil {
			in.flat = &flattener{}
		}
		take := in.items()
		for r, err := range rows {
			if !yield(inputRow{r, take(r.Source)}, err) {
				return
			}
		}
	}
}

// items returns a function that hands out the items of each source in turn, and then -1.
func (in *Input) items() func(source uint64) int {
	// Both hold an item's number plus one.
	first, next := make(map[uint64]int32, in.job.Len()), make([]int32, in.job.Len())
	for n := in.job.Len() - 1; n >= 0; n-- {
		source := in.job.Source(n)
		first[source], next[n] = int32(n+1), first[source]
	}
	return func(source uint64) int {
		n := int(first[source]) - 1
		if n >= 0 {
			first[source] = next[n]
		}
		return n
	}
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
func (in *Input) cells(r inputRow, format Format) []gjson.Result {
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

// joined yields, for each of the input's rows, the rows that its results make, or else one that says how it stands.
func (t *table) joined() iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		for given, err := range t.Input.rows() {
			more := err == nil
			if more {
				cells := t.Input.cells(given, t.Format)
				err = t.join(given.item, func(r row) bool {
					r.line, r.given = given.Line, cells
					more = yield(r, nil)
					return more
				})
			}
			if err != nil {
				yield(row{}, err)
			}
			if err != nil || !more {
				return
			}
		}
	}
}

// join visits the rows of one item, until visit returns false.
func (t *table) join(item int, visit func(row) bool) error {
	if item < 0 {
		t.tally.Strangers++
		visit(row{result: stranger})
		return nil
	}
	more, shown, last := true, false, pending
	for r, err := range t.results.of(item) {
		if err == nil {
			err = t.expand(r, func(r row) bool { shown, more = true, visit(r); return more })
		}
		if err != nil || !more {
			return err
		}
		if last = r.Result; t.Records != "" && !r.isDone() {
			shown = false // its records so far are not all
		}
	}
	if state := last.Get("state").Str; t.results.job.Pending(item) && state != "uncertain" {
		shown, last = false, pending
	}
	if !shown {
		visit(row{result: last})
	}
	return nil
}

package batch

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"iter"

	"github.com/heed/heed/internal/input"
)

// A Layout is how a job read its input. With it, and none of the job's flags,
// the input's rows can be told apart by the cells that their requests were made from.
type Layout struct {
	Encoding string `json:"encoding,omitempty"`
	Sheet    string `json:"sheet,omitempty"`
	// Extra names the columns of a table of requests that are used besides a row's own.
	Extra []string `json:"extra,omitempty"`
	// The rest is empty unless the job has a template.
	Columns    []string `json:"columns,omitempty"`
	ID         string   `json:"id,omitempty"`
	IDOptional bool     `json:"id_optional,omitempty"`
}

// Layout returns the batch's, as JSON.
func (b *Batch) Layout(encoding string) string {
	l := Layout{Encoding: encoding, Sheet: b.opts.Sheet, Extra: b.extra}
	if t := b.template; t != nil {
		l.Columns, l.ID, l.IDOptional = t.names, t.id, t.idOptional
	}
	text, _ := json.Marshal(l) // strings always encode
	return string(text)
}

// sourceOf returns the [job.Item.Source] of an item's data. It is never zero.
func sourceOf(data []byte) uint64 {
	sum := sha256.Sum256(data)
	return cmp.Or(binary.LittleEndian.Uint64(sum[:]), 1)
}

// An InputRow is a row of a job's input, whole.
type InputRow struct {
	Line  int
	Cells input.Row // of a table
	Text  []byte    // of any other file: a JSON object or a URL, until the next row is read
	// Source is that of the item that the row makes, or zero if it is not fit to make one.
	Source uint64
}

// Read reads f as the job did. The table is nil unless f is one. An error ends the rows.
func (l Layout) Read(f *input.File) (*input.Table, iter.Seq2[InputRow, error], error) {
	b := &Batch{opts: Options{Sheet: l.Sheet}, extra: l.Extra}
	if len(l.Columns) > 0 {
		b.template = &boundTemplate{Template: &Template{id: l.ID, idOptional: l.IDOptional}, names: l.Columns}
	}
	r, err := b.open(f)
	source := func(data input.Line, err error) uint64 {
		if err != nil {
			return 0
		}
		return sourceOf(data.Text)
	}
	return b.table, func(yield func(InputRow, error) bool) {
		if r.fromRow != nil {
			for cells, err := range b.table.Rows() {
				row := InputRow{Line: cells.Line, Cells: cells}
				if err == nil {
					row.Source = source(r.fromRow(cells))
				}
				if !yield(row, err) {
					return
				}
			}
			return
		}
		for line, err := range f.Records() {
			if err != nil {
				yield(InputRow{}, err)
				return
			}
			if data, bad := r.fromLine(line); (bad != nil || data.Text != nil) && !yield(InputRow{Line: line.Number, Text: line.Text, Source: source(data, bad)}, nil) {
				return
			}
		}
	}, err
}

package batch

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"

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

// Read reads f as the job did. The table is nil unless f is one.
func (l Layout) Read(f *input.File, visit func(InputRow) error) (*input.Table, error) {
	b := &Batch{opts: Options{Sheet: l.Sheet}, extra: l.Extra}
	if len(l.Columns) > 0 {
		b.template = &boundTemplate{Template: &Template{id: l.ID, idOptional: l.IDOptional}, names: l.Columns}
	}
	err := b.eachRow(f, visit)
	return b.table, err
}

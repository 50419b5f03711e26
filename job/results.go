package job

import (
	"bufio"
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/heed/heed/internal/jsontext"
	"github.com/heed/heed/internal/secret"
)

// resultFields returns a result's line from after its state to its closing brace.
// The id is added last of all, since a label may change when the input is edited.
func resultFields(o Outcome) []byte {
	b := make([]byte, 0, len(o.Fields)+48)
	if o.Status != 0 {
		b = strconv.AppendInt(append(b, `,"status":`...), int64(o.Status), 10)
	}
	b = strconv.AppendInt(append(b, `,"attempts":`...), int64(o.Attempts), 10)
	if o.Partial && o.State == Done {
		b = append(b, `,"partial":true`...)
	}
	if o.Err != nil {
		b = jsontext.AppendString(append(b, `,"error":`...), secret.Text(o.Err.Error()))
	}
	fields := bytes.TrimSpace(o.Fields)
	if bytes.ContainsRune(fields, '\n') {
		fields = bytes.ReplaceAll(fields, []byte("\n"), []byte(" ")) // in JSON it can only be spacing
	}
	if len(fields) > 2 && len(bytes.TrimSpace(fields[1:])) > 1 {
		return append(append(b, ','), fields[1:]...)
	}
	return append(b, '}')
}

func pageName(name string, page int) string {
	if page == 1 {
		return name
	}
	return name + "#" + strconv.Itoa(page)
}

// appendLineStart appends a result's line as far as its state.
func appendLineStart(b []byte, name string, numeric bool, state State) []byte {
	b = append(b, `{"id":`...)
	if numeric && json.Valid([]byte(name)) && strings.Trim(name, "0123456789+-.eE") == "" {
		b = append(b, name...)
	} else {
		b = jsontext.AppendString(b, name)
	}
	return append(append(append(b, `,"state":"`...), state...), '"')
}

// writeResults writes a line for each finished item, in input order.
func (r *run) writeResults() error {
	return replaceFile(r.cfg.Results, func(out *bufio.Writer) error {
		// One read transaction spares each look-up its own.
		return r.ledger.transact(false, func() error { return r.writeLines(out) })
	})
}

func (r *run) writeLines(out *bufio.Writer) error {
	headingAt := r.in.spool.headings()
	lines := lineMaker{result: r.result}
	write := func(line []byte) error {
		_, _ = out.Write(line) // the writer keeps its first error
		return out.WriteByte('\n')
	}
	for n, row := range r.in.all() {
		seq, state := row.seq, row.state()
		if state == Pending {
			if r.open[n] == nil || r.open[n].parent == 0 {
				continue
			}
			seq, state = r.open[n].parent, Done
		}
		h, err := headingAt(row.offset)
		if err == nil {
			err = lines.each(h, seq, state, write)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// A lineMaker makes the lines of a results file from the ledger.
type lineMaker struct {
	result       func(seq uint32, buf []byte) (parent uint32, fields []byte, err error)
	fields, line []byte
	pages        []uint32
}

// each visits the line of each of an item's pages. The last page has the given entry and state.
func (m *lineMaker) each(h heading, seq uint32, state State, visit func(line []byte) error) (err error) {
	for m.pages = m.pages[:0]; seq != 0; {
		m.pages = append(m.pages, seq)
		if seq, m.fields, err = m.result(seq, m.fields[:0]); err != nil {
			return err
		}
	}
	slices.Reverse(m.pages)
	for i, seq := range m.pages {
		if i > 0 { // the walk back ended on the first page
			if _, m.fields, err = m.result(seq, m.fields[:0]); err != nil {
				return err
			}
		}
		pageState := Done
		if i == len(m.pages)-1 {
			pageState = state
		}
		m.line = append(appendLineStart(m.line[:0], pageName(h.name(), i+1), h.numeric, pageState), m.fields...)
		if err := visit(m.line); err != nil {
			return err
		}
	}
	return nil
}

package batch

import (
	"net/url"
	"slices"
	"strings"

	"github.com/heed/heed/internal/secret"
)

// wasCredential says what the first version of the ledger left out of a row's content.
func wasCredential(place secret.Place, name, value string) bool {
	switch place {
	case secret.Header:
		return secret.IsHeader(name) || isCertain(place, name, value)
	case secret.Query:
		return isCredentialParam(name, value)
	}
	return isCertain(place, name, value)
}

var oneLineBreak = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// former returns the row as the first version of the ledger knew it, which is
// r itself for most. Cells were trimmed then, had "\n" for any line break of
// CSV and were escaped only once, and net/url might encode a path afresh.
func (b *Batch) former(data []byte, r *row) *row {
	was := r
	switch {
	case r.upload != nil: // it had none
		return r
	case b.template != nil:
		was = b.formerFromCells(string(data), r)
	case b.table != nil && r.bodyType == "" && b.formerCell(r.body) != r.body:
		was = new(*r)
		was.body = b.formerCell(r.body)
	}
	if strings.Contains(was.url.RawPath, "%") {
		if u, err := readURL(url.Parse, was.target, b.givenBase); err == nil && u.EscapedPath() != was.url.EscapedPath() {
			was = new(*was)
			was.url = u
		}
	}
	return was
}

func (b *Batch) formerFromCells(data string, r *row) *row {
	same := !b.template.hasInner
	for cell := range strings.SplitSeq(data, cellSeparator) {
		same = same && b.formerCell(cell) == cell
	}
	if same {
		return r
	}
	cells := strings.Split(data, cellSeparator)
	for i, cell := range cells {
		cells[i] = b.formerCell(cell)
	}
	was, err := b.template.expand(strings.Join(cells, cellSeparator), b.opts.Base, fillEscapingOnce)
	if err != nil {
		return r // no ledger has it
	}
	return &was
}

func (b *Batch) formerCell(cell string) string {
	if b.table != nil && b.table.IsCSV && strings.Contains(cell, "\r") {
		cell = oneLineBreak.Replace(cell)
	}
	return strings.TrimSpace(cell)
}

func fillEscapingOnce(p pattern, cell func(string) string) (string, error) {
	p = slices.Clone(p)
	for i := range p {
		p[i].inner = false
	}
	return p.fill(cell)
}

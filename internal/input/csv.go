package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
)

// headBytes bounds what is held while looking for the header.
const headBytes = 1 << 20

// sepLine is how Excel is told the separator, on a line above all others.
var sepLine = regexp.MustCompile(`^"?(?i:sep)=([[:punct:]\t])"?[,;\t ]*$`)

// A csvReader splits lines into cells. It differs from encoding/csv in taking a
// quote inside an unquoted cell (5" disk, <a href="x">) as text while still
// refusing a quoted cell that is malformed; LazyQuotes allows both, and then one
// stray quote silently swallows the rows after it.
type csvReader struct {
	file *File
	sep  string
	head []Line // lines read ahead
	more bool   // the rest of the file may be read too

	exact  bool   // see [TableOptions.Exact]
	ending string // of the latest line
}

// openCSV tries each separator on each of the first lines, and keeps what gives the best header.
func (f *File) openCSV(opts TableOptions) (header cells, next func() (cells, error), err error) {
	head, err := f.readHead()
	if err != nil {
		return cells{}, nil, err
	}
	separators := []string{",", ";", "\t"}
	if len(head) > 0 {
		if m := sepLine.FindSubmatch(head[0].Text); m != nil {
			separators, head = []string{string(m[1])}, head[1:]
		}
	}
	var best csvReader
	var wide *Error // the first line with too many columns
	for i := range head {
		for _, sep := range separators {
			trial := csvReader{file: f, sep: sep, head: head[i:], exact: opts.Exact}
			if row, err := trial.next(); err == nil && row.betterHeader(header, opts.Expect) {
				header, best = row, trial
			} else if wide == nil && errors.Is(err, errTooWide) {
				errors.As(err, &wide)
			}
		}
	}
	// With the wrong separator that line passes for one column, or a later line for the header.
	if wide != nil && (header.line > wide.Line || len(header.values) <= 1 && header.matches(opts.Expect) == 0) {
		return cells{}, nil, wide
	}
	best.more = true
	return header, best.next, nil
}

func (f *File) readHead() (head []Line, err error) {
	for size := 0; len(head) < headRows && size < headBytes; {
		line, err := f.nextLine()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		head = append(head, Line{line.Number, bytes.Clone(line.Text), line.ending})
		size += len(line.Text)
	}
	return head, nil
}

func (r *csvReader) line() (line Line, err error) {
	switch {
	case len(r.head) > 0:
		line, r.head = r.head[0], r.head[1:]
	case !r.more:
		err = io.EOF
	default:
		line, err = r.file.nextLine()
	}
	if r.ending = "\n"; r.exact {
		r.ending = line.ending
	}
	return line, err
}

// maxColumns is Excel's own limit.
const maxColumns = 16384

var errTooWide = fmt.Errorf("more than the limit of %d columns: is this a table?", maxColumns)

func (r *csvReader) next() (cells, error) {
	line, err := r.line()
	if err != nil {
		return cells{}, err
	}
	row := cells{line: line.Number}
	rest, room := string(line.Text), MaxRow
	for more := true; more; {
		var value string
		if inside, quoted := strings.CutPrefix(strings.TrimLeft(rest, " "), `"`); quoted {
			if value, rest, err = r.quotedCell(inside, row.line, room); err != nil {
				return cells{}, err
			}
			var after string
			if after, rest, more = strings.Cut(rest, r.sep); strings.TrimSpace(after) != "" {
				return cells{}, r.file.Errorf(row.line, `%.20q follows a closing quote: inside a quoted cell, write each " twice`, after)
			}
		} else {
			value, rest, more = strings.Cut(rest, r.sep)
			value = strings.TrimSpace(value)
		}
		room -= len(value)
		if row.values = append(row.values, unwrapText(value)); len(row.values) > maxColumns {
			return cells{}, r.file.Errorf(row.line, "%w", errTooWide)
		}
	}
	return row, nil
}

// quotedCell reads to the closing quote, over as many lines as that takes.
func (r *csvReader) quotedCell(text string, rowLine, room int) (value, rest string, err error) {
	var cell strings.Builder
	for cell.Len() <= room {
		part, after, found := strings.Cut(text, `"`)
		cell.WriteString(part)
		switch {
		case !found:
			cell.WriteString(r.ending)
			line, err := r.line()
			if errors.Is(err, io.EOF) {
				err = r.file.Errorf(rowLine, `a quote is never closed: close it, or put the cell in quotes and write each " in it twice`)
			}
			if err != nil {
				return "", "", err
			}
			text = string(line.Text)
		case strings.HasPrefix(after, `"`):
			cell.WriteByte('"')
			text = after[1:]
		default:
			return cell.String(), after, nil
		}
	}
	return "", "", &Error{r.file.Name, rowLine, errTooLarge}
}

var textFormula = regexp.MustCompile(`^="\d+"$`)

// unwrapText reads ="00123", which exports write to keep Excel from treating digits as a number.
func unwrapText(value string) string {
	if strings.HasPrefix(value, "=") && textFormula.MatchString(value) {
		return value[2 : len(value)-1]
	}
	return value
}

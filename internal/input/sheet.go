package input

import (
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/xuri/excelize/v2"
)

// A sheet reads each row twice, in step. The stored form has all the digits of
// a long id but gives a date as 46085; the shown form does the reverse.
type sheet struct {
	file          *File
	book          *excelize.File
	name          string
	stored, shown *excelize.Rows
	exact         bool // see [TableOptions.Exact]

	line  int
	ahead []cells // read while looking for the header
	width int     // the header's
}

func (f *File) openSheet(book *excelize.File, name string, exact bool) (s *sheet, err error) {
	s = &sheet{file: f, book: book, name: name, exact: exact}
	for _, rows := range []**excelize.Rows{&s.stored, &s.shown} {
		if *rows, err = book.Rows(name); err != nil {
			return nil, f.Errorf(0, "sheet %q: %w", name, err)
		}
		f.closers = append(f.closers, *rows)
	}
	return s, nil
}

func (s *sheet) findHeader(expect []string) (header cells, err error) {
	for range headRows {
		row, err := s.read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return cells{}, err
		}
		s.ahead = append(s.ahead, row)
		if row.betterHeader(header, expect) {
			header, s.ahead = row, nil
		}
	}
	s.width = len(header.values)
	return header, nil
}

// next returns a row as wide as the header: a sheet's cells cannot slip, so
// whatever lies to the right of the table is somebody's note.
func (s *sheet) next() (row cells, err error) {
	if len(s.ahead) > 0 {
		row, s.ahead = s.ahead[0], s.ahead[1:]
	} else if row, err = s.read(); err != nil {
		return cells{}, err
	}
	values := make([]string, s.width)
	copy(values, row.values)
	return cells{row.line, values}, nil
}

func (s *sheet) read() (cells, error) {
	s.line++
	if !s.stored.Next() || !s.shown.Next() {
		if err := s.stored.Error(); err != nil {
			return cells{}, &Error{s.file.Name, s.line, err}
		}
		return cells{}, io.EOF
	}
	stored, storedErr := s.stored.Columns(excelize.Options{RawCellValue: true})
	shown, shownErr := s.shown.Columns()
	if err := errors.Join(storedErr, shownErr); err != nil {
		return cells{}, &Error{s.file.Name, s.line, err}
	}
	for i := range min(len(stored), len(shown)) {
		// As in the sheet's CSV form, where only a cell of several lines is sure to be in quotes.
		if shown[i] = s.value(i, stored[i], shown[i]); !s.exact || !strings.Contains(strings.TrimSpace(shown[i]), "\n") {
			shown[i] = strings.TrimSpace(shown[i])
		}
	}
	return cells{s.line, shown}, nil
}

// A spreadsheet keeps fifteen digits of a number, and puts zeros for the rest.
var (
	longDigits = regexp.MustCompile(`^[1-9]\d{15,}$`)
	zeroFilled = regexp.MustCompile(`^[1-9]\d{14}0+$`)
)

// value picks a cell's true form. A number that has lost digits is written as
// a CSV export would have it, for [Row.Cell] to refuse.
func (s *sheet) value(column int, stored, shown string) string {
	switch {
	case longDigits.MatchString(stored) && !zeroFilled.MatchString(stored):
		return stored
	case zeroFilled.MatchString(shown) && (stored != shown || s.isNumber(column)):
		number, _ := strconv.ParseFloat(shown, 64)
		return strconv.FormatFloat(number, 'E', -1, 64)
	case stored != shown:
		return strings.TrimSuffix(shown, " 00:00:00")
	}
	return shown
}

// isNumber loads the whole sheet, so it is asked only about a cell in doubt.
func (s *sheet) isNumber(column int) bool {
	cell, _ := excelize.CoordinatesToCellName(column+1, s.line)
	kind, err := s.book.GetCellType(s.name, cell)
	return err != nil || kind == excelize.CellTypeUnset || kind == excelize.CellTypeNumber
}

var (
	formatLiterals = regexp.MustCompile(`"[^"]*"|\[[^\]]*\]|[\\_*].`)
	keptFormat     = regexp.MustCompile(`^0{2,}$|[hH]+:|:[sS]`) // a postcode's zeros, or a time of day
)

// usePlainFormats makes every date show as 2026-03-04 05:06:07, whatever the
// author's locale, and every other number without currency, grouping or rounding.
func usePlainFormats(book *excelize.File) error {
	if book.Styles.CellXfs == nil {
		return nil
	}
	iso, err := book.NewStyle(&excelize.Style{CustomNumFmt: new("yyyy-mm-dd hh:mm:ss")})
	if err != nil {
		return err
	}
	custom := map[int]string{}
	for _, format := range book.Styles.NumFmts.NumFmt {
		custom[format.NumFmtID] = formatLiterals.ReplaceAllString(format.FormatCode, "")
	}
	styles := book.Styles.CellXfs.Xf
	for i, style := range styles {
		id := 0
		if style.NumFmtID != nil {
			id = *style.NumFmtID
		}
		switch code, isCustom := custom[id]; {
		case strings.ContainsAny(code, "ydYD"), !isCustom && isDateFormat(id):
			styles[i].NumFmtID = styles[iso].NumFmtID
		case keptFormat.MatchString(code), !isCustom && 18 <= id && id <= 21:
		default:
			styles[i].NumFmtID = new(-1) // no format: even General shortens a long number
		}
	}
	return nil
}

// isDateFormat reports the built-in date formats of ECMA-376 part 1, 18.8.30,
// the East Asian ones included.
func isDateFormat(id int) bool {
	return 14 <= id && id <= 17 || id == 22 || 27 <= id && id <= 31 || id == 36 || 50 <= id && id <= 54 || id == 57 || id == 58
}

package input

import (
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"
)

// The limits on a workbook, in bytes.
const (
	maxPacked   = 128 << 20
	maxUnpacked = 512 << 20
)

const (
	zipMagic = "PK\x03\x04"
	oleMagic = "\xd0\xcf\x11\xe0" // xls, and any workbook with a password
)

// IsWorkbook reports whether the file is one, by its first bytes.
func (f *File) IsWorkbook() bool {
	magic := f.magic()
	return magic == zipMagic || magic == oleMagic
}

// magic returns the first bytes of the file, unless it is being read as text already.
func (f *File) magic() string {
	if f.text.Buffered() > 0 {
		return ""
	}
	magic, _ := f.raw.Peek(4) // a read error comes back with the next read
	return string(magic)
}

// openWorkbook finds the sheet and the row that make the best header.
func (f *File) openWorkbook(opts TableOptions) (header cells, next func() (cells, error), err error) {
	book, err := f.unpack()
	if err != nil {
		return cells{}, nil, err
	}
	names, err := f.sheetNames(book, opts.Sheet)
	if err != nil {
		return cells{}, nil, err
	}
	var best *sheet
	var tied []string
	for _, name := range names {
		s, err := f.openSheet(book, name, opts.Exact)
		if err != nil {
			return cells{}, nil, err
		}
		found, err := s.findHeader(opts.Expect)
		if err != nil {
			return cells{}, nil, err
		}
		switch lead := found.matches(opts.Expect) - header.matches(opts.Expect); {
		case found.filled() == 0:
		case best == nil || lead > 0:
			header, best, tied = found, s, []string{name}
		case lead == 0:
			tied = append(tied, name)
		}
	}
	if len(tied) > 1 {
		return cells{}, nil, f.Errorf(0, "the table could be on any of the sheets %q: choose one with --sheet", tied)
	}
	if best == nil {
		return cells{}, nil, nil // it is empty
	}
	f.sheet = best.name
	return header, best.next, nil
}

func (f *File) unpack() (*excelize.File, error) {
	if f.magic() == oleMagic {
		return nil, f.Errorf(0, "an old .xls workbook, or one with a password: save it as .xlsx with no password, or as CSV")
	}
	packed, err := io.ReadAll(io.LimitReader(f.raw, maxPacked+1))
	if err != nil {
		return nil, &Error{File: f.Name, Err: err}
	}
	if len(packed) > maxPacked || unpacksBeyond(packed, maxUnpacked) {
		return nil, f.Errorf(0, "larger than the limit for a workbook (%d MiB, or %d MiB unpacked): save it as CSV, which has no limit", maxPacked>>20, maxUnpacked>>20)
	}
	book, err := excelize.OpenReader(bytes.NewReader(packed), excelize.Options{UnzipSizeLimit: maxUnpacked})
	if book != nil {
		f.closers = append(f.closers, book)
	}
	if err == nil && book.SheetCount == 0 {
		err = errors.New("it has no sheets")
	}
	if err == nil {
		err = usePlainFormats(book)
	}
	if err != nil {
		return nil, f.Errorf(0, "cannot be read as an xlsx workbook (%v): save it again as .xlsx or CSV", err)
	}
	return book, nil
}

// unpacksBeyond goes by the archive's directory, so that nothing is unpacked to
// find out. archive/zip holds each member to the size given there.
func unpacksBeyond(packed []byte, room uint64) bool {
	archive, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	if err != nil {
		return false // opening it reports that
	}
	for _, member := range archive.File {
		if member.UncompressedSize64 > room {
			return true
		}
		room -= member.UncompressedSize64
	}
	return false
}

// sheetNames returns the wanted sheet, or all that are not hidden.
func (f *File) sheetNames(book *excelize.File, want string) ([]string, error) {
	names := book.GetSheetList()
	if want == "" {
		return slices.DeleteFunc(names, func(name string) bool {
			visible, _ := book.GetSheetVisible(name)
			return !visible
		}), nil
	}
	if i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, want) }); i >= 0 {
		return names[i : i+1], nil
	}
	return nil, f.Errorf(0, "no sheet is named %q: give --sheet one of %q", want, names)
}

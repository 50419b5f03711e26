package input

// isWorkbook reports whether the file begins like an xlsx workbook, or like the
// older container of xls and of workbooks with a password.
func (f *File) isWorkbook() bool {
	if f.text.Buffered() > 0 {
		return false
	}
	magic, _ := f.raw.Peek(4) // a read error comes back with the next read
	return string(magic) == "PK\x03\x04" || string(magic) == "\xd0\xcf\x11\xe0"
}

func (f *File) openWorkbook(TableOptions) (cells, func() (cells, error), error) {
	return cells{}, nil, f.Errorf(0, "workbooks are not read yet: save it as CSV")
}

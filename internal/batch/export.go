package batch

import (
	"encoding/csv"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/heed/heed/internal/input"
)

var (
	leadingColumns = []string{"id", "state", "status", "attempts", "error"}
	defaultColumns = []string{"url", "body", "body_file"}
)

// ExportCSV writes a results file as CSV: each item's outcome, and then the
// given fields, which are paths such as body.user.name, or else its whole body.
func ExportCSV(w io.Writer, results *input.File, fields []string) error {
	if len(fields) == 0 {
		fields = defaultColumns
	}
	columns := slices.Concat(leadingColumns, slices.DeleteFunc(slices.Clone(fields), func(name string) bool { return slices.Contains(leadingColumns, name) }))
	out := csv.NewWriter(w)
	cells := make([]string, len(columns))
	for i, name := range columns {
		cells[i] = asText(name)
	}
	if err := out.Write(cells); err != nil {
		return err
	}
	for line, err := range results.Lines() {
		if err != nil {
			return err
		}
		result := gjson.ParseBytes(line.Text)
		if !isJSON(line.Text) || !result.Get("state").Exists() {
			return results.Errorf(line.Number, "not a result: give the file that 'heed run' wrote, not the one that it read")
		}
		for i, path := range columns {
			cells[i] = cellFor(result.Get(path))
		}
		if err := out.Write(cells); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}

func cellFor(value gjson.Result) string {
	switch value.Type {
	case gjson.Null:
		return ""
	case gjson.String:
		return asText(value.Str)
	default: // a number, negative or not, is no formula
		return value.Raw
	}
}

// asText puts an apostrophe before what a spreadsheet would take for a
// formula, and replaces the control characters that a terminal would act on.
func asText(text string) string {
	start := strings.TrimLeft(text, " ")
	if strings.IndexAny(start, "=+-@\t\r\n＝＋－＠") == 0 {
		text = "'" + text
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\t' && r != '\n' && r != '\r' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

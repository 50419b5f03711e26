package batch

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/heed/heed/internal/input"
)

var (
	leadingColumns = []string{"id", "state", "status", "attempts", "error"}
	defaultColumns = []string{"url", "body", "body_file"}
	// resultFields are heed's own, and no slip of the pen even where no result has them.
	resultFields = slices.Concat(leadingColumns, defaultColumns, []string{"body_bytes", "final_url", "has_next_page", "redacted"})
)

// ExportCSV writes a results file as CSV: each item's outcome, and then the
// given fields, which are paths such as body.user.name, or else its whole body.
// It writes nothing if one of those paths is in no result.
func ExportCSV(w io.Writer, results *input.File, fields []string) error {
	unmatched := slices.DeleteFunc(slices.Clone(fields), func(path string) bool { return slices.Contains(resultFields, path) })
	readFiles := slices.ContainsFunc(fields, isInBody)
	if len(fields) == 0 {
		fields = defaultColumns
	}
	columns := slices.Concat(leadingColumns, slices.DeleteFunc(slices.Clone(fields), func(name string) bool { return slices.Contains(leadingColumns, name) }))
	var held bytes.Buffer // until every path has matched
	out := csv.NewWriter(&held)
	cells := make([]string, len(columns))
	for i, name := range columns {
		cells[i] = asText(name)
	}
	_ = out.Write(cells) // a buffer takes anything
	var sample gjson.Result
	for line, err := range results.Lines() {
		if err != nil {
			return err
		}
		result := gjson.ParseBytes(line.Text)
		if !isJSON(line.Text) || !result.Get("state").Exists() {
			return results.Errorf(line.Number, "not a result: give the file that 'heed run' wrote, not the one that it read")
		}
		if name := result.Get("body_file").Str; name != "" && readFiles {
			if result, err = withBody(result, filepath.Dir(results.Name), name); err != nil {
				return results.Errorf(line.Number, "%w", err)
			}
		}
		if sample.Get("state").Str != "done" {
			sample = result
		}
		for i, path := range columns {
			value := result.Get(path)
			if cells[i] = cellFor(value); value.Exists() {
				unmatched = slices.DeleteFunc(unmatched, func(other string) bool { return other == path })
			}
		}
		if _ = out.Write(cells); len(unmatched) == 0 && held.Len() > chunkBytes {
			if _, err := held.WriteTo(w); err != nil {
				return err
			}
		}
	}
	if len(unmatched) > 0 && sample.Exists() {
		return results.Errorf(0, "no result has --field %s: %s", unmatched[0], fieldsNear(sample, unmatched[0]))
	}
	out.Flush()
	_, err := held.WriteTo(w)
	return err
}

func isInBody(path string) bool {
	return strings.HasPrefix(path, "body") && !strings.HasPrefix(path, "body_")
}

// withBody returns the result with the body that is kept in the named file. The name stands for one that is not text.
func withBody(result gjson.Result, dir, name string) (gjson.Result, error) {
	if !filepath.IsLocal(name) {
		return result, errors.New("its body_file is outside the results' folder")
	}
	text, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		return result, fmt.Errorf("its body cannot be read (%w): keep the folder of bodies beside the results", err)
	}
	if text = bytes.TrimPrefix(text, []byte("\ufeff")); !isText(text, "") {
		text = []byte(name)
	}
	fields := body{text: text}.appendTo([]byte(result.Raw[:len(result.Raw)-1]))
	return gjson.ParseBytes(append(fields, '}')), nil
}

// fieldsNear lists what a result does have where the path goes astray.
func fieldsNear(result gjson.Result, path string) string {
	prefix := ""
	for name := range strings.SplitSeq(path, ".") {
		if !result.Get(name).Exists() {
			break
		}
		result, prefix = result.Get(name), prefix+name+"."
	}
	var paths []string
	if result.IsArray() {
		paths = []string{prefix + "0"}
	} else if result.IsObject() {
		for name := range result.Keys() {
			paths = append(paths, prefix+name.Str)
		}
	}
	if len(paths) == 0 {
		return strings.TrimSuffix(prefix, ".") + " has no fields"
	}
	return fmt.Sprintf("try one of %.60q", paths[:min(len(paths), 20)])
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

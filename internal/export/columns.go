package export

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/heed/heed/internal/jsonpath"
)

var (
	outcomeColumns = []string{"id", "state", "status", "attempts", "error"}
	defaultColumns = []string{"url", "body", "body_file"}
	// resultFields are heed's own, and no slip of the pen even where no result has them.
	resultFields = slices.Concat(outcomeColumns, defaultColumns, []string{"body_bytes", "final_url", "has_next_page", "partial", "redacted"})
)

// survey reads the rows for as long as it takes to see each path match, and to find the records' columns.
func (t *table) survey() error {
	unmatched := slices.DeleteFunc(slices.Clone(t.Fields), func(f Field) bool {
		path, inResult := strings.CutPrefix(f.Path, ofResult)
		return (inResult || t.Records == "") && slices.Contains(resultFields, path)
	})
	var sample row
	err := t.eachRow(func(r row) error {
		if !sample.record.Exists() && (result{Result: r.result}).isDone() {
			sample = r
		}
		unmatched = slices.DeleteFunc(unmatched, func(f Field) bool { return r.get(f.Path).Exists() })
		if t.flat == nil && len(unmatched) == 0 {
			return errEnough
		}
		if t.flat != nil && !t.flat.learn(r.record) {
			return t.errorf("its records have more than %d different fields: pick some with --field, or use --format jsonl", maxColumns)
		}
		return nil
	})
	switch {
	case err != nil:
		return err
	case !sample.record.Exists() && t.tally.NoRecords > 0:
		return t.results.each(t.checkRecordsPath)
	case !sample.record.Exists() || len(unmatched) == 0:
		return nil
	}
	path := unmatched[0].Path
	if rest, inResult := strings.CutPrefix(path, ofResult); inResult || t.Records == "" {
		return t.errorf("no result has --field %s: %s", path, jsonpath.Near(sample.result, rest))
	}
	return t.errorf("no record has --field %s: %s", path, jsonpath.Near(sample.record, path))
}

// checkRecordsPath tells a wrong path from a listing that is empty, for which some APIs leave the list out.
func (t *table) checkRecordsPath(r result) error {
	err := r.loadBody()
	parent := jsonpath.Get(r.Result, t.Records[:max(strings.LastIndexByte(t.Records, '.'), 0)])
	if err == nil && r.isDone() && !jsonpath.Get(r.Result, t.Records).Exists() && (!parent.IsObject() || holdsRecords(parent)) {
		return t.errorf("no result has --records %s: %s", t.Records, jsonpath.Near(r.Result, t.Records))
	}
	return err
}

func holdsRecords(object gjson.Result) bool {
	for value := range object.Values() {
		if value.Type == gjson.JSON && value.Raw != "[]" && value.Raw != "{}" {
			return true
		}
	}
	return false
}

// columns settles t.fields, and returns the names of all the columns.
func (t *table) columns() (names []string, _ error) {
	taken := map[string]bool{}
	if t.Input != nil {
		names = slices.Clone(t.Input.columns)
	}
	for _, name := range names {
		taken[name], taken[strings.ToLower(name)] = true, true
	}
	for _, f := range t.Fields {
		if taken[f.Name] {
			return nil, t.errorf("two columns would be named %q: give the new one another name, as in --field other=%s", f.Name, f.Path)
		}
		taken[f.Name] = true
	}
	asked := slices.Clone(t.Fields)
	// own returns heed's own columns, which keep their places even if they were asked for.
	own := func(paths ...string) (fields []Field) {
		for _, path := range paths {
			if i := slices.Index(asked, Field{path, path}); i >= 0 {
				asked = slices.Delete(asked, i, i+1)
				delete(taken, path)
			}
			fields = append(fields, Field{freeName(taken, path, "heed_"), path})
		}
		return fields
	}
	switch {
	case t.flat != nil:
		for _, name := range t.flat.settle() {
			names = append(names, freeName(taken, name, "record."))
		}
	case t.Records != "", t.Input != nil && len(t.Fields) > 0:
		t.fields = asked
	case t.Input != nil && len(t.Fields) == 0:
		t.fields = own("body")
	case len(t.Fields) == 0:
		t.fields = own(slices.Concat(outcomeColumns, defaultColumns)...)
	default:
		t.fields = own(outcomeColumns...)
		t.fields = append(t.fields, asked...)
	}
	if t.Input != nil {
		for _, name := range []string{"state", "error"} {
			t.fields = append(t.fields, Field{freeName(taken, name, "heed_"), ofResult + name})
		}
	}
	for _, f := range t.fields {
		names = append(names, f.Name)
	}
	return names, nil
}

// freeName takes name, with as many of prefix before it as make it new.
func freeName(taken map[string]bool, name, prefix string) string {
	for taken[name] {
		name = prefix + name
	}
	taken[name] = true
	return name
}

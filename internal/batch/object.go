package batch

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/heed/heed/internal/input"
	"github.com/heed/heed/internal/jsonpath"
)

// fromObject takes the cells from a JSON object. A name is one of its members, or else a path.
func (t *boundTemplate) fromObject(record []byte) ([]byte, error) {
	if !isJSON(record) || record[0] != '{' {
		return nil, syntaxError(record)
	}
	object, members := gjson.ParseBytes(record), map[string]gjson.Result{}
	for name, value := range object.All() {
		key := input.ColumnKey(name.Str)
		if other, taken := members[key]; taken && other.Raw != value.Raw && t.uses(key) {
			return nil, fmt.Errorf("two fields are named %.40q, or differ only in case or spacing: rename or remove one", name.Str)
		}
		members[key] = value
	}
	if t.onlyModelCalls && !object.Get("model").Exists() {
		return nil, fmt.Errorf(`%w; or, to send each row as a body although it has no "model", add -X POST`, errNoColumn)
	}
	data, err := t.pack(func(name string) (string, bool, error) {
		value, ok := members[input.ColumnKey(name)]
		if name == requestColumn {
			return wholeMark + requestBody(object), true, nil
		} else if !ok {
			value, ok = nested(object, name)
		}
		switch text := jsonpath.Text(value); {
		case !given(value):
			return "", ok, nil
		case value.Type == gjson.JSON:
			return wholeMark + text, true, nil
		default:
			return text, true, nil
		}
	})
	if name, ok := errors.AsType[missingField](err); ok {
		if object.Get("state").Exists() && object.Get("attempts").Exists() && (object.Get("error").Exists() || object.Get("body_file").Exists()) {
			return nil, fmt.Errorf("%w: 'heed export --records body --format jsonl' gives just the bodies that arrived, those kept in files too", err)
		}
		return nil, fmt.Errorf("%w: add it, as null if it is empty, or %s", err, jsonpath.Near(object, string(name)))
	}
	return data, err
}

func (t *boundTemplate) uses(key string) bool {
	return key == input.ColumnKey(t.id) || slices.ContainsFunc(t.names, func(name string) bool { return input.ColumnKey(name) == key })
}

// nested returns the value at a path. All that is inside a null is null.
func nested(object gjson.Result, path string) (_ gjson.Result, exists bool) {
	if !strings.Contains(path, ".") && path != "@this" { // gjson would take a stray * or # for a pattern
		return gjson.Result{}, false
	}
	value := jsonpath.Get(object, path)
	for outer := value; !outer.Exists(); {
		dot := strings.LastIndexByte(path, '.')
		if dot < 0 {
			return value, false
		}
		path = path[:dot]
		if outer = jsonpath.Get(object, path); given(outer) {
			return value, false
		}
	}
	return value, true
}

// requestBody returns a row that is a request's body. In a call to a model, as
// OpenAI's cookbook has them, "metadata" is the sender's own note, which the API would refuse.
func requestBody(object gjson.Result) string {
	if !object.Get("model").Exists() || !object.Get("metadata").Exists() {
		return object.Raw
	}
	var kept []string
	for name, value := range object.All() {
		if name.Str != "metadata" {
			kept = append(kept, name.Raw+":"+value.Raw)
		}
	}
	return "{" + strings.Join(kept, ",") + "}"
}

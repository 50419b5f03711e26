// Package jsonpath reads the PATHs of heed's flags and templates, such as body.data.0.id.
//
// A PATH is gjson's, and so a dot in a name may be written \. and # stands for every element.
// Besides, -1 is a list's last element, a name such as @odata.nextLink works as it is, and a header's name in any case.
package jsonpath

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// Get returns the value at path in doc.
func Get(doc gjson.Result, path string) gjson.Result {
	if value := doc.Get(path); value.Exists() {
		return value
	}
	value, rest := descend(doc, path, false)
	if rest != "" {
		return gjson.Result{}
	}
	return value
}

// descend follows path as far as it goes, and returns what is there and the rest of the path.
func descend(doc gjson.Result, path string, anyCase bool) (gjson.Result, string) {
	name, rest, _ := strings.Cut(path, ".")
	var value gjson.Result
	if index, err := strconv.Atoi(name); err == nil && doc.IsArray() {
		if index < 0 {
			index += int(doc.Get("#").Int())
		}
		value = doc.Get(strconv.Itoa(index))
	} else if doc.IsObject() {
		for key, member := range doc.All() {
			n := len(key.Str)
			if n <= len(path) && (n == len(path) || path[n] == '.') && (key.Str == path[:n] || anyCase && strings.EqualFold(key.Str, path[:n])) {
				name, value, rest = key.Str, member, path[min(n+1, len(path)):]
			}
		}
	}
	switch {
	case !value.Exists():
		return doc, path
	case rest == "":
		return value, ""
	case value.Get(rest).Exists():
		return value.Get(rest), ""
	}
	return descend(value, rest, name == "headers")
}

// Near says what doc does have where path goes astray.
func Near(doc gjson.Result, path string) string {
	value, rest := descend(doc, path, false)
	prefix := strings.TrimSuffix(path, rest)
	var paths []string
	if value.IsArray() {
		paths = []string{prefix + "0"}
	} else if value.IsObject() {
		for name := range value.Keys() {
			paths = append(paths, prefix+name.Str)
		}
	}
	if len(paths) == 0 {
		return strings.TrimSuffix(prefix, ".") + " has no fields"
	}
	return fmt.Sprintf("try one of %.60q", paths[:min(len(paths), 20)])
}

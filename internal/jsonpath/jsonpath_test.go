package jsonpath

import (
	"testing"

	"github.com/tidwall/gjson"
)

var doc = gjson.Parse(`{"headers":{"Etag":"v1"},"body":{"@odata.nextLink":"n","Name":"a","data":[{"id":1},{"id":12345678901234567890,"tags":["x","y"]}],"none":[]}}`)

func TestGet(t *testing.T) {
	for path, want := range map[string]string{
		"body.data.0.id": "1", "body.data.-1.id": "12345678901234567890", "body.data.-1.tags.-2": `"x"`, "body.data.-1.tags.#": "2",
		"body.@odata.nextLink": `"n"`, `body.\@odata\.nextLink`: `"n"`, "headers.ETag": `"v1"`, "body.data.#.id": "[1,12345678901234567890]",
		"body.name": "", "body.data.-3": "", "body.none.-1.id": "", "body.Name.x": "",
	} {
		if got := Get(doc, path).Raw; got != want {
			t.Errorf("%s is %q, want %q", path, got, want)
		}
	}
}

func TestNear(t *testing.T) {
	for path, want := range map[string]string{
		"body.data.-1.ID": `try one of ["body.data.-1.id" "body.data.-1.tags"]`, "body.data.id": `try one of ["body.data.0"]`,
		"data": `try one of ["headers" "body"]`, "body.Name.x": "body.Name has no fields",
	} {
		if got := Near(doc, path); got != want {
			t.Errorf("near %s: %s", path, got)
		}
	}
}

func TestValues(t *testing.T) {
	for raw, want := range map[string]struct {
		text        string
		empty, zero bool
	}{
		``: {"", true, true}, `null`: {"", true, true}, `false`: {"false", true, true}, `" "`: {" ", true, true}, `[ {} ]`: {"[ {} ]", true, true},
		`0.0`: {"0.0", false, true}, `"0"`: {"0", false, false}, `"[]"`: {"[]", false, false}, `[0]`: {"[0]", false, false},
		`12345678901234567890`: {"12345678901234567890", false, false},
	} {
		if v := gjson.Parse(raw); Text(v) != want.text || IsEmpty(v) != want.empty || IsZero(v) != want.zero {
			t.Errorf("%s: text %q, empty %t, zero %t; want %v", raw, Text(v), IsEmpty(v), IsZero(v), want)
		}
	}
}

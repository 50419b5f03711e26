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

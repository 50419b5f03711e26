package paging

import (
	"net/http"
	"strings"
	"testing"
)

var links = map[string]string{
	`<https://a.test/?page=2>; rel="next", <https://a.test/?page=9>; rel="last"`: "https://a.test/?page=2",
	`</1>;rel=prev,</3>;REL=Next`:                 "/3",
	`</a,b;c>; title="x, y; rel=prev"; rel=next`:  "/a,b;c",
	`</1>; title="<x>; rel=next", </2>; rel=next`: "/2",
	`</2>; rel="last next"`:                       "/2",
	`</2>; rel="next-archive"`:                    "",
	`</2>; rel=prev; rel=next`:                    "",
	`</2>; rel=next; anchor="/other"`:             "",
	`rel=next`:                                    "",
}

func TestNextLink(t *testing.T) {
	for value, want := range links {
		if got, ok := NextLink(http.Header{"Link": {"</style>; rel=preload", value}}); got != want || ok != (want != "") {
			t.Errorf("%s: got %q, want %q", value, got, want)
		}
	}
}

func FuzzNextLink(f *testing.F) {
	for value := range links {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if got, ok := NextLink(http.Header{"Link": {value}}); ok && (!strings.Contains(value, got) || strings.Contains(got, ">")) {
			t.Errorf("%q gave %q", value, got)
		}
	})
}

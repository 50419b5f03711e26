package download

import (
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestFilename(t *testing.T) {
	for disposition, want := range map[string]string{
		``:                                     "from url.bin",
		`attachment; filename="a; b.txt"`:      "a; b.txt",
		`attachment; filename=my report.pdf`:   "my report.pdf",
		`attachment; filename="../../etc/x"`:   "x",
		`attachment; filename="C:\dir\x.txt"`:  "x.txt",
		`attachment; filename=".."`:            "from url.bin",
		`attachment; filename=".bashrc"`:       "_bashrc",
		"attachment; filename=\"caf\xe9.txt\"": "caf%E9.txt",
		`attachment; filename=a.txt; filename*=UTF-8''%E6%8A%A5%0A.txt`: "报_.txt",
	} {
		if got := new(File).Filename(&http.Response{Header: http.Header{"Content-Disposition": {disposition}}}, &url.URL{Path: "/dir/from url.bin"}); got != want {
			t.Errorf("%q gave %q, want %q", disposition, got, want)
		}
	}
}

func TestEveryPathStaysInItsFolder(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"/", ".", "..", "%2e", "%2F", "%5C", "%00", "%ff", "a", strings.Repeat("é", 100)})
	rapid.Check(t, func(t *rapid.T) {
		u, err := url.Parse("http://host/" + strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), ""))
		if err != nil {
			t.Fatal(err)
		}
		name := Shorten(PathOf(u))
		for part := range strings.SplitSeq(name, "/") {
			if !filepath.IsLocal(part) || part == "." || len(part) > maxName || !utf8.ValidString(part) || strings.ContainsAny(part, "\x00\\") {
				t.Fatalf("%s became %q", u, name)
			}
		}
	})
}

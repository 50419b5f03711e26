package batch

import (
	"net/url"
	"strings"
	"testing"
)

func mustURL(t testing.TB, text string) *url.URL {
	t.Helper()
	u, err := url.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return u
}

func mustRow(t testing.TB, text string) *row {
	t.Helper()
	r, err := parseRow([]byte(text), nil)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return &r
}

var goodRows = []struct{ text, id, method, url, bodyType, body string }{
	{text: `https://a.test/x?q=1#top`, method: "GET", url: "https://a.test/x?q=1"},
	{text: `https://a.test/文?q=Ж`, method: "GET", url: "https://a.test/%E6%96%87?q=%D0%96"},
	{text: `{"id":12345678901234567891,"url":"http://a.test"}`, id: "12345678901234567891", method: "GET", url: "http://a.test"},
	{text: `{" URL ":"http://a.test/a b?c d","Method":"delete","id":null}`, method: "DELETE", url: "http://a.test/a%20b?c%20d"},
	{text: `{"url":"http://a.test","json":{"n":1.10}}`, method: "POST", url: "http://a.test", bodyType: jsonType, body: `{"n":1.10}`},
	{text: `{"url":"http://a.test","body":"a\nb"}`, method: "POST", url: "http://a.test", body: "a\nb"},
	{text: `{"url":"http://a.test","form":{"b":"x&y=z","a":[1,true],"c":null}}`, method: "POST", url: "http://a.test", bodyType: formType, body: "b=x%26y%3Dz&a=1&a=true"},
	{text: `{"custom_id":"r1","method":"POST","url":"http://a.test","body":{"model":"m"}}`, id: "r1", method: "POST", url: "http://a.test", bodyType: jsonType, body: `{"model":"m"}`},
}

func TestParseRow(t *testing.T) {
	for _, want := range goodRows {
		r := mustRow(t, want.text)
		got := want
		got.id, got.method, got.url, got.bodyType, got.body = r.name(), r.method, r.url.String(), r.bodyType, r.body
		if got != want {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
	}
}

var badRows = map[string]string{
	`{"url":"http://a.test","heders":{}}`:             `unknown field "heders"`,
	`{"url":"http://a.test","url":"http://b.test"}`:   "given twice",
	`{"url":"http://a.test"`:                          "not valid JSON",
	`{"url":"http://a.test"} {"url":"http://b.test"}`: "not valid JSON",
	`{"id":"a"}`:                                           `"url" is missing`,
	`{"url":"/x"}`:                                         "--base-url",
	`{"url":"ftp://a.test"}`:                               "must begin with http",
	`{"url":"http:///x"}`:                                  "no host",
	`{"url":"http://a.test:70000"}`:                        "port",
	`{"url":"http://user:SECRET%@a.test"}`:                 "cannot be read",
	`{"url":"http://a.test","id":{}}`:                      "string or a number",
	`{"url":"http://a.test","id":" "}`:                     "id is empty",
	`{"url":"http://a.test","id":1,"custom_id":2}`:         "remove one",
	`{"url":"http://a.test","method":"GE T"}`:              "not a method",
	`{"url":"http://a.test","headers":{"A":"SECRET\nB:"}}`: "line break",
	`{"url":"http://a.test","headers":{"A: SECRET":""}}`:   "header's name",
	`{"url":"http://a.test","headers":["A: b"]}`:           "must be an object",
	`{"url":"http://a.test","json":1,"form":{}}`:           "keep one",
	`{"url":"http://a.test","form":{"a":{"b":1}}}`:         `form field "a"`,
	`{"url":"http://a.test","cost":-1}`:                    "above zero",
	`id,name`:                                              "--url",
}

func TestBadRowsSayWhyAndShowNoValue(t *testing.T) {
	for text, want := range badRows {
		_, err := parseRow([]byte(text), nil)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestDeepNestingIsRefused(t *testing.T) {
	if _, err := parseRow([]byte(`{"json":`+strings.Repeat("[", 5<<20)), nil); err == nil {
		t.Error("accepted")
	}
}

func TestRelativeURLs(t *testing.T) {
	for _, c := range [][3]string{
		{"https://a.test", "/v1/x", "https://a.test/v1/x"},
		{"https://a.test/v1", "/v1/x", "https://a.test/v1/x"},
		{"https://a.test/openai/v1", "/v1/x", "https://a.test/openai/v1/x"},
		{"https://a.test/t/api/v2.1/", "api/v2.1", "https://a.test/t/api/v2.1"},
		{"https://a.test/openai/v1", "/v2/x", "https://a.test/openai/v1/v2/x"},
		{"https://a.test/v1/videos", "/videos/x", "https://a.test/v1/videos/videos/x"},
		{"https://a.test/v1/", "x/a%2Fb", "https://a.test/v1/x/a%2Fb"},
		{"https://a.test/v1", "/v10/x", "https://a.test/v1/v10/x"},
		{"https://a.test/api?v=2", "/x?y=1", "https://a.test/api/x?v=2&y=1"},
		{"https://a.test", "https://b.test/x", "https://b.test/x"},
	} {
		if got, err := parseURL(c[1], mustURL(t, c[0])); err != nil || got.String() != c[2] {
			t.Errorf("%s under %s: got %v, %v; want %s", c[1], c[0], got, err, c[2])
		}
	}
	if got, err := parseURL("//b.test/x", mustURL(t, "https://a.test")); err == nil {
		t.Errorf("a URL with no scheme went to %v", got)
	}
}

func TestContentIgnoresCredentialsAndSpelling(t *testing.T) {
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{`{"url":"http://a.test/x","headers":{"Authorization":"Bearer 1"}}`, `http://a.test/x`, true},
		{`http://u:p@A.test:80/x?b=2&api_key=1&a=1`, `http://a.test/x?a=1&b=2&api_key=2`, true},
		{`http://a.test/?key=AIzaSyA1234567890abcd`, `http://a.test/?key=AIzaSyB1234567890abcd`, false},
		{`{"url":"http://a.test","json":{"a":"é","b":[1,{"c":2,"d":3}],"api_key":"1"}}`, `{"json": {"b": [1, {"d": 3, "c": 2}], "a": "\u00e9"}, "url": "http://a.test"}`, true},
		{`{"url":"http://a.test","form":{"a":1,"b":2,"access_token":"1"}}`, `{"url":"http://a.test","form":{"b":"2","a":"1"}}`, true},
		{`http://a.test/?key=apples`, `http://a.test/?key=pears`, false},
		{`{"url":"http://a.test","json":{"password":"1"}}`, `{"url":"http://a.test","json":{"password":"2"}}`, false},
		{`{"url":"http://a.test","json":[1,2]}`, `{"url":"http://a.test","json":[2,1]}`, false},
		{`{"url":"http://a.test","json":{"a":1}}`, `{"url":"http://a.test","json":{"a":"1"}}`, false},
		{`{"url":"http://a.test","headers":{"Idempotency-Key":"1"}}`, `{"url":"http://a.test","headers":{"Idempotency-Key":"2"}}`, false},
		{`{"url":"http://a.test","method":"DELETE"}`, `http://a.test`, false},
	} {
		a, b := mustRow(t, c.a).appendContent(nil, isCertain), mustRow(t, c.b).appendContent(nil, isCertain)
		if (string(a) == string(b)) != c.same {
			t.Errorf("same should be %v:\n%q\n%q", c.same, a, b)
		}
	}
}

func FuzzParseRow(f *testing.F) {
	for _, r := range goodRows {
		f.Add(r.text)
	}
	for text := range badRows {
		f.Add(text)
	}
	base := mustURL(f, "https://a.test/v1")
	f.Fuzz(func(t *testing.T, text string) {
		r, err := parseRow([]byte(text), base)
		if err != nil {
			return
		}
		if !hasScheme(r.url.String()) || strings.ContainsAny(r.url.RequestURI(), " \r\n") || len(r.appendContent(nil, isCertain)) == 0 {
			t.Errorf("%q gave the URL %q", text, r.url)
		}
	})
}

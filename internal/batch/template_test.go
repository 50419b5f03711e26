package batch

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"
)

// fillTemplate gives every column the same cell.
func fillTemplate(text TemplateText, cell string) (row, error) {
	text.ID = new("")
	template, err := ParseTemplate(text)
	if err != nil {
		return row{}, err
	}
	bound := template.bind(nil)
	data, err := bound.pack(func(string) (string, bool, error) { return cell, true, nil })
	if err != nil {
		return row{}, err
	}
	return bound.expand(string(data), nil, pattern.fill)
}

func TestTemplatesThatACellCouldSubvertAreRefused(t *testing.T) {
	const fixed = "https://a.test/x"
	for want, texts := range map[string][]TemplateText{
		"could change the host": {
			{URL: "{c}"}, {URL: "https://{c}.a.test/"}, {URL: "https://a.test{c}"}, {URL: "https://a.test:{c}/"}, {URL: "//{c}/x"},
			{URL: fixed, Header: http.Header{"Host": {"{c}"}}},
		},
		"could add a parameter": {{URL: fixed + "?{c}"}, {URL: fixed + "?a=1&{c}=2"}},
		"could add a field":     {{URL: fixed, JSON: `{"a{c}" : 1}`}},
		"only in the value":     {{URL: fixed, Form: []string{"{c}=1"}}},
		"not valid JSON":        {{URL: fixed, JSON: `{"a":1{c}}`}, {URL: fixed, JSON: `{"a":"\{c}"}`}},
		"never sent":            {{URL: fixed + "#{c}"}},
		"uses no column":        {{URL: fixed, JSON: "{}"}, {URL: fixed, Method: "GET"}, {URL: fixed, Method: "DELETE"}},
	} {
		for _, text := range texts {
			if _, err := ParseTemplate(text); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%+v: got %v, want %q", text, err, want)
			}
		}
	}
}

func TestCellsThatWouldNameSomethingElseAreRefused(t *testing.T) {
	for _, cell := range []string{"", " ", ".", "..", "../admin", `a\..\b`, "/"} {
		if r, err := fillTemplate(TemplateText{URL: "https://a.test/users/{c}"}, cell); err == nil {
			t.Errorf("%q gave %v", cell, r.url)
		}
	}
}

func TestUnquotedJSONCells(t *testing.T) {
	text := TemplateText{URL: "https://a.test", JSON: `{"n":{c},"q":"{{c} { c }"}`}
	for cell, want := range map[string]string{"": "null", "TRUE": "true", "-1.50": "-1.50", "12345678901234567891": "12345678901234567891"} {
		if r, err := fillTemplate(text, cell); err != nil || r.body != `{"n":`+want+`,"q":"{c} { c }"}` {
			t.Errorf("%q gave %s, %v", cell, r.body, err)
		}
	}
	for _, cell := range []string{"007", "1,5", `1,"admin":true`, "{}", "Ada"} {
		if r, err := fillTemplate(text, cell); err == nil {
			t.Errorf("%q gave %s", cell, r.body)
		}
	}
}

func TestJSONInAHeader(t *testing.T) {
	r, err := fillTemplate(TemplateText{URL: "https://a.test", Header: http.Header{"Arg": {`{"path":"{c}"}`}}}, `","mode":"x`)
	if got := r.header.Get("Arg"); err != nil || got != `{"path":"\",\"mode\":\"x"}` {
		t.Errorf("got %s, %v", got, err)
	}
}

// A cell that is accepted arrives whole, in its own place, and nowhere else.
func FuzzCell(f *testing.F) {
	for _, cell := range []string{"Ada", "a/b?c#d", "x&admin=1", `","admin":"1`, "a\r\nX-Evil: 1", "@b.test", "100%", "%2e%2e", "张 三+Ж", "{c}", `\`} {
		f.Add(cell)
	}
	f.Fuzz(func(t *testing.T, cell string) {
		if !utf8.ValidString(cell) || cell != strings.TrimSpace(cell) {
			t.Skip("the reader and the template see to these")
		}
		if r, err := fillTemplate(TemplateText{URL: "https://a.test/u/{c}/x?q={c}&z=1", Header: http.Header{"A": {"{c}"}}}, cell); err == nil {
			query := r.url.Query()
			if r.url.Host != "a.test" || r.url.Path != "/u/"+cell+"/x" || strings.Count(r.url.EscapedPath(), "/") != 3 ||
				len(query) != 2 || query.Get("q") != cell || r.header.Get("A") != cell || strings.ContainsAny(cell, "\r\n") {
				t.Errorf("%q gave %v, %q", cell, r.url, r.header)
			}
		}
		r, err := fillTemplate(TemplateText{URL: "https://a.test", JSON: `{"a":"<{c}>"}`}, cell)
		var object map[string]string
		if err != nil || json.Unmarshal([]byte(r.body), &object) != nil || len(object) != 1 || object["a"] != "<"+cell+">" {
			t.Errorf("%q gave %s, %v", cell, r.body, err)
		}
		r, err = fillTemplate(TemplateText{URL: "https://a.test", Form: []string{"a={c}&b=1 %26 2"}}, cell)
		if form, _ := url.ParseQuery(r.body); err != nil || len(form) != 2 || form.Get("a") != cell || form.Get("b") != "1 & 2" {
			t.Errorf("%q gave %s, %v", cell, r.body, err)
		}
	})
}

func FuzzTemplate(f *testing.F) {
	f.Add("https://a.test/{c}?x={d}", `{"a":"{c}","b":[{d}]}`)
	f.Add("https://a.test/%{c}", `"{{{c}\"}"`)
	f.Fuzz(func(t *testing.T, target, body string) {
		one, err1 := fillTemplate(TemplateText{URL: target, JSON: body}, "11")
		two, err2 := fillTemplate(TemplateText{URL: target, JSON: body}, "22")
		if err1 == nil && err2 == nil && (one.url.Host != two.url.Host || body != "" && !json.Valid([]byte(one.body))) {
			t.Errorf("got %v and %v, with %s", one.url, two.url, one.body)
		}
	})
}

func TestSlashesThatStayCannotLeaveThePath(t *testing.T) {
	text := TemplateText{URL: "https://a.test/{+c}/x"}
	for cell, want := range map[string]string{"owner/repo": "/owner/repo/x", "a b/%2e%2e/c?d#e": "/a%20b/%252e%252e/c%3Fd%23e/x", "@b.test/..;": "/@b.test/..%3B/x"} {
		if r, err := fillTemplate(text, cell); err != nil || r.url.String() != "https://a.test"+want {
			t.Errorf("%q gave %v, %v", cell, r.url, err)
		}
	}
	for _, cell := range []string{"", "/b.test", "a/", "a//b", "a/../b", "a/./b", "..", `a/..\b`, "a/ ", "https://b.test"} {
		if r, err := fillTemplate(text, cell); err == nil {
			t.Errorf("%q gave %v", cell, r.url)
		}
	}
}

package batch

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestTemplatesWithTwoMeaningsAreRefused(t *testing.T) {
	const fixed = "https://a.test/graphql"
	for want, texts := range map[string][]TemplateText{
		"write { id } for the selection": {
			{URL: fixed, JSON: `{"query":"{user(login:\"{owner}\"){repos{nodes{id}}}}"}`},
			{URL: fixed, JSON: `{"query":"query Q($a: ID!) {\n node(id: $a) {id}\n}","variables":{"a":"{a}"}}`},
			{URL: fixed, JSON: `[{"query":"mutation { add(text:\"(\", n:{n}){id} }"}]`},
			{URL: fixed, JSON: `{"query":"{ a { ...F } } fragment F on A{id}"}`},
			{URL: fixed + "?query={ user(n:{n}){id} }"},
			{URL: fixed, Form: []string{"query={ viewer{id} }"}},
		},
		"write {name} for the cell": {
			{URL: fixed + "/{id}", JSON: `{"text":"Hello {{name}}"}`},
			{URL: fixed + "/{id}/{{name}}"},
			{URL: fixed + "/{id}", Form: []string{"a={{ name }}"}},
			{URL: fixed + "/{id}", Header: http.Header{"A": {"{{name}}"}}},
		},
	} {
		for _, text := range texts {
			if _, err := ParseTemplate(text); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%+v: got %v, want %q", text, err, want)
			}
		}
	}
}

func TestBracesWithOneMeaning(t *testing.T) {
	for _, c := range []struct{ value, cell, want string }{
		{`{c}`, " a\r\n", " a\r\n"},
		{`{{role} is {c}`, `a`, `{role} is a`},
		{`{\"a\":1} or \"{c}\"`, `a"b`, `{"a":1} or "a"b"`},
		{`query {c}`, `a"b`, `query a"b`},
		{`Say \"{c}\" as {{word}`, `a"b`, `Say "a"b" as {word}`},
		{`{ a(n:{c}){ id } }`, "7", `{ a(n:7){ id } }`},
		{`{a(n:{c}){nodes{{id}}}`, "7", `{a(n:7){nodes{id}}}`},
		{`{ a{ id,{c} } }`, "name", `{ a{ id,name } }`},
		{`{ u{c}: user{ id } }`, "1", `{ u1: user{ id } }`},
		{`{ a(s:\"by {c}\"){ id } }`, "x\"\\\n", `{ a(s:"by x\"\\\n"){ id } }`},
		{`{ a(s:\"\"\"{c}\"\"\"){ id } }`, `x"y`, `{ a(s:"""x"y"""){ id } }`},
		{`{\"a\":\"{c}\"}`, `x"y`, `{"a":"x\"y"}`},
		{`{{{{name}} is {c}`, "x", `{{name}} is x`},
	} {
		r, err := fillTemplate(TemplateText{URL: "https://a.test", JSON: `{"v":{"q":"` + c.value + `"}}`}, c.cell)
		if got := gjson.Get(r.body, "v.q").Str; err != nil || got != c.want {
			t.Errorf("%s gave %q, %v; want %q", c.value, got, err, c.want)
		}
	}
	r, err := fillTemplate(TemplateText{URL: "https://a.test", Form: []string{`payload={"text":"{c}"}`}}, `a"b`)
	if form, _ := url.ParseQuery(r.body); err != nil || form.Get("payload") != `{"text":"a\"b"}` {
		t.Errorf("JSON in a form gave %s, %v", r.body, err)
	}
}

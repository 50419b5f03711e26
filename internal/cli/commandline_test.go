package cli

import "testing"

func TestCommandLineHidesWhatMayBeSecret(t *testing.T) {
	for _, c := range [][3]string{
		{"--workers", "4", "--workers 4"},
		{"--header", "Accept: a/b", "-H 'Accept: a/b'"},
		{"--header", "X-Row: {id}", "-H 'X-Row: {id}'"},
		{"--header", `X-Odd: {"k":"SECRET"}`, `-H 'X-Odd: '"${X_ODD:?}"`},
		{"--base-url", "https://a.test/api/v1", "--base-url https://a.test/api/v1"},
		{"--base-url", "https://a.test/botSECRET", `--base-url "${BASE_URL:?}"`},
		{"--base-url", "https://SECRET@a.test", `--base-url "${BASE_URL:?}"`},
		{"--url", "https://a.test/users/{id}?q={name}", "--url 'https://a.test/users/{id}?q={name}'"},
		{"--url", "/users/{id}?k=SECRET", `--url "${URL:?}"`},
		{"--url", "/users?k=SECRET", `--url "${URL:?}"`},
		{"--json-body", `{"a":"{a}","b":[{b},true]}`, `--json-body '{"a":"{a}","b":[{b},true]}'`},
		{"--json-body", `{"a":"{a}","k":"SECRET"}`, `--json-body "${JSON_BODY:?}"`},
		{"--form", "a={a}&b={b}", "--form 'a={a}&b={b}'"},
		{"--form", "k=SECRET=", `--form "${FORM:?}"`},
		{"--proxy", "u:SECRET@a.test:1", `--proxy "${PROXY:?}"`},
	} {
		a := &app{args: []string{"run", "--again", "a b.csv", c[0], c[1]}}
		if got, want := a.commandLine(a.runCommand(), "again"), "heed run 'a b.csv' "+c[2]; got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

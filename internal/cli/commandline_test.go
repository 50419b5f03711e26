package cli

import "testing"

func TestCommandLineHidesOnlyWhatMayBeSecret(t *testing.T) {
	t.Setenv("SHOP_TOKEN", "from-the-environment")
	for _, c := range [][3]string{
		{"--workers", "4", "--workers 4"},
		{"--header", "Accept: a/b", "-H 'Accept: a/b'"},
		{"--header", "Prefer: return=minimal", "-H 'Prefer: return=minimal'"},
		{"--header", "Authorization: Bearer {token}", "-H 'Authorization: Bearer {token}'"},
		{"--header", "Authorization: Bearer from-the-environment", `-H 'Authorization: Bearer '"$SHOP_TOKEN"`},
		{"--header", "Authorization: Bearer from-the-environment-SECRET", `-H 'Authorization: '"${AUTHORIZATION:?}"`},
		{"--header", `X-Odd: {"key":"SECRET"}`, `-H 'X-Odd: '"${X_ODD:?}"`},
		{"--header", "X-Odd: 9f86d081884c7d65", `-H 'X-Odd: '"${X_ODD:?}"`},
		{"--header", "X-Shop: hunter", `-H 'X-Shop: '"${X_SHOP:?}"`},
		{"--header", "X-Shop: 42", `-H 'X-Shop: '"${X_SHOP:?}"`},
		{"--header", "X-Shop: {shop}", "-H 'X-Shop: {shop}'"},
		{"--header", "Notion-Version: 2022-06-28", "-H 'Notion-Version: 2022-06-28'"},
		{"--header", "Accept: text/html;q=0.9, */*", "-H 'Accept: text/html;q=0.9, */*'"},
		{"--base-url", "https://a.test/?k=hunter", `--base-url "${BASE_URL:?}"`},
		{"--url", "/users/{id}?format=json&from=2026-01-01", "--url '/users/{id}?format=json&from=2026-01-01'"},
		{"--form", "k=hunter2", `--form "${FORM:?}"`},
		{"--json-body", `{"a":"{a}","k":"s3cr3t"}`, `--json-body "${JSON_BODY:?}"`},
		{"--json-body", `{"m":[{"role":"user","content":"Rate 1-5: {a}"}],"n":0.5}`, `--json-body '{"m":[{"role":"user","content":"Rate 1-5: {a}"}],"n":0.5}'`},
		{"--base-url", "https://a.test/api/v1/widgets", "--base-url https://a.test/api/v1/widgets"},
		{"--base-url", "https://a.test/hooks/9f86d081884c7d65", `--base-url "${BASE_URL:?}"`},
		{"--base-url", "https://SECRET@a.test", `--base-url "${BASE_URL:?}"`},
		{"--url", "https://a.test/users/{id}?q={name}&limit=5", "--url 'https://a.test/users/{id}?q={name}&limit=5'"},
		{"--url", "/users/{id}?key=SECRET", `--url "${URL:?}"`},
		{"--url", "/users?key=from-the-environment&n=1", `--url '/users?key='"$SHOP_TOKEN"'&n=1'`},
		{"--json-body", `{"model":"gpt-4o","max_tokens":5,"password":"{b}"}`, `--json-body '{"model":"gpt-4o","max_tokens":5,"password":"{b}"}'`},
		{"--json-body", `{"a":"{a}","auth":{"password": "SECRET"}}`, `--json-body "${JSON_BODY:?}"`},
		{"--form", "a={a}&b=2", "--form 'a={a}&b=2'"},
		{"--form", "token=SECRET=", `--form "${FORM:?}"`},
		{"--next", "query.token={body.next}", "--next 'query.token={body.next}'"},
		{"--proxy", "u:SECRET@a.test:1", `--proxy "${PROXY:?}"`},
		{"--proxy", "http://u:from-the-environment@a.test:1", `--proxy http://u:"$SHOP_TOKEN"@a.test:1`},
	} {
		a := &app{args: []string{"run", "--again", "a b.csv", c[0], c[1]}}
		if got, want := a.commandLine(a.runCommand(), "again"), "heed run 'a b.csv' "+c[2]; got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

package config

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/heed/heed"
	"github.com/heed/heed/verdict"
)

func getenv(name string) string {
	return map[string]string{"TOKEN": "t0ken\n", "BROKEN": "a\r\nX-Other: b", "PROXY": "socks5://127.0.0.1:1080"}[name]
}

func mustParse(t *testing.T, text string) *Config {
	t.Helper()
	c, err := parse(text, getenv)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func request(t *testing.T, url string) *http.Request {
	t.Helper()
	req, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	return req
}

const shop = "[api.shop]\nurl = 'https://shop.example'\n"

var mistakes = map[string]string{
	shop + "concurency = 2":                           "line 3: unknown setting api.shop.concurency: did you mean concurrency?",
	shop + "rate_limit = '1/s'":                       "did you mean rate?",
	shop + "max-wait = '1s'":                          "did you mean max_wait?",
	shop + "colour = 1":                               "the settings here are url, rate,",
	shop + "name = 'x'":                               "unknown setting api.shop.name",
	shop + "alert_command = 'x'":                      "it belongs higher up",
	shop + "[[api.shop.codes]]\nmean = 'x'":           "line 4: unknown setting api.shop.codes.mean: did you mean means?",
	"[apis.shop]\nurl = 'x'":                          "line 1: unknown setting apis: did you mean api?",
	"repeatable = true":                               "it belongs in an [api.NAME] table",
	"[api.shop.example.com]\nrate = '1/s'":            `[api."shop.example.com"]`,
	"[[api]]\nurl = 'https://shop.example'":           "[api.NAME]",
	"api = 3":                                         "[api.NAME]",
	shop + "headers = ['A: SECRET']":                  "headers = {",
	shop + "rate = 'fast'":                            `line 3: api.shop.rate: "fast" is not a rate`,
	shop + "rate = 20":                                `"20" is not a rate`,
	shop + "concurrency = 0":                          "1 or more",
	shop + "scope = 'user'":                           "is not a scope",
	shop + "timeout = 'soon'":                         "is not a length of time",
	shop + "repeatable = 'yes'":                       "line 3",
	shop + "proxy = 'ftp://u:SECRET@x'":               "the proxy must be",
	shop + "headers = { A = SECRET }":                 "line 3: this is not valid TOML",
	shop + "headers = { 'A: SECRET' = '' }":           "a header's name",
	shop + "idempotency_header = 'a b'":               "the name of a header",
	shop + "codes = [{ status = 400 }]":               "code 1: means must be",
	shop + "codes = [{ means = 'limited' }]":          "match every response",
	shop + "codes = [{ status = 40001 }]":             "use path and value",
	"[api.shop]\nrate = '1/s'":                        "[api.shop]: it needs a url",
	"[api.shop]\nurl = 'shop.example'":                "it needs a url with a scheme",
	"[api.shop]\nurl = 'https://a/?k=SECRET'":         "put credentials under",
	shop + "[api.z]\nurl='https://SHOP.example:443/'": "the same url",
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range mistakes {
		_, err := parse(text, getenv)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s\ngot  %v\nwant %s", text, err, want)
		}
	}
}

func TestLoadTakesFilesAsEditorsSaveThem(t *testing.T) {
	text := shop + "rate = ['5/s', '100/m']\ntimeout = 30\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	for name, saved := range map[string]string{"BOM": "\ufeff" + text, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"), "UTF-16": utf16} {
		path := filepath.Join(t.TempDir(), Name)
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		c, err := Load(path, getenv)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		api := c.APIs["shop"]
		if !slices.Equal(api.Rate, []heed.Rate{{Count: 5, Per: time.Second}, {Count: 100, Per: time.Minute}}) || api.Timeout != duration(30*time.Second) {
			t.Errorf("%s: read %+v", name, api)
		}
	}
}

func TestCredentialsGoOnlyToTheirAPI(t *testing.T) {
	c := mustParse(t, `
		[api.all]
		url = "https://shop.example"
		headers = { x-key = "all" }
		[api.v2]
		url = "https://shop.example/v2/"
		headers = { X-Key = "$1 ${TOKEN}" }`)
	for url, want := range map[string]string{
		"https://shop.example/v2":            "$1 t0ken",
		"https://SHOP.example:443/v2/a":      "$1 t0ken",
		"https://shop.example/v22":           "all",
		"https://shop.example":               "all",
		"http://shop.example/v2":             "",
		"https://shop.example:8443/v2":       "",
		"https://shop.example.org/v2":        "",
		"https://cdn.shop.example/v2":        "",
		"https://shop.example@other.example": "",
	} {
		req := request(t, url)
		got, err := c.Authorize(req)
		if err != nil || got.Header.Get("X-Key") != want || len(req.Header) != 0 {
			t.Errorf("%s got %v (%v), want %q, with the original unchanged", url, got.Header, err, want)
		}
	}
}

func TestARequestsOwnValuesWin(t *testing.T) {
	c := mustParse(t, shop+`headers = { X-Key = "${UNSET}" }`+"\n"+`query = { key = "a&b", page = "1" }`)
	req := request(t, "https://shop.example/?z=1&page=7")
	req.Header.Set("X-Key", "own")
	got, err := c.Authorize(req)
	if err != nil {
		t.Fatal(err)
	}
	if got.Header.Get("X-Key") != "own" || got.URL.RawQuery != "z=1&page=7&key=a%26b" || req.URL.RawQuery != "z=1&page=7" {
		t.Errorf("got %v and %s from %s", got.Header, got.URL, req.URL)
	}
}

func TestBadVariablesStopTheRequest(t *testing.T) {
	for variable, want := range map[string]string{"UNSET": "UNSET is not set", "BROKEN": "line break"} {
		_, err := mustParse(t, shop+`headers = { X-Key = "${`+variable+`}" }`).Authorize(request(t, "https://shop.example"))
		if _, ok := errors.AsType[*CredentialError](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", variable, err, want)
		}
	}
}

func TestProxyFor(t *testing.T) {
	c := mustParse(t, "proxy = '${PROXY}'\n"+shop+"proxy = 'direct'\n[api.b]\nurl = 'https://b.example'\nproxy = 'localhost:3128'")
	for url, want := range map[string]string{"https://shop.example": "", "https://b.example": "http://localhost:3128", "https://c.example": getenv("PROXY")} {
		proxy, err := c.ProxyFor(request(t, url))
		if err != nil || (proxy == nil) != (want == "") || proxy != nil && proxy.String() != want {
			t.Errorf("%s goes through %v (%v), want %q", url, proxy, err, want)
		}
	}
}

func TestCodes(t *testing.T) {
	api := mustParse(t, shop+`codes = [
		{ status = 429, path = "error.code", value = "lock_timeout", means = "retry alone" },
		{ path = "errcode", value = [45009, 45011], means = "limited", backoff = "1m" },
		{ status = [400, 403], contains = "no credit", means = "exhausted" },
		{ header = "X-Result", value = "busy", means = "limited" },
		{ path = "errcode", value = 7001, means = "bad credential" },
		{ path = "errcode", value = 7002, means = "success" },
		{ header = "X-Result", means = "wait", unit = "1m" },
		{ status = 200, path = "errcode", means = "failure" },
	]`).APIs["shop"]
	for _, c := range []struct {
		status       int
		result, body string
		want         verdict.Verdict
	}{
		{429, "", `{"error":{"code":"lock_timeout"}}`, verdict.Verdict{Kind: verdict.Limited, Alone: true}},
		{400, "", `{"error":{"code":"lock_timeout"}}`, verdict.Verdict{Kind: verdict.Rejected}},
		{200, "", `{"errcode":45011}`, verdict.Verdict{Kind: verdict.Limited, MinBackoff: time.Minute}},
		{200, "", `{"errcode":"45009"}`, verdict.Verdict{Kind: verdict.Limited, MinBackoff: time.Minute}},
		{200, "", `{"errcode":7}`, verdict.Verdict{Kind: verdict.Rejected}},
		{200, "", `{"errcode":0}`, verdict.Verdict{Kind: verdict.OK}},
		{200, "", `<html>`, verdict.Verdict{Kind: verdict.OK}},
		{200, "", `{"errcode":7001}`, verdict.Verdict{Kind: verdict.Rejected, BadCredential: true}},
		{200, "", `{"errcode":42001}`, verdict.Verdict{Kind: verdict.Rejected}}, // the built-in row gives way
		{429, "2", ``, verdict.Verdict{Kind: verdict.Limited, Wait: 2 * time.Minute}},
		{200, "2", ``, verdict.Verdict{Kind: verdict.OK}},
		{200, "", `{"errcode":7002}`, verdict.Verdict{Kind: verdict.OK}},
		{400, "", `{"errcode":7002}`, verdict.Verdict{Kind: verdict.Rejected}},
		{200, "busy", ``, verdict.Verdict{Kind: verdict.Limited}},
		{403, "", `You have no credit`, verdict.Verdict{Kind: verdict.Rejected, Exhausted: true}},
	} {
		resp := &http.Response{StatusCode: c.status, Header: http.Header{"X-Result": {c.result}}}
		v := verdict.Read(resp, []byte(c.body), time.Now(), api.Hook)
		if v.Kind != c.want.Kind || v.Alone != c.want.Alone || v.Exhausted != c.want.Exhausted || v.MinBackoff != c.want.MinBackoff ||
			v.BadCredential != c.want.BadCredential || v.Wait != c.want.Wait {
			t.Errorf("%d %s: got %+v, want %+v", c.status, c.body, v, c.want)
		}
	}
}

func TestExamplesInTheManual(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*/*.md")
	examples := 0
	for _, page := range pages {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, example := range regexp.MustCompile("(?s)```toml\\s(.*?)```").FindAllSubmatch(text, -1) {
			examples++
			if _, err := parse(string(example[1]), getenv); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
	if examples == 0 {
		t.Error("found no example")
	}
}

func FuzzParse(f *testing.F) {
	for text := range mistakes {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, err := parse(text, getenv)
		if err != nil {
			return
		}
		c.Options()
		for name, api := range c.APIs {
			if req, err := http.NewRequest(http.MethodGet, api.URL, nil); err == nil && c.Match(req.URL) == nil {
				t.Errorf("the API %q does not match its own url", name)
			}
		}
	})
}

package cli

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heed/heed/internal/testenv"
)

// planted matches every secret in this test, also as Basic authentication writes it.
var planted = regexp.MustCompile(`(?i)planted[\w-]*|` + base64.StdEncoding.EncodeToString([]byte("plante")))

var plantedEnv = []string{
	"CONFIG_KEY=planted-variable", "HEED_PROXY_TOKEN=planted-password", "HEED_BAIDU_TOKEN=planted-baidu", "HEED_BING_KEY=planted-bing",
	"HEED_INDEXNOW_KEY=planted-indexnow", "HEED_ANQICMS_TOKEN=planted-anqicms",
}

// In the files and the commands, {api} is the API's URL, and {url} one with secrets in every part.
var plantedFiles = map[string]string{
	"home/heed.toml": `max_errors = 2
		alert_command = "cat >&2"
		[api.a]
		url = "{api}"
		headers = { X-Auth-Token = "${CONFIG_KEY}", X-Tenant = "planted-config" }
		query = { api_key = "planted-config-query" }`,
	"rows.jsonl": `{"id":"read","url":"{url}","headers":{"Cookie":"session=planted-cookie"}}
		{"id":"write","method":"POST","url":"{url}","headers":{"X-Api-Key":"planted-row"},"json":{"password":"planted-body"}}`,
	"bad.jsonl": `{"url":"{url}","headers":{"X-Api-Key":"planted-row\n"}}`,
	"cut.jsonl": `{"url":"{url}","json":{"password":planted-body`,
	"reply.txt": "HTTP/1.1 429 Too Many Requests\nRetry-After: 5\nSet-Cookie: s=planted-cookie\nLocation: {url}\n\n" + `{"token":"planted-reply"}`,
	"table.csv": "id,password\n1,planted-cell\n",
	"pages.txt": "{api}/a\n",
	"posts.csv": "title,content\nA title,planted-content\n",
}

// senders are the commands that make requests. Each also gets the common flags.
var senders = []string{
	"run rows.jsonl -o out.jsonl -H Authorization:planted-flag --base-url {api}",
	"run rows.jsonl -o json.jsonl --json --scope body:password",
	"run table.csv --url {url} --form password={password} --form key=planted-form",
	"run bad.jsonl",
	"run cut.jsonl",
	"fetch -o body --cache -H X-Api-Key:planted-flag {url}",
	"fetch -o body -u planted-user:planted-password -d password=planted-body {url}",
	"fetch -o body http://planted-user:planted/password@127.0.0.1/",
	"wait {url}",
	"push baidu pages.txt --site {api} --endpoint {api}",
	"push bing pages.txt --site {api} --endpoint {api}",
	"push indexnow pages.txt --site {api} --endpoint {api}",
	"import anqicms posts.csv --url {api} --category 1",
}

var observers = []string{
	"status", "status --json", "log --all", "log --all --json", "report", "report --html",
	"explain reply.txt", "explain --json reply.txt", "export out.jsonl",
	"settle out.jsonl", "pause {url}", "resume {url}", "forget --all {url}", "forget {url}", "log {url}",
}

// A trial is a folder in which heed is run, and all that heed prints is searched.
type trial struct {
	*testing.T
	dir  string
	fill *strings.Replacer
}

func newTrial(t *testing.T, api string) *trial {
	url := strings.Replace(api, "//", "//planted-user:planted-password@", 1) + "/v1/planted-path/items?token=planted-query&q=planted-search"
	tr := &trial{t, t.TempDir(), strings.NewReplacer("{api}", api, "{url}", url)}
	for name, text := range plantedFiles {
		path := filepath.Join(tr.dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(tr.fill.Replace(text)), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return tr
}

func (t *trial) search(where string, text []byte) {
	t.Helper()
	if at := planted.FindIndex(text); at != nil {
		t.Errorf("%s gives away a secret: %q", where, text[max(at[0]-100, 0):at[1]])
	}
}

func (t *trial) command(line string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, testenv.Heed(t), strings.Fields(t.fill.Replace(line))...)
	cmd.Dir, cmd.Env = t.dir, append([]string{"HEED_HOME=" + filepath.Join(t.dir, "home"), "PATH=" + os.Getenv("PATH")}, plantedEnv...)
	return cmd
}

func (t *trial) run(line string) {
	output, err := t.command(line).CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || !exit.Exited()) || bytes.Contains(output, []byte("hint: see 'heed")) {
		t.Fatalf("heed %s: %v\n%s", line, err, output)
	}
	t.search("heed "+line, output)
}

// sidecar sends secrets through heed proxy, and searches what it makes of them.
func (t *trial) sidecar(flags string) {
	addr := testenv.FreeAddr(t)
	cmd := t.command("proxy --upstream a --listen " + addr + flags)
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = cmd.Process.Signal(os.Interrupt)
		_ = cmd.Wait()
		t.search("heed proxy", output.Bytes())
	}()
	for _, path := range []string{"/v1/planted-path?token=planted-query", "/_heed/metrics"} {
		resp, err := http.Get("http://planted-user:planted-password@" + addr + path)
		for tries := 0; err != nil && tries < 600; tries++ { // it is starting
			time.Sleep(50 * time.Millisecond)
			resp, err = http.Get("http://planted-user:planted-password@" + addr + path)
		}
		if err != nil {
			t.Fatal(err)
		}
		reply, _ := httputil.DumpResponse(resp, true)
		t.search("the sidecar's reply", reply)
	}
}

func (t *trial) searchState() {
	err := filepath.WalkDir(filepath.Join(t.dir, "home"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || entry.Name() == "heed.toml" {
			return err
		}
		text, err := os.ReadFile(path)
		t.search(path, append(text, entry.Name()...))
		return err
	})
	if err != nil {
		t.Error(err)
	}
}

func TestNoCommandGivesAwayASecret(t *testing.T) {
	for name, c := range map[string]struct {
		answer  http.HandlerFunc // nil: nothing listens
		asProxy bool
	}{
		"refusals":      {answer: answerWith(429, "3600")},
		"bare refusals": {answer: answerWith(429, "")},
		"review":        {answer: answerWith(429, "soon")},
		"errors":        {answer: answerWith(500, "")},
		"bad token":     {answer: answerWith(401, "")},
		"lost replies":  {answer: func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }},
		"dial errors":   {},
		"proxy refuses": {answer: answerWith(407, ""), asProxy: true},
		"proxy is down": {asProxy: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var secretsSent atomic.Int64
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if request, _ := httputil.DumpRequest(r, true); planted.Match(request) {
					secretsSent.Add(1)
				}
				c.answer(w, r)
			}))
			defer server.Close()
			api, flags := server.URL, " -v --max-wait 300ms"
			if c.answer == nil {
				api = "http://" + testenv.FreeAddr(t)
			}
			if c.asProxy {
				flags += " --proxy " + strings.Replace(api, "//", "//planted-proxy-user:planted-proxy-password@", 1)
				api = "https://" + testenv.FreeAddr(t)
			}

			tr := newTrial(t, api)
			tr.sidecar(flags)
			for _, line := range senders {
				tr.run(line + flags)
			}
			tr.searchState()
			for _, line := range observers {
				tr.run(line)
			}
			tr.searchState()
			if sent := secretsSent.Load(); c.answer != nil && sent == 0 {
				t.Error("no secret reached the server, so this shows nothing")
			}
		})
	}
}

func answerWith(status int, retryAfter string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if retryAfter != "" {
			w.Header().Set("Retry-After", retryAfter)
		}
		w.WriteHeader(status)
	}
}

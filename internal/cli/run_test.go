package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/heed/heed/internal/testenv"
)

func TestRunResumesRetriesAndRepeats(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(func(w http.ResponseWriter, r *http.Request, nth int) {
		if r.URL.Path == "/b" && nth == 1 {
			w.WriteHeader(http.StatusUnprocessableEntity)
		}
		fmt.Fprintf(w, "{\n \"n\": %d\n}", nth)
	})
	d.write("in.jsonl", api.rows("POST a", "POST b", "GET c")...)

	d.run("--limit", "1").exits(0, "1 done, 2 pending", "heed run in.jsonl -o out.jsonl\n")
	d.run("--again").exits(1, "1 failed, from line 2: the reply was 422", "heed run in.jsonl -o out.jsonl --retry-failed\n")
	results := d.wantStates("a=done b=failed c=done")
	if b := results[1]; b.Status != 422 || b.Attempts != 1 || string(b.Body) != `{"n":1}` || b.Headers["Date"] == "" {
		t.Errorf("got %+v", b)
	}
	d.run("--retry-failed").exits(0, "3 done")
	d.run().exits(0, "nothing was sent: this job finished at 20")
	d.wantSent(api, map[string]int{"POST /a": 1, "POST /b": 2, "GET /c": 1})
	d.run("--again").exits(0, "3 requests")
}

func TestRunChecksAllInputFirst(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(answerOK)
	for says, last := range map[string]string{
		`line 2: unknown field "metod"`: `{"url":"` + api.URL + `","metod":"POST"}`,
		`line 2: the id "a"`:            api.rows("GET a")[0],
		"--encoding":                    api.URL + "/\xd6\xd0",
		"whose the Authorization":       "http://localhost:1/",
	} {
		d.write("in.jsonl", api.rows("POST a")[0], last)
		d.run("-H", "Authorization: Bearer SECRET-flag").exits(2, says)
		d.run("-H", "Authorization: Bearer SECRET-flag", "--dry-run").exits(2, says)
	}
	d.run("-H", "Authorization: Bearer ").exits(2, "no credential in it")
	d.run("-H", "Idempotency-Key: one").exits(2, "only the first")
	d.wantSent(api, map[string]int{"POST /a": 0})
	d.wantNoSecret()
}

func TestRunKeepsNumericIDsExact(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(answerOK)
	d.write("in.jsonl", `{"id":12345678901234567891,"url":"/a"}`, `{"id":12345678901234567892,"url":"/a"}`)
	d.start("run", "in.jsonl", "--base-url", api.URL).exits(0, "2 done")
	if got := string(d.read("in.results.jsonl")); !strings.Contains(got, `{"id":12345678901234567892,"state":"done"`) {
		t.Errorf("got %s", got)
	}
}

func TestRunDefersAWaitThatDoesNotFit(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(func(w http.ResponseWriter, _ *http.Request, _ int) {
		w.Header().Set("Retry-After", "3600")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	d.write("in.jsonl", api.rows("POST a")...)
	start := time.Now()
	var summary struct {
		Pending, Errors, Deferrals int
		ResumeAt                   time.Time `json:"resume_at"`
		Next                       string
	}
	output := d.run("--max-wait", "1m", "--json").exits(75)
	if err := json.Unmarshal([]byte(output), &summary); err != nil || summary.Pending != 1 || summary.Errors != 0 || summary.Deferrals != 1 ||
		summary.ResumeAt.Before(start.Add(time.Hour)) || !strings.HasPrefix(summary.Next, "heed run in.jsonl") {
		t.Errorf("%v: %s", err, output)
	}
	d.run("--max-wait", "1m").exits(75, "nothing is lost: from 20")
	d.wantSent(api, map[string]int{"POST /a": 1})
}

func TestRunGivesACredentialOnlyToItsHostAndNeverStoresIt(t *testing.T) {
	d := newJobDir(t)
	other := d.serve(answerOK)
	api := d.serve(func(w http.ResponseWriter, r *http.Request, _ int) {
		switch {
		case r.Header.Get("Authorization") != "Bearer SECRET-fresh":
			http.Error(w, "bad "+r.Header.Get("Authorization"), http.StatusUnauthorized)
		case r.URL.Path == "/away":
			http.Redirect(w, r, other.URL+"/landed", http.StatusFound)
		default:
			w.Header().Set("Set-Cookie", "session=SECRET-cookie")
			w.Header().Set("X-Echo", r.URL.String())
			fmt.Fprint(w, r.Header, r.URL)
			if r.URL.Path == "/large" {
				fmt.Fprint(w, strings.Repeat("x", 2<<20), r.Header)
			}
		}
	})
	d.write("heed.toml", "[api.a]", fmt.Sprintf("url = %q", api.URL), `headers = { X-Api-Key = "SECRET-config" }`)
	d.write("in.jsonl", `{"id":"echo","url":"/echo?access_token=SECRET-query"}`, `{"id":"large","url":"/large"}`,
		`{"id":"away","url":"/away","headers":{"X-Tenant":"t1"}}`, other.rows("GET other")[0])
	flags := []string{"--config", "heed.toml", "--base-url", api.URL, "-H", "Accept: text/plain", "-H"}

	d.run(append(flags, "Authorization: Bearer SECRET-stale")...).exits(3, "3 pending", "the same command (not shown", "1 row will go without it")
	d.run(append(flags, "Authorization: Bearer SECRET-fresh")...).exits(0)
	d.wantStates("echo=done large=done away=done other=done")
	if h := other.got("GET /other")[0].Header; h.Get("Authorization")+h.Get("X-Api-Key") != "" || h.Get("Accept") != "text/plain" {
		t.Errorf("another host got %v", h)
	}
	if h := other.got("GET /landed")[0].Header; h.Get("Authorization")+h.Get("X-Api-Key")+h.Get("X-Tenant")+h.Get("Referer") != "" {
		t.Errorf("a redirect took along %v", h)
	}
	d.wantNoSecret("in.jsonl", "heed.toml")

	d.run(append(flags, "Authorization: Bearer SECRET-fresh", "--again", "--no-redact")...).exits(0)
	if echo := d.results("out.jsonl")[0]; echo.Headers["Set-Cookie"] != "session=SECRET-cookie" || !strings.Contains(string(echo.Body), "SECRET-fresh") {
		t.Errorf("got %+v", echo)
	}
}

func TestRunPaginates(t *testing.T) {
	d := newJobDir(t)
	other := d.serve(func(w http.ResponseWriter, _ *http.Request, _ int) { fmt.Fprint(w, "[]") })
	api := d.serve(func(w http.ResponseWriter, r *http.Request, _ int) {
		page, _ := strconv.Atoi(r.FormValue("page"))
		switch {
		case r.FormValue("api_key") != "SECRET-query":
			w.WriteHeader(http.StatusForbidden)
		case r.URL.Path == "/away":
			w.Header().Set("Link", "<"+other.URL+`/page?api_key=SECRET-query&n=2>; rel="next"`)
		case page < 3:
			w.Header().Set("Link", fmt.Sprintf(`<?page=%d&api_key=SECRET-query>; rel="next"`, page+1))
		}
		fmt.Fprintf(w, "[%d]", page)
	})
	d.write("in.jsonl", "/list?page=1&api_key=SECRET-query", "/away?api_key=SECRET-query")
	d.start("run", "in.jsonl", "--base-url", api.URL).exits(0, "2 replies had a next page")
	d.run("--base-url", api.URL, "--paginate", "--limit", "2").exits(0, "2 pending", "paging by the Link header")
	d.run("--base-url", api.URL, "--paginate").exits(0, "5 done")
	var pages []string
	for _, r := range d.results("out.jsonl") {
		pages = append(pages, strings.TrimPrefix(r.URL, api.URL)+string(r.Body))
	}
	if want := []string{"/list?page=1[1]", "/list?page=2[2]", "/list?page=3[3]", "/away[0]", other.URL + `/page?n=2[]`}; !slices.Equal(pages, want) {
		t.Errorf("got %q", pages)
	}
	d.wantSent(api, map[string]int{"GET /list": 1 + 3})
	if got := other.got("GET /page"); len(got) != 1 || got[0].URL.RawQuery != "n=2" {
		t.Errorf("another origin got %v", got)
	}
	d.wantNoSecret("in.jsonl")
}

func TestRunShardsCoverTheInputOnce(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(answerOK)
	once := map[string]int{}
	var rows []string
	for i := range 30 {
		rows = append(rows, api.rows(fmt.Sprint("POST ", i))...)
		once[fmt.Sprint("POST /", i)] = 1
	}
	d.write("in.jsonl", rows...)
	total := 0
	for i := range 3 {
		d.start("run", "in.jsonl", "--shard", fmt.Sprintf("%d/3", i)).exits(0)
		total += len(d.results(fmt.Sprintf("in.results.%d-of-3.jsonl", i)))
	}
	if d.wantSent(api, once); total != len(rows) {
		t.Errorf("%d results", total)
	}
	d.start("run", "in.jsonl", "--shard", "3/3").exits(2, "from 0 to N-1")
}

func TestRunTakesAnOpenAIBatchFileAsItIs(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(func(w http.ResponseWriter, r *http.Request, _ int) {
		w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
		_, _ = io.Copy(w, r.Body) // the test reads the echo
	})
	const body = `{"model":"m","messages":[{"role":"user","content":"hi"}],"max_tokens":%d}`
	row := `{"custom_id":"r%d","method":"POST","url":"/v1/chat/completions","body":` + body + `}`
	// An estimate above the whole rate is only a guess, so that row goes. A stated cost is a fact.
	d.write("in.jsonl", fmt.Sprintf(row, 1, 10), fmt.Sprintf(row, 2, 5000), `{"id":"r3","url":"/v1/chat/completions","json":{},"cost":5000}`)
	d.run("--base-url", api.URL+"/v1", "--rate", "1000 tokens/s").exits(1)
	results := d.wantStates("r1=done r2=done r3=failed")
	if string(results[0].Body) != fmt.Sprintf(body, 10) || results[0].Headers["Content-Type"] != "application/json" || !strings.Contains(results[2].Error, "costs") {
		t.Errorf("got %+v", results)
	}
	d.wantSent(api, map[string]int{"POST /v1/chat/completions": 2})
}

func TestRunRetryDoesNotUndoALaterRow(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(func(w http.ResponseWriter, _ *http.Request, nth int) {
		if nth == 1 {
			w.WriteHeader(http.StatusConflict)
		}
	})
	row := `{"id":%q,"method":"PUT","url":"` + api.URL + `/%s","body":%[1]q}`
	old, later, other := fmt.Sprintf(row, "old", "x"), fmt.Sprintf(row, "later", "x"), fmt.Sprintf(row, "other", "y")
	d.write("in.jsonl", old, other, later)
	d.run().exits(1)
	d.run("--retry-failed").exits(1, "line 1", "could undo a later row")
	d.wantSent(api, map[string]int{"PUT /x": 2, "PUT /y": 2})
	d.write("in.jsonl", other, later, old)
	d.run("--retry-failed").exits(0)
	d.wantSent(api, map[string]int{"PUT /x": 3})
}

func TestRunRefusesAMethodUnderAnotherHeading(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(answerOK)
	d.write("in.csv", "url,verb", api.URL+"/a,GET", api.URL+"/b,DELETE")
	d.start("run", "in.csv").exits(2, "line 3", `"verb"`)
	d.start("run", api.URL).exits(2, "heed fetch")
	d.wantSent(api, map[string]int{"GET /a": 0})
}

func TestRunFromASpreadsheetAndBack(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(func(w http.ResponseWriter, r *http.Request, _ int) { _, _ = io.Copy(w, r.Body) })
	d.write("люди.csv", "\ufeffID;Name;Team", `1;"=Ada ""A"", 张";a/b`, "2;Bob;c")
	args := []string{"run", "люди.csv", "--url", api.URL + "/teams/{team}", "--json-body", `{"name":"{name}"}`, "-H", "X-Row: {id}", "-H", "X-Api-Key: SECRET"}
	d.start(append(args, "--dry-run")...).exits(0, "POST "+api.URL+"/teams/a%2Fb\n", "X-Row: 1\n", `{"name":"=Ada \"A\", 张"}`, "2 requests checked")
	d.wantSent(api, map[string]int{"POST /teams/c": 0})
	d.start(args...).exits(0, "2 done")

	export := []string{"export", "люди.csv.results.jsonl", "--field", "body.name", "-o"}
	d.start(append(export, "out.csv")...).exits(0)
	if got := string(d.read("out.csv")); got != "\ufeffid,state,status,attempts,error,body.name\n1,done,200,1,,\"'=Ada \"\"A\"\", 张\"\n2,done,200,1,,Bob\n" {
		t.Errorf("got %q", got)
	}
	d.start(append(export, "люди.csv")...).exits(2, "already exists")
	d.wantNoSecret()
}

func TestRunNextCommandWorksInAShell(t *testing.T) {
	d := newJobDir(t)
	shell := testenv.Program(t, "sh")
	api := d.serve(answerOK)
	const name = `-it's $HOME; "x".jsonl`
	d.write(name, api.rows("POST a", "POST b")...)
	output := d.startProgram(shell, "-c", `export KEY='SECRET 1'; heed run --limit=1 -H "X-Api-Key: $KEY" -- "$0"`, name).exits(0)
	next := output[strings.LastIndex(output, "heed run"):]
	d.startProgram(shell, "-c", "KEY='SECRET 2'; "+next).exits(0, "2 done")
	d.start("run", "--json", "-H", "X-Api-Key: SECRET 2", "--", name).exits(0, `${X_API_KEY:?}`)
	if got := api.got("POST /b")[0].Header.Get("X-Api-Key"); got != "SECRET 2" {
		t.Errorf("sent %q", got)
	}
	d.wantNoSecret()
}

func TestDemo(t *testing.T) {
	newJobDir(t).start("demo").exits(0, "200 items: 200 done", "200 created", "0 created twice")
}

package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"

	"github.com/heed/heed/internal/testenv"
)

// shout is a model that answers a prompt in capitals.
func shout(w http.ResponseWriter, r *http.Request, _ int) {
	var call struct{ Prompt string }
	_ = json.NewDecoder(r.Body).Decode(&call)
	if strings.Contains(call.Prompt, "rude") {
		w.WriteHeader(http.StatusNotFound)
	}
	fmt.Fprintf(w, `{"text":%q,"usage":{"prompt_tokens":90,"completion_tokens":10}}`, strings.ToUpper(call.Prompt))
}

// ask runs a sheet through shout.
func (d jobDir) ask(api *jobAPI, sheet, prompt string, flags ...string) *jobProcess {
	d.write("prompt.json", "\ufeff{\r", ` "model": "m", "max_tokens": 7,`, ` "prompt": "`+prompt+`"`, "}")
	return d.start(append([]string{"run", sheet, "-o", "out.jsonl", "--url", api.URL + "/v1/completions", "--json-body", "@prompt.json"}, flags...)...)
}

func (d jobDir) wantAnswers(want ...string) {
	d.Helper()
	d.start("export", "out.jsonl", "--input", "in.csv", "--field", "answer=body.text", "-o", "answers.csv").exits(0)
	got := strings.Split(strings.Trim(string(d.read("answers.csv")), "\ufeff\n"), "\n")
	if !slices.EqualFunc(got, want, strings.HasPrefix) {
		d.Fatalf("got  %q\nwant %q", got, want)
	}
}

func TestAnswersStayWithTheirRows(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(shout)
	d.write("in.csv", "state;review", "TX;good", "-5;rude", "=A1;good", "#N/A;bad", "NY;late")
	d.ask(api, "in.csv", "{review}", "--limit", "4").exits(exitFailed, "--json-body @prompt.json")
	const header, changed = "state,review,answer,heed_state,error", `,,pending,"the job has not read`
	d.wantAnswers(header, "TX,good,GOOD,done,", "-5,rude,RUDE,failed,", "'=A1,good,GOOD,done,", "#N/A,bad,BAD,done,", "NY,late,,pending,")

	d.write("in.csv", "review,state", "new,CA", "bad,edited", "good!,TX", "good,1", "good,2", "good,3")
	d.wantAnswers("review,state,answer", "new,CA"+changed, "bad,edited,BAD,done", "good!,TX"+changed, "good,1,GOOD", "good,2,GOOD", "good,3"+changed)

	// The answers to the old prompt are still in the ledger.
	d.ask(api, "in.csv", "so {review}", "--limit", "1").exits(0)
	d.wantAnswers("review", "new,CA,SO NEW,done", "bad,edited,,pending", "good!,TX,,", "good,1,,", "good,2,,", "good,3,,")

	d.write("other.csv", "review", "else")
	d.start("export", "out.jsonl", "--input", "other.csv").exits(2, "none of its rows")
	d.start("export", "out.jsonl", "--input", "in.csv", "--field", "review=body.text").exits(2, "another name")
	d.start("export", "out.jsonl", "--input", "in.csv", "-o", "in.csv").exits(2, "already exists")
}

func TestAnIdAloneJoinsNothing(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(shout)
	d.write("in.csv", "id,review", "1,a", "2,b", "3,c")
	d.ask(api, "in.csv", "{review}").exits(0)
	d.write("in.csv", "id,review", "1,b", "2,a", "3,c")
	d.wantAnswers("id", "1,b,,pending", "2,a,,pending", "3,c,C,done")
	d.ask(api, "in.csv", "so {review}").exits(2, "start over")
}

func TestWorkbookComesBackAsItWas(t *testing.T) {
	d := newJobDir(t)
	book := excelize.NewFile()
	_, err := book.NewSheet("Notes")
	testenv.Must(t, err)
	for cell, values := range map[string][]any{"A1": {"Reviews"}, "A3": {"zip", "review"}, "A4": {"00123", "=good", nil, "a note"}, "A6": {7, "bad"}} {
		testenv.Must(t, book.SetSheetRow("Sheet1", cell, &values))
	}
	testenv.Must(t, book.SetCellFormula("Notes", "A1", "1+1"))
	testenv.Must(t, book.SaveAs(filepath.Join(d.path, "in.xlsx")))
	d.ask(d.serve(shout), "in.xlsx", "{review}", "--limit", "1").exits(0)
	d.start("export", "out.jsonl", "--input", "in.xlsx", "--field", "answer=body.text", "-o", "out.xlsx").exits(0)

	book, err = excelize.OpenFile(filepath.Join(d.path, "out.xlsx"))
	testenv.Must(t, err)
	rows, _ := book.GetRows("Sheet1")
	kept, _ := book.GetCellFormula("Notes", "A1")
	if got := fmt.Sprint(rows); got != "[[Reviews] [] [zip review   answer state error] [00123 =good  a note =GOOD done] [] [7 bad    pending]]" || kept != "1+1" {
		t.Errorf("got %s, and the formula %q", got, kept)
	}
}

func TestExportDuringARunAndAfterAKill(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(func(w http.ResponseWriter, r *http.Request, _ int) {
		switch r.URL.RequestURI() {
		case "/b":
			w.Header().Set("Link", `</b?page=2>; rel="next"`)
		case "/b?page=2", "/c":
			<-r.Context().Done()
		}
		fmt.Fprint(w, `[{"n":1}]`)
	})
	d.write("in.jsonl", api.rows("GET a", "GET b", "POST c")...)
	running := d.run("--paginate")
	d.until("two requests hang", func() bool { return len(api.got("GET /b")) == 2 && len(api.got("POST /c")) == 1 })
	export := func() string { return d.start("export", "out.jsonl", "--field", "body.0.n").exits(0) }
	d.until("the rest is in the ledger", func() bool { return strings.Contains(export(), "a,done") })
	check := func() {
		t.Helper()
		if got := export(); !strings.Contains(got, "\na,done,200,1,,1\nb,done,200,1,,1\nc,uncertain,") || !strings.Contains(got, "yet to finish: 2 items") {
			t.Fatalf("got %s", got)
		}
		d.start("export", "out.jsonl", "--input", "in.jsonl", "--records", "body").exits(0,
			"id,method,url,n,state,error\n", "/a,1,done,\n", "/b,1,done,\n", "/b,,pending,\n", "/c,,uncertain,")
	}
	check()
	testenv.Must(t, running.Process.Kill())
	running.exits(-1)
	check()
	d.start("settle", "out.jsonl", "--done", "c").exits(0) // which leaves no log, and still no results file
	d.start("export", "out.jsonl").exits(0, "a,done", "c,done")
	if _, err := os.Stat(filepath.Join(d.path, "out.jsonl")); err == nil {
		t.Error("the ledger was not what export read")
	}
}

func TestTrialProjectsTheJob(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(func(w http.ResponseWriter, r *http.Request, n int) {
		w.Header().Set("X-Ratelimit-Limit-Tokens", "6000")
		w.Header().Set("X-Ratelimit-Remaining-Tokens", "5800")
		w.Header().Set("X-Ratelimit-Reset-Tokens", "2s")
		shout(w, r, n)
	})
	d.write("in.csv", append([]string{"review"}, slices.Repeat([]string{"12345678"}, 3660)...)...)
	d.ask(api, "in.csv", "{review}", "--dry-run").exits(0, "about 7320 tokens in prompts", "at most 25620 in replies")
	d.ask(api, "in.csv", "{review}", "--limit", "2").exits(0,
		"200 tokens (180 in, 20 out) for 2 rows", "about 366000 tokens (329400 in, 36600 out), and 1h more", "to start over")
	d.ask(api, "in.csv", `{review}" oops "`).exits(2, "line 3, column 23")
}

func TestJSONRowsAsInput(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(answerOK)
	sent := func(row, want string, flags ...string) {
		t.Helper()
		d.write("in.jsonl", row)
		d.start(append([]string{"run", "in.jsonl", "--again", "--base-url", api.URL}, flags...)...).exits(0)
		method, rest, _ := strings.Cut(want, " ")
		path, body, _ := strings.Cut(rest, " ")
		requests := api.got(method + " " + path)
		if len(requests) != 1 {
			t.Fatalf("%s arrived %d times", want, len(requests))
		}
		if got, _ := io.ReadAll(requests[0].Body); string(got) != body || requests[0].URL.EscapedPath() != path {
			t.Errorf("got %s %s, want %s", requests[0].URL, got, want)
		}
	}
	const row = `{"Owner":{"userId":12345678901234567891},"repo":"a/b","tags":["x",{"y":1}],"boss":null}`
	sent(row, "GET /12345678901234567891/a/b/1", "--url", "/{Owner.userId}/{+repo}/{tags.-1.y}")
	sent(row, `POST /1 {"t":["x",{"y":1}],"s":"{\"y\":1}","b":null}`, "--url", "/1", "--json-body", `{"t":{tags},"s":"{tags.1}","b":{boss.id}}`)
	sent(row, "POST /2 "+row, "--url", "/2", "-X", "POST")
	d.run("--url", api.URL).exits(2, "uses no column", "-X POST")
	d.run("--url", api.URL+"/{Owner.userid}").exits(2, `"Owner.userId"`)

	const call = `{"model":"m","input":"hi","metadata":{"row":1}}`
	sent(call, "POST /3 "+call, "--url", "/3", "--json-body", "{@this}")
	sent(call, `POST /4 {"model":"m","input":"hi"}`, "--url", "/4")
	d.start("export", "in.results.jsonl", "--input", "in.jsonl", "--field", "status").exits(0, "model,input,metadata.row,status,state,error\nm,hi,1,200,done,\n")
}

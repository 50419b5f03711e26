package cli

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

func TestRunRedirects(t *testing.T) {
	d := newJobDir(t)
	other := d.serve(answerOK)
	api := d.serve(func(w http.ResponseWriter, r *http.Request, nth int) {
		from := r.URL.Path[1:]
		code, _ := strconv.Atoi(from[:min(3, len(from))])
		switch {
		case from == "to/307" && nth == 1:
			w.Header().Set("Retry-After", "0.05")
			w.WriteHeader(http.StatusTooManyRequests)
		case code == 0:
			_, _ = io.Copy(w, r.Body) // the test reads the echo
		case strings.HasSuffix(from, "away"):
			http.Redirect(w, r, other.URL+"/to", code)
		case strings.HasSuffix(from, "loop"):
			http.Redirect(w, r, r.URL.Path, code)
		default:
			http.Redirect(w, r, "/to/"+from, code)
		}
	})
	d.write("in.jsonl", append(api.rows("POST 301", "PUT 302", "POST 303", "POST 308away", "GET 301read", "GET 302loop"),
		`{"id":"307","url":"`+api.URL+`/307","json":[1]}`)...)
	d.run().exits(3)
	results := d.wantStates("301=uncertain 302=uncertain 303=done 308away=failed 301read=done 302loop=failed 307=done")
	if results[2].Headers["Location"] != "/to/303" || results[4].Attempts != 1 || string(results[6].Body) != "[1]" {
		t.Errorf("got %+v", results)
	}
	d.wantSent(api, map[string]int{"POST /301": 1, "GET /to/301": 0, "POST /303": 1, "POST /307": 1, "POST /to/307": 2, "GET /to/301read": 1})
	d.wantSent(other, map[string]int{"POST /to": 0, "GET /to": 0})
}

func TestRunPutsLargeAndBinaryBodiesInFiles(t *testing.T) {
	d := newJobDir(t)
	bodies := map[string][]byte{"/binary": {0x89, 'P', 0, 0xff}, "/large": bytes.Repeat([]byte("x"), 2<<20)}
	api := d.serve(func(w http.ResponseWriter, r *http.Request, _ int) {
		for _, err := w.Write(bodies[r.URL.Path]); err == nil && r.URL.Path == "/endless"; {
			_, err = w.Write(bodies["/large"])
		}
	})
	d.write("in.jsonl", `{"id":"../../x","url":"/binary"}`, `{"id":"../../X","url":"/large"}`,
		`{"id":"read","url":"/endless"}`, `{"id":"write","method":"POST","url":"/endless"}`)
	d.run("--base-url", api.URL, "--max-body", "3MB").exits(1, "1 reply could not be kept whole")
	results := d.wantStates("../../x=done ../../X=done read=failed write=done")
	if !bytes.Equal(d.read(results[0].BodyFile), bodies["/binary"]) || !bytes.Equal(d.read(results[1].BodyFile), bodies["/large"]) {
		t.Error("a body was changed")
	}
	if files, _ := os.ReadDir(filepath.Join(d.path, "out.jsonl.bodies")); len(files) != 2 || !strings.Contains(results[2].Error, "--max-body") {
		t.Errorf("got the files %v, and %+v", files, results[2])
	}
	d.wantSent(api, map[string]int{"GET /endless": 1, "POST /endless": 1})
}

func TestRunWhenABodyBreaksOffOrStalls(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(func(w http.ResponseWriter, r *http.Request, nth int) {
		fmt.Fprint(w, "start ")
		if nth > 1 && r.URL.Path != "/always" {
			fmt.Fprint(w, "end")
			return
		}
		if w.(http.Flusher).Flush(); r.URL.Path == "/stall" {
			<-r.Context().Done()
		}
		hangUp()
	})
	d.write("in.jsonl", api.rows("POST write", "GET read", "GET stall", "GET always")...)
	d.run("--timeout", "3s").exits(1)
	results := d.wantStates("write=done read=done stall=done always=failed")
	if results[0].Body != nil || !strings.Contains(results[0].Error, "broke off") || string(results[2].Body) != `"start end"` || results[1].Attempts != 2 {
		t.Errorf("got %+v", results)
	}
	d.wantSent(api, map[string]int{"POST /write": 1, "GET /always": 3})
}

func TestRunFailsA200ThatTheAPIsCodeCallsAFailure(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(func(w http.ResponseWriter, _ *http.Request, _ int) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"error":"no_such_user"}`)
	})
	d.write("heed.toml", "[api.a]", fmt.Sprintf("url = %q", api.URL), `codes = [{ path = "error", value = "no_such_user", means = "failure" }]`)
	d.write("in.jsonl", api.rows("POST a")...)
	d.run("--config", "heed.toml").exits(1)
	if r := d.wantStates("a=failed")[0]; r.Status != 200 || string(r.Body) != `{"error":"no_such_user"}` {
		t.Errorf("got %+v", r)
	}
}

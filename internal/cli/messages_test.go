package cli

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAFailureIsInTheAPIsOwnWords(t *testing.T) {
	d := newJobDir(t)
	replies := map[string]struct {
		status     int
		body, want string
	}{
		"a": {404, `{"message":"No such user"}`, "No such user (404 Not Found)"},
		"b": {200, `{"ok":false,"error":"channel_not_found"}`, "channel_not_found (200 OK, with an error in its body)"},
		"c": {422, `{"email":["is taken"]}`, "email: is taken (422 Unprocessable Entity)"},
		"d": {500, `{"message":"The disk is full"}`, "the reply was 500 Internal Server Error: The disk is full"},
	}
	api := d.serve(func(w http.ResponseWriter, r *http.Request, _ int) {
		w.WriteHeader(replies[r.URL.Path[1:]].status)
		fmt.Fprint(w, replies[r.URL.Path[1:]].body)
	})
	d.write("in.jsonl", api.rows("GET a", "GET b", "POST c", "POST d")...)
	d.run().exits(exitPerson, replies["a"].want, replies["b"].want, replies["c"].want)
	for _, r := range d.wantStates("a=failed b=failed c=failed d=uncertain") {
		if !strings.HasSuffix(r.Error, replies[r.ID].want) {
			t.Errorf("%s: got %q, want %q", r.ID, r.Error, replies[r.ID].want)
		}
	}
	d.start("fetch", "-f", api.URL+"/a").exits(exitFailed, "No such user")
}

func TestAShortWaitIsNoDeferral(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(func(w http.ResponseWriter, _ *http.Request, nth int) {
		if nth == 1 {
			w.Header().Set("Retry-After-Ms", "19")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
	d.write("in.jsonl", api.rows("GET a")...)
	if said := d.run().exits(exitOK, "1 refused"); strings.Contains(said, "defer") || strings.Contains(said, "waiting") {
		t.Error(said)
	}
	d.write("in.jsonl", api.rows("GET b")...)
	d.run("--json").exits(exitOK, `"refusals":1`, `"deferrals":0`)
}

func TestAnAbsurdWaitNamesTheWayOut(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(func(w http.ResponseWriter, _ *http.Request, nth int) {
		if nth == 1 {
			w.Header().Set("Retry-After", "31536000")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
	d.write("in.jsonl", api.rows("GET a")...)
	d.run().exits(exitDeferred, "heed forget "+api.URL+"\n")
	d.run().exits(exitDeferred, "heed forget "+api.URL+"\n")
	d.start("forget", api.URL).exits(exitOK)
	d.run().exits(exitOK)
}

func TestARefusedRunNamesTheFileInItsWay(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(answerOK)
	d.write("in.jsonl", api.rows("POST a")...)
	d.run().exits(exitOK)
	d.write("changed.jsonl", `{"id":"a","method":"POST","url":"`+api.URL+`/b"}`)
	d.start("run", "changed.jsonl", "-o", "out.jsonl").exits(exitUsage, "out.jsonl.ledger")

	files, _ := filepath.Glob(filepath.Join(d.path, "out.jsonl*"))
	for _, file := range files {
		if err := os.Remove(file); err != nil {
			t.Fatal(err)
		}
	}
	lists, _ := filepath.Glob(filepath.Join(d.path, "home", "writes", "*.digests"))
	d.run().exits(exitUsage, lists[0])
}

package cli

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func answerJSON(w http.ResponseWriter, status int, body string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprint(w, body)
}

func TestRunStopsForASuspendedAccount(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(func(w http.ResponseWriter, r *http.Request, _ int) {
		answerJSON(w, http.StatusForbidden, fmt.Sprintf(`{"error":{"message":"%s is suspended"}}`, r.Header.Get("X-Api-Key")))
	})
	var rows []string
	for i := range 100 {
		rows = append(rows, fmt.Sprint("POST ", i))
	}
	d.write("in.jsonl", api.rows(rows...)...)
	key := []string{"-H", "X-Api-Key: SECRET-of-the-shop"}
	if said := d.run(key...).exits(3, "100 pending", "is suspended", "--keep-going"); strings.Contains(said, "failed") {
		t.Errorf("it said %s", said)
	}
	d.run(append(key, "--keep-going")...).exits(1, "100 failed, from line 1")
	d.wantNoSecret()
}

func TestRunMarksErrorsBesideResults(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(func(w http.ResponseWriter, _ *http.Request, _ int) {
		answerJSON(w, http.StatusOK, `{"data":{"a":{"id":1},"b":null},"errors":[{"message":"b is not yours"}]}`)
	})
	asks := `{"id":"asks","url":"` + api.URL + `/graphql","json":{"query":"query { a { id } b { id } }"}}`
	d.write("in.jsonl", append(api.rows("GET read"), asks)...)
	d.run().exits(0, "2 of those done had errors")
	d.write("in.jsonl", append(api.rows("GET read", "POST write"), asks)...)
	d.run().exits(1, "3 of those done had errors")
	d.run("--retry-failed", "--json").exits(1, `"partial":3,"partial_writes":1`)
	d.wantSent(api, map[string]int{"POST /write": 1})
	if r := d.wantStates("read=done write=done asks=done")[1]; !strings.Contains(r.Error, "b is not yours") ||
		strings.Count(string(d.read("out.jsonl")), `"partial":true`) != 3 {
		t.Errorf("got %s", d.read("out.jsonl"))
	}
}

func TestRunKeepsTheLastRoundsBodies(t *testing.T) {
	d := newJobDir(t)
	var broken atomic.Bool
	api := d.serve(func(w http.ResponseWriter, _ *http.Request, nth int) {
		if broken.Load() {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, "\x00round ", nth)
	})
	d.write("in.jsonl", api.rows("GET a")...)
	d.run("--again").exits(0)
	d.run("--again").exits(0)
	broken.Store(true)
	d.run("--again").exits(1)
	d.run("--again").exits(1)
	if kept := string(d.read(d.results("out.jsonl.last-round")[0].BodyFile)); kept != "\x00round 2" {
		t.Errorf("the last good round's body is %q", kept)
	}
}

func TestRunStopsWhenBodiesCannotBeKept(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(func(w http.ResponseWriter, _ *http.Request, _ int) { fmt.Fprint(w, "\x00") })
	d.write("in.jsonl", api.rows("POST a", "POST b", "POST c", "POST d")...)
	d.write("out.jsonl.bodies", "in the way")
	d.run("--workers", "1").exits(3, "out.jsonl.bodies", "pending")
	if err := os.Remove(filepath.Join(d.path, "out.jsonl.bodies")); err != nil {
		t.Fatal(err)
	}
	d.run().exits(0)
	d.wantSent(api, map[string]int{"POST /a": 1, "POST /b": 1, "POST /c": 1, "POST /d": 1})
}

func TestRunWhenBodiesDrip(t *testing.T) {
	d := newJobDir(t)
	end := make(chan struct{})
	drip := func(w http.ResponseWriter, r *http.Request, _ int) {
		for answerJSON(w, http.StatusOK, "["); r.Context().Err() == nil; fmt.Fprint(w, " ") {
			w.(http.Flusher).Flush()
			select {
			case <-time.After(100 * time.Millisecond):
			case <-end:
				if r.Method == http.MethodPost {
					fmt.Fprint(w, "1]")
					return
				}
				time.Sleep(100 * time.Millisecond)
			}
		}
	}
	api, other := d.serve(drip), d.serve(drip)
	d.write("in.jsonl", append(api.rows("GET read"), other.rows("POST write")...)...)
	p := d.run("--deadline", "3s")
	d.until("the write is named", func() bool { return strings.Contains(string(d.read(p.log)), "line 2 is still arriving") })
	close(end)
	p.exits(75, "--deadline")
	if r := d.wantStates("write=done")[0]; string(r.Body) != "[1]" {
		t.Errorf("got %+v", r)
	}
}

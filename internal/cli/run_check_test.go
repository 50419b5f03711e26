package cli

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestSettleByCheck(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(func(w http.ResponseWriter, r *http.Request, nth int) {
		switch {
		case r.Header.Get("X-Api-Key") != "SECRET-row":
			w.WriteHeader(http.StatusUnauthorized)
		case r.Method == http.MethodPost && nth == 1:
			http.Redirect(w, r, "/", http.StatusFound)
		case r.URL.Path == "/orders/unclear":
			fmt.Fprint(w, `{"data":[]}`)
		case r.URL.Path == "/orders/applied", r.Method == http.MethodPost:
			fmt.Fprint(w, `{"data":[1]}`)
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	})
	var rows []string
	for _, id := range []string{"applied", "missing", "unclear"} {
		rows = append(rows, fmt.Sprintf(`{"id":%q,"url":"%s/%[1]s","headers":{"X-Api-Key":"SECRET-row"},"json":{"ref":%[1]q}}`, id, api.URL))
	}
	d.write("in.jsonl", rows...)
	d.run("--check", "/orders/{json.typo}").exits(2, "line 1", "{json.typo}")
	d.run().exits(3, "3 uncertain")

	d.start("settle", "out.jsonl", "--input", "in.jsonl", "--check", "/orders/{json.ref}", "--check-after", "0").exits(3, "1 done, 1 uncertain, 1 pending")
	if r := d.wantStates("applied=done unclear=uncertain")[1]; !strings.Contains(r.Error, "--check-field") {
		t.Errorf("got %+v", r)
	}
	d.wantSent(api, map[string]int{"POST /missing": 1})

	d.run("--check", "/orders/{id}", "--check-field", "data", "--check-after", "0").exits(0)
	d.wantSent(api, map[string]int{"POST /applied": 1, "POST /missing": 2, "POST /unclear": 2})
	d.wantNoSecret("in.jsonl")
}

func TestRunCheckWaitsForAWriteThatShowsLate(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(func(w http.ResponseWriter, r *http.Request, nth int) {
		if r.Method == http.MethodPost {
			hangUp()
		}
		if nth == 1 {
			w.WriteHeader(http.StatusNotFound)
		}
	})
	d.write("in.jsonl", api.rows("POST a")...)
	d.run("--check", "/orders/{id}", "--check-after", "5s").exits(0)
	d.wantSent(api, map[string]int{"POST /a": 1, "GET /orders/a": 2})
}

// serveOrders applies every write but the first "lost", and answers that and "mute" with an error.
func (d jobDir) serveOrders() *jobAPI {
	return d.serve(func(w http.ResponseWriter, r *http.Request, nth int) {
		id := r.URL.Query().Get("ref")
		switch {
		case r.Method == http.MethodPost && nth == 1 && r.URL.Path != "/fine":
			w.WriteHeader(http.StatusBadGateway)
		case r.Method == http.MethodPost:
		case r.URL.Path != "/orders", id != "" && id != "fine" && id != "mute":
			w.WriteHeader(http.StatusNotFound)
		}
	})
}

func TestAMistypedCheckIsNotBelieved(t *testing.T) {
	d := newJobDir(t)
	api := d.serveOrders()
	d.write("in.jsonl", api.rows("POST mute", "POST lost", "POST fine")...)
	d.run("--check", "/ordres?ref={id}", "--check-after", "0").exits(3, "2 uncertain", "its no shows nothing")
	d.run("--check", "/orders?rfe={id}", "--check-after", "0").exits(3, "2 uncertain", "its yes shows nothing")
	d.wantSent(api, map[string]int{"POST /mute": 1, "POST /lost": 1})
	d.run("--check", "/orders?ref={id}", "--check-after", "0").exits(0)
	d.wantSent(api, map[string]int{"POST /mute": 1, "POST /lost": 2, "POST /fine": 1})
}

func TestACheckIsProvedByALaterWrite(t *testing.T) {
	d := newJobDir(t)
	api := d.serveOrders()
	d.write("in.jsonl", api.rows("POST lost", "POST fine")...)
	d.run("--check", "/orders?ref={id}", "--check-after", "0", "--workers", "1").exits(0)
	d.wantSent(api, map[string]int{"POST /lost": 2, "POST /fine": 1})
}

func TestACheckThatNothingCanProveNeedsTrust(t *testing.T) {
	d := newJobDir(t)
	api := d.serveOrders()
	d.write("in.jsonl", api.rows("POST lost")...)
	d.run("--check", "/orders?ref={id}", "--check-after", "0").exits(3, "--trust-check")
	d.wantSent(api, map[string]int{"POST /lost": 1})
	d.run("--check", "/orders?ref={id}", "--check-after", "0", "--trust-check").exits(0)
	d.wantSent(api, map[string]int{"POST /lost": 2})
}

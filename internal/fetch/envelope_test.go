package fetch_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"
)

func TestErrorsInsideA200(t *testing.T) {
	const (
		partly    = `{"data":{"a":1,"b":null},"errors":[{"message":"no b"}]}`
		throttled = `{"data":{"a":1,"b":null},"errors":[{"message":"Throttled","extensions":{"code":"THROTTLED"}}]}`
	)
	for _, c := range []struct {
		flags, body string
		code        int
		says        string
		written     bool
	}{
		{"-s", `{"ok":false,"error":"channel_not_found"}`, 0, "", true},
		{"-f", `{"ok":false,"error":"channel_not_found"}`, 1, "channel_not_found", false},
		{"-f", `{"ok":false,"error":"invalid_auth"}`, 3, "check the credential", false},
		{"-f", `{"error":{"message":"no shop for SECRET-12345"}}`, 1, "no shop for [redacted]", false},
		{"-f", `{"id":7,"name":"job","error":"disk full"}`, 0, "", true},
		{"-s", partly, 0, "", true},
		{"-f", partly, 1, "errors beside its results", true},
		{"-sS", throttled, 3, "applied", true},
		{"-f", throttled, 1, "errors beside its results", true},
		{"-XPUT", throttled, 1, "errors beside its results", true},
	} {
		s := newShell(t, answer(200, c.body, "Content-Type", "application/json"))
		r := s.want("fetch "+c.flags+" -H X-Api-Key:SECRET-12345 --json {} ~", c.code, c.says)
		if (r.stdout == c.body) != c.written || s.hits.Load() != 1 {
			t.Errorf("%s %s: wrote %q after %d requests", c.flags, c.body, r.stdout, s.hits.Load())
		}
	}
}

func TestFailWaitsForAnErrorThatComesLate(t *testing.T) {
	newShell(t, func(w http.ResponseWriter, _ *http.Request, _ int64) {
		w.Header().Set("Content-Type", "application/json")
		w.(http.Flusher).Flush()
		time.Sleep(700 * time.Millisecond)
		fmt.Fprint(w, `{"ok":false,"error":"channel_not_found"}`)
	}).want("fetch -f ~", 1, "channel_not_found")
}

func TestFailHoldsUpNoStream(t *testing.T) {
	for _, line := range []string{"started\n", `{"type":"ADDED"}` + "\n"} {
		r := newShell(t, func(w http.ResponseWriter, r *http.Request, _ int64) {
			fmt.Fprint(w, line)
			w.(http.Flusher).Flush()
			select {
			case <-time.After(2 * time.Second):
			case <-r.Context().Done():
			}
		}).want("fetch -f --timeout 1s ~", 0, "")
		if r.stdout != line {
			t.Errorf("wrote %q, want %q", r.stdout, line)
		}
	}
}

package config

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"github.com/heed/heed/verdict"
)

// A code says what some of an API's responses mean. All its conditions must hold.
type code struct {
	Status   list[status] `toml:"status"`
	Path     string       `toml:"path"`   // into a JSON body
	Header   string       `toml:"header"` // or a header's name
	Value    list[string] `toml:"value"`  // of either; none means any but null, false, 0 or empty
	Contains string       `toml:"contains"`

	Means   meaning  `toml:"means"`
	Backoff duration `toml:"backoff"`
}

type meaning string

const (
	limited    meaning = "limited"
	retryAlone meaning = "retry alone"
	failure    meaning = "failure"
	exhausted  meaning = "exhausted"
)

var errMeaning = fmt.Errorf("means must be %q, %q, %q or %q", limited, retryAlone, failure, exhausted)

func (m *meaning) UnmarshalText(text []byte) error {
	*m = meaning(bytes.ReplaceAll(text, []byte("_"), []byte(" ")))
	if !slices.Contains([]meaning{limited, retryAlone, failure, exhausted}, *m) {
		return fmt.Errorf("%w, not %q", errMeaning, text)
	}
	return nil
}

type status int

func (s *status) UnmarshalText(text []byte) error {
	n, err := strconv.Atoi(string(text))
	if err != nil || n < 100 || n > 999 {
		return fmt.Errorf("%q is not an HTTP status; for a code in the body, use path and value", text)
	}
	*s = status(n)
	return nil
}

func (c *code) check() error {
	switch {
	case c.Means == "":
		return errMeaning
	case c.Path != "" && c.Header != "":
		return errors.New("give a path or a header, not both")
	case len(c.Value) > 0 && c.Path == "" && c.Header == "":
		return errors.New("value needs a path or a header to be compared with")
	case len(c.Status) == 0 && c.Path == "" && c.Header == "" && c.Contains == "":
		return errors.New("it would match every response: add a status, a path, a header or contains")
	}
	return nil
}

// Hook is a [verdict.Hook] that applies the first of the API's codes to match.
func (a *API) Hook(resp *http.Response, body []byte, v *verdict.Verdict) {
	for i := range a.Codes {
		if reason, ok := a.Codes[i].match(resp, body); ok {
			a.Codes[i].apply(v, reason)
			return
		}
	}
}

// match also returns the configured value that matched, if there is one.
func (c *code) match(resp *http.Response, body []byte) (reason string, ok bool) {
	if len(c.Status) > 0 && !slices.Contains(c.Status, status(resp.StatusCode)) || !bytes.Contains(body, []byte(c.Contains)) {
		return "", false
	}
	var found string
	switch {
	case c.Path != "":
		found = gjson.GetBytes(body, c.Path).String()
	case c.Header != "":
		found = resp.Header.Get(c.Header)
	default:
		return "", true
	}
	if len(c.Value) > 0 {
		return found, slices.Contains(c.Value, found)
	}
	return "", !slices.Contains([]string{"", "false", "0", "[]", "{}"}, found)
}

func (c *code) apply(v *verdict.Verdict, reason string) {
	v.Kind = verdict.Rejected
	if c.Means == limited || c.Means == retryAlone {
		v.Kind = verdict.Limited
	}
	v.Alone, v.Exhausted, v.Reason = c.Means == retryAlone, c.Means == exhausted, reason
	v.MinBackoff = max(v.MinBackoff, time.Duration(c.Backoff))
}

package config

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/heed/heed/verdict"
)

// A code is a [verdict.Code] as the file has it.
type code struct {
	Status   list[status] `toml:"status"`
	Path     string       `toml:"path"`
	Header   string       `toml:"header"`
	Value    list[string] `toml:"value"`
	Contains string       `toml:"contains"`

	Means   meaning  `toml:"means"`
	Backoff duration `toml:"backoff"`
	Unit    duration `toml:"unit"`
	Source  string   `toml:"source"`
}

type meaning verdict.Meaning

var (
	meanings = []verdict.Meaning{
		verdict.MeansLimited, verdict.MeansRetryAlone, verdict.MeansFailure, verdict.MeansExhausted,
		verdict.MeansBadCredential, verdict.MeansSuccess, verdict.MeansWait,
	}
	errMeaning = errors.New(`means must be "limited", "retry alone", "failure", "exhausted", "bad credential", "success" or "wait"`)
)

func (m *meaning) UnmarshalText(text []byte) error {
	*m = meaning(bytes.ReplaceAll(text, []byte("_"), []byte(" ")))
	if !slices.Contains(meanings, verdict.Meaning(*m)) {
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
	switch isWait := verdict.Meaning(c.Means) == verdict.MeansWait; {
	case c.Means == "":
		return errMeaning
	case isWait && c.Path == "" && c.Header == "":
		return errors.New("a wait needs the path or the header that holds it")
	case c.Unit < 0, c.Unit != 0 && !isWait:
		return errors.New(`unit goes with means = "wait", and is a length such as "1ms" or "1m"`)
	case c.Path != "" && c.Header != "" && !isWait:
		return errors.New("give a path or a header, not both")
	case len(c.Value) > 0 && c.Path == "" && c.Header == "":
		return errors.New("value needs a path or a header to be compared with")
	case len(c.Status) == 0 && c.Path == "" && c.Header == "" && c.Contains == "":
		return errors.New("it would match every response: add a status, a path, a header or contains")
	}
	return nil
}

// row returns the code as the verdict's matcher takes it. name says where in the file it is.
func (c *code) row(name string) verdict.Code {
	row := verdict.Code{
		Path: c.Path, Header: c.Header, Value: c.Value, Contains: c.Contains,
		Means: verdict.Meaning(c.Means), Backoff: time.Duration(c.Backoff), Unit: time.Duration(c.Unit), Source: name,
	}
	for _, s := range c.Status {
		row.Status = append(row.Status, int(s))
	}
	if c.Source != "" {
		row.Source += ": " + c.Source
	}
	return row
}

// Hook is a [verdict.Hook] that applies the API's codes.
func (a *API) Hook(resp *http.Response, body []byte, v *verdict.Verdict) { a.rows.Hook(resp, body, v) }

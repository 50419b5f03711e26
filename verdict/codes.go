package verdict

import (
	"bytes"
	"cmp"
	_ "embed" // for the table
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
)

// A Code says what some of an API's responses mean. It is one row of codes in
// heed.toml, or of the built-in table. All its conditions must hold.
type Code struct {
	Status   []int
	Path     string   // into a JSON body, or into Header's value if that is given too
	Header   string   // a header's name; a leading * stands for any start
	Value    []string // of either; none means any but null, false, 0 or empty
	Contains string   // text in the body

	Means   Meaning
	Backoff time.Duration // where a backoff starts
	Unit    time.Duration // of the number that [MeansWait] finds; zero is a second

	Source string // names the row in [Verdict.Row]
}

// A Meaning is what a [Code] stands for.
type Meaning string

// The meanings.
const (
	MeansLimited       Meaning = "limited"
	MeansRetryAlone    Meaning = "retry alone"
	MeansFailure       Meaning = "failure"
	MeansExhausted     Meaning = "exhausted"
	MeansBadCredential Meaning = "bad credential"
	MeansSuccess       Meaning = "success" // for a 2xx whose data looks like an error
	// MeansWait says that the field or header holds a wait. It is read on
	// refusals and errors, and on a success whose status the row lists.
	MeansWait Meaning = "wait"
)

// Codes are rows in order of precedence.
type Codes []Code

// Hook is a [Hook] that applies the first row to match, and every wait that the rows find.
func (codes Codes) Hook(resp *http.Response, body []byte, v *Verdict) {
	if c, reason := codes.first(resp, body, true); c != nil {
		c.apply(v, reason)
	}
	for _, h := range codes.waits(resp, body, v.Kind != OK) {
		if h.wait > v.Wait || v.FromQuota {
			v.SetWait(ceil(h.wait, time.Millisecond), h.basis)
		}
	}
}

// first returns the first row that gives the response a meaning, and the value
// of that row that matched. Unless anyStatus is set, a row must list the status.
func (codes Codes) first(resp *http.Response, body []byte, anyStatus bool) (*Code, string) {
	for i := range codes {
		c := &codes[i]
		if c.Means == MeansWait || c.Means == MeansSuccess && resp.StatusCode/100 != 2 {
			continue
		}
		if found, ok := c.match(resp, body, anyStatus); ok {
			if len(c.Value) == 0 {
				found = ""
			}
			return c, clip(found)
		}
	}
	return nil, ""
}

func (codes Codes) waits(resp *http.Response, body []byte, anyStatus bool) (hints []hint) {
	for i := range codes {
		c := &codes[i]
		if c.Means != MeansWait {
			continue
		}
		if found, ok := c.match(resp, body, anyStatus); ok {
			for _, text := range split(strings.Trim(found, "[]"), ',') {
				hints = appendHint(hints, text, cmp.Or(c.Unit, time.Second), cmp.Or(c.Header, c.Path))
			}
		}
	}
	return hints
}

func (c *Code) match(resp *http.Response, body []byte, anyStatus bool) (found string, ok bool) {
	if !slices.Contains(c.Status, resp.StatusCode) && (len(c.Status) > 0 || !anyStatus) {
		return "", false
	}
	switch {
	case c.Header != "":
		if found = headerValue(resp.Header, c.Header); c.Path != "" {
			found = gjson.Get(found, c.Path).String()
		}
	case c.Path != "":
		found = gjson.GetBytes(body, c.Path).String()
	}
	switch {
	case len(c.Value) > 0:
		ok = slices.Contains(c.Value, found)
	case c.Header != "" || c.Path != "":
		ok = !slices.Contains([]string{"", "false", "0", "[]", "{}"}, found)
	default:
		ok = true
	}
	return found, ok && bytes.Contains(body, []byte(c.Contains))
}

func (c *Code) apply(v *Verdict, reason string) {
	c.Means.apply(v, reason)
	v.Row, v.MinBackoff = c.Source, max(v.MinBackoff, c.Backoff)
}

func (m Meaning) apply(v *Verdict, reason string) {
	v.Kind, v.Reason = Rejected, reason
	switch m {
	case MeansLimited, MeansRetryAlone:
		v.Kind = Limited
	case MeansSuccess:
		v.Kind, v.HasData, v.Message = OK, false, ""
	default:
	}
	v.Alone, v.Exhausted, v.BadCredential = m == MeansRetryAlone, m == MeansExhausted, m == MeansBadCredential
}

// The table is JSON because a TOML parser would weigh on every program that imports the library.
//
//go:embed vendors.json
var vendorsJSON []byte

// vendors returns the built-in table. On a success, a row applies only to a body
// that reports an error or, if the row lists the status, to one with no results.
var vendors = sync.OnceValue(func() Codes {
	var rows []struct {
		Code
		Backoff, Unit string
	}
	decoder := json.NewDecoder(bytes.NewReader(vendorsJSON))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&rows); err != nil {
		panic("verdict: vendors.json: " + err.Error())
	}
	codes := make(Codes, len(rows))
	for i, row := range rows {
		codes[i] = row.Code
		codes[i].Backoff, _, _ = parseDuration(row.Backoff)
		codes[i].Unit, _, _ = parseDuration(row.Unit)
	}
	return codes
})

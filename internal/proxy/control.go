package proxy

import (
	"math"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/display"
)

const headerToken = "Heed-Token"

// isControl reports a header by which a caller speaks to the sidecar, and which is not forwarded. That
// includes a likely misspelling, so that it is refused and not ignored, or leaked if it holds the token.
func isControl(name string) bool { return strings.HasPrefix(strings.TrimPrefix(name, "X-"), "Heed-") }

// readControls returns the settings that a caller's headers ask for.
func readControls(header http.Header) (call heed.Call, _ *problem) {
	for name, values := range header {
		if !isControl(name) {
			continue
		} else if len(values) != 1 {
			return call, invalid(name + ": give it once")
		} else if ok, form := setControl(&call, name, values[0]); !ok {
			return call, invalid(name + ": write " + form)
		}
	}
	if call.MaxWait > 0 { // the caller's patience covers all of the call's waits together
		call.Deadline = time.Now().Add(call.MaxWait)
	}
	return call, nil
}

// Labels end up in the store, the log and people's terminals.
var label = regexp.MustCompile(`^[ -~]{1,200}$`)

const labelForm = "1 to 200 printable ASCII characters"

// setControl reports whether the value is good, and what a good one is like.
func setControl(call *heed.Call, name, value string) (ok bool, form string) {
	var err error
	switch name {
	case "Heed-Max-Wait":
		call.MaxWait, err = display.ParseWait(value)
		return err == nil, "seconds or a duration, such as 0, 2.5 or 5m"
	case "Heed-Cost":
		call.Cost, err = strconv.ParseFloat(value, 64)
		return err == nil && call.Cost > 0 && !math.IsInf(call.Cost, 0), "a number above zero"
	case "Heed-Scope":
		call.Scope = value
		return label.MatchString(value), labelForm
	case "Heed-Job":
		call.Job = value
		return label.MatchString(value), labelForm
	case "Heed-Repeatable":
		call.Repeatable, err = strconv.ParseBool(value)
		return err == nil, "true or false"
	case "Heed-Priority":
		if level := slices.Index([]string{"low", "normal", "high"}, strings.ToLower(value)); level >= 0 {
			value = strconv.Itoa(level - 1)
		}
		call.Priority, err = strconv.Atoi(value)
		return err == nil, "high, normal or low"
	}
	return name == headerToken, "a header that the sidecar knows: Heed-Max-Wait, Heed-Cost, Heed-Scope, Heed-Job, Heed-Repeatable, Heed-Priority or Heed-Token"
}

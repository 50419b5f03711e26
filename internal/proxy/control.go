package proxy

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/display"
)

// The headers by which a caller speaks to the sidecar. None is forwarded.
const (
	headerMaxWait    = "Heed-Max-Wait"
	headerCost       = "Heed-Cost"
	headerScope      = "Heed-Scope"
	headerJob        = "Heed-Job"
	headerRepeatable = "Heed-Repeatable"
	headerToken      = "Heed-Token"
)

// isControl includes a likely misspelling, so that it is refused and not
// ignored, or leaked if it holds the token.
func isControl(name string) bool { return strings.HasPrefix(strings.TrimPrefix(name, "X-"), "Heed-") }

// readControls returns the settings that a caller's headers ask for.
func readControls(header http.Header, now time.Time) (heed.Call, error) {
	var call heed.Call
	for name, values := range header {
		if !isControl(name) {
			continue
		}
		if len(values) != 1 {
			return call, fmt.Errorf("%s: give it once", name)
		}
		if err := setControl(&call, name, values[0], now); err != nil {
			return call, fmt.Errorf("%s: %w", name, err)
		}
	}
	return call, nil
}

func setControl(call *heed.Call, name, value string, now time.Time) (err error) {
	switch name {
	case headerMaxWait:
		// The caller's patience covers all of the call's waits together.
		if call.MaxWait, err = display.ParseWait(value); err != nil {
			return errors.New("write seconds or a duration, such as 0, 2.5 or 5m")
		} else if call.MaxWait > 0 {
			call.Deadline = now.Add(call.MaxWait)
		}
	case headerCost:
		call.Cost, err = strconv.ParseFloat(value, 64)
		if err != nil || !(call.Cost > 0) || math.IsInf(call.Cost, 0) {
			return errors.New("write a number above zero")
		}
	case headerScope:
		call.Scope, err = parseLabel(value)
	case headerJob:
		call.Job, err = parseLabel(value)
	case headerRepeatable:
		if call.Repeatable, err = strconv.ParseBool(value); err != nil {
			return errors.New("write true or false")
		}
	case headerToken:
	default:
		return errors.New("no such header: the sidecar knows " +
			strings.Join([]string{headerMaxWait, headerCost, headerScope, headerJob, headerRepeatable, headerToken}, ", "))
	}
	return err
}

// Labels end up in the store, the log and people's terminals.
var labelPattern = regexp.MustCompile(`^[ -~]{1,200}$`)

func parseLabel(value string) (string, error) {
	if !labelPattern.MatchString(value) {
		return "", errors.New("write 1 to 200 printable ASCII characters")
	}
	return value, nil
}

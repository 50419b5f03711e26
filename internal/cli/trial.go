package cli

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/heed/heed/internal/batch"
	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/input"
	"github.com/heed/heed/internal/payload"
	"github.com/heed/heed/internal/progress"
	"github.com/heed/heed/job"
	"github.com/heed/heed/verdict"
)

// trialWorkers is how many requests a job has in flight at its start, unless --workers says.
const trialWorkers = 8

// estimate returns a line about the tokens of a batch that calls a language model, or "".
func estimate(p batch.Preview) string {
	if p.Prompts == 0 {
		return ""
	}
	replies := fmt.Sprintf(", and at most %.0f in replies", p.Replies)
	if p.Unbounded > 0 {
		replies = ", besides any in replies"
	}
	return fmt.Sprintf("about %.0f tokens in prompts, at 4 bytes each%s; a trial with --limit 10 gives the API's own count\n", math.Ceil(p.Prompts), replies)
}

// A usage is what a model's API has reported in a job's results.
type usage struct {
	replies       int
	input, output float64
	quotas        map[string]verdict.Quota
}

func readUsage(results string) usage {
	u := usage{quotas: map[string]verdict.Quota{}}
	file, err := input.Open(results, nil, "")
	if err != nil {
		return u // the summary says why there are no results
	}
	defer file.Close()
	for line, err := range file.Lines() {
		if err != nil {
			return usage{}
		}
		result := gjson.ParseBytes(line.Text)
		in, out, ok := payload.Usage(result.Get("body"))
		if !ok {
			continue
		}
		u.replies, u.input, u.output = u.replies+1, u.input+in, u.output+out
		resp := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}}
		for name, value := range result.Get("headers").All() {
			resp.Header.Set(name.Str, value.Str)
		}
		for _, q := range verdict.Read(resp, nil, time.Now()).Quotas {
			if q.Reset >= u.quotas[q.Name].Reset { // rounding matters least in the longest
				u.quotas[q.Name] = q
			}
		}
	}
	return u
}

// secondsFor returns how long the API's quotas make so many more calls take.
func (u usage) secondsFor(calls float64) (seconds float64) {
	for _, q := range u.quotas {
		need := calls
		switch each := calls / float64(u.replies); {
		case !q.Weighted:
		case strings.Contains(q.Name, "input"):
			need = each * u.input
		case strings.Contains(q.Name, "output"):
			need = each * u.output
		default:
			need = each * (u.input + u.output)
		}
		rate := q.Rate
		switch {
		case rate > 0:
		case q.Refills && q.Window == 0 && q.Reset > 0:
			rate = (q.Limit - q.Remaining) / q.Reset.Seconds()
		case cmp.Or(q.Window, q.Reset) > 0:
			rate = q.Limit / cmp.Or(q.Window, q.Reset).Seconds()
		}
		if rate > 0 {
			seconds = max(seconds, (need-max(q.Remaining, 0))/rate)
		}
	}
	return seconds
}

// project adds to the summary of a trial what its calls to a model used, and what the whole job would.
func project(s *progress.Summary, workers int) {
	if s.Reason != job.LimitReached || s.Finished == 0 {
		return
	}
	u := readUsage(s.Results)
	if u.replies == 0 {
		return
	}
	// A trial of fewer rows than there are workers takes as long as one of as many.
	turns := float64(s.Pending) / float64(s.Finished)
	if atOnce := float64(cmp.Or(workers, trialWorkers)); s.LimitedBy != job.ByLimit {
		turns = math.Ceil(float64(s.Pending)/atOnce) / math.Ceil(float64(s.Finished)/atOnce)
	}
	seconds, basis := s.EndedAt.Sub(s.StartedAt).Seconds()*turns, "at this trial's speed"
	if allowed := u.secondsFor(float64(s.Pending)); allowed > seconds {
		seconds, basis = allowed, "under the API's quota"
	}
	scale := float64(s.Done+s.Pending) / float64(u.replies)
	in, out := math.Round(u.input*scale), math.Round(u.output*scale)
	s.Details["tokens"] = map[string]float64{
		"input": u.input, "output": u.output, "projected_input": in, "projected_output": out, "projected_seconds": math.Ceil(seconds),
	}
	s.Notes = append(s.Notes,
		fmt.Sprintf("the API counted %.0f tokens (%.0f in, %.0f out) for %s", u.input+u.output, u.input, u.output, display.Count(u.replies, "row")),
		fmt.Sprintf("the whole job: about %.0f tokens (%.0f in, %.0f out), and %s more %s", in+out, in, out, display.Duration(time.Duration(seconds*float64(time.Second))), basis),
		"to start over with another prompt, name another results file with -o")
}

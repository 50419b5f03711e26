package progress

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/job"
)

// A Summary is what a command says when its job has ended.
type Summary struct {
	job.Summary
	// Noun is what the job counts. The default is "item".
	Noun string `json:"-"`
	// Results is the file that holds them, if there is one.
	Results string `json:"results,omitempty"`
	// Notes are sentences that the command adds.
	Notes []string `json:"notes,omitempty"`
	// Details are figures that the command adds to the JSON form.
	Details map[string]any `json:"details,omitempty"`

	// Advice says what to do now, and leads up to Next, a shell command.
	Advice string `json:"advice,omitempty"`
	Next   string `json:"next,omitempty"`

	ExitCode int `json:"exit_code"`
}

// Stop says in a few words why items are pending, or returns "".
func (s Summary) Stop() string {
	if s.Reason == job.Deferred && s.Uncertain > 0 { // to run it again is not enough
		return "held back"
	}
	if errors.As(s.Cause, new(*tls.CertificateVerificationError)) { // the server's, so no credential is at fault
		return "stopped"
	}
	return map[job.Reason]string{
		job.LimitReached:  "stopped at --limit",
		job.Stopped:       "interrupted",
		job.DeadlinePast:  "stopped at --deadline",
		job.Deferred:      "deferred",
		job.LockLost:      "stopped",
		job.BadCredential: "a credential was not accepted",
		job.Rejected:      "stopped, since every request is rejected",
		job.Exhausted:     "the account's balance or quota is spent",
		job.Review:        "needs review",
		job.StorageFailed: "stopped",
	}[s.Reason]
}

// Why is [Summary.Stop] with its cause.
func (s Summary) Why() string {
	why := s.Stop()
	if s.Cause == nil || s.Reason == job.Stopped || s.Reason == job.DeadlinePast {
		return why
	}
	cause := strings.TrimPrefix(secret.Error(s.Cause).Error(), "heed: ")
	return why + ": " + strings.TrimPrefix(strings.TrimPrefix(cause, "deferred: "), why+": ")
}

// Tally says where the items stand.
func (s Summary) Tally() string {
	return display.Count(s.Total, cmp.Or(s.Noun, "item")) + ": " + fmt.Sprintf("%d done", s.Done) +
		unlessZero(s.Exists, "already there") + unlessZero(s.Failed, "failed") + unlessZero(s.Uncertain, "uncertain") + unlessZero(s.Pending, "pending")
}

// Text returns the summary for a person.
func (s Summary) Text() string {
	lines := []string{s.Tally()}
	add := func(present bool, line string) {
		if present {
			lines = append(lines, line)
		}
	}
	add(s.AlreadyFinished, "nothing was sent: this job finished at "+display.Time(s.FinishedAt))
	add(!s.AlreadyFinished, fmt.Sprintf("this run: %s in %s; limits: %d refused, %s; errors: %d",
		display.Count(s.Requests, "request"), display.Duration(s.EndedAt.Sub(s.StartedAt)), s.Refusals, display.Count(s.Waits, "wait"), s.Errors))
	add(s.Records > 0, fmt.Sprintf("fetched %s in %s", display.Count(s.Records, "record"), display.Count(s.Pages, "page")))
	add(s.Bytes > 0, "downloaded "+formatBytes(s.Bytes))
	add(s.LimitedBy != "", "what limited it: "+map[string]string{
		job.ByLimit:   "the rate limit",
		job.ByWorkers: "the number of workers, which --workers sets",
		job.ByServer:  "the server's speed: with more requests at once, its replies only came more slowly",
	}[s.LimitedBy])
	add(s.Reason != "", s.Why())
	add(s.Partial > 0, fmt.Sprintf(`%d of those done had errors beside their results, and are marked "partial"`, s.Partial))
	add(s.LostLog, "the ledger's write-ahead log was lost or damaged, so every write that is not on record as done is uncertain")
	add(s.Absent > 0, "no longer in the input, and so not in the results: "+display.Count(s.Absent, "finished item"))
	add(s.OtherCredential > 0, "done earlier under another credential, and not sent again: "+display.Count(s.OtherCredential, cmp.Or(s.Noun, "item")))
	lines = append(lines, s.Notes...)
	add(s.Results != "", "results: "+s.Results)
	add(s.Advice != "" && s.Next == "", s.Advice)
	add(s.Next != "", cmp.Or(s.Advice, "next")+":")
	add(s.Next != "", "  "+s.Next)

	var text strings.Builder
	for _, line := range lines {
		text.WriteString(display.Safe(line) + "\n")
	}
	return text.String()
}

// WriteJSON writes the summary for a script, as one line.
func (s Summary) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(struct {
		Summary
		Message string `json:"message,omitempty"`
	}{s, s.Why()})
}

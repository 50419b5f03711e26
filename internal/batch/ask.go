package batch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/jsonpath"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/job"
)

// ask sends the check. Unless the answer is a plain yes or no, unclear is the write's outcome.
func (b *Batch) ask(ctx context.Context, task *job.Task, write *row) (found bool, unclear *job.Outcome) {
	r, err := b.checkRow(write)
	if err != nil {
		return false, &job.Outcome{State: job.Uncertain, Err: err}
	}
	x := &exchange{Batch: b, task: task, row: &r}
	x.hide(secret.BodyValues(write.fields()))
	call := heed.CallFrom(ctx)
	call.Fresh = true
	if secret.Origin(r.url) != secret.Origin(write.url) {
		call.Scope = ""
	}
	var text []byte
	var broke error
	call.Receive = func(resp *http.Response) { text, broke = io.ReadAll(io.LimitReader(resp.Body, maxInline)) }
	resp, err := x.send(x.request(heed.WithCall(ctx, call), &r)) //nolint:bodyclose // send has
	if putOff := job.Judge(resp, err, task.Report); putOff.State == job.Pending {
		putOff.Attempts, putOff.Err = 0, x.scrubber.Error(putOff.Err) // attempts count the write's
		return false, &putOff
	}
	if err == nil && broke != nil {
		err = errBrokeOff
	} else if err == nil {
		found, err = x.answer(resp, text)
	}
	if err != nil {
		return false, &job.Outcome{State: job.Uncertain, Err: x.scrubber.Error(fmt.Errorf("the check did not settle it: %w", err))}
	}
	return found, nil
}

// answer reads whether the reply to a check says that the write was applied.
func (x *exchange) answer(resp *http.Response, text []byte) (applied bool, _ error) {
	code, field := resp.StatusCode, x.opts.Check.Field
	if code == http.StatusNotFound || code == http.StatusGone {
		return false, nil
	}
	if code/100 != 2 || job.Judge(resp, nil, x.task.Report).State != job.Done {
		return false, fmt.Errorf("its reply was %s", display.Status(code))
	}
	switch {
	case field != "" && !isJSON(text):
		return false, errors.New("its reply is not JSON, or is over 1 MiB")
	case field != "":
		value := jsonpath.Get(gjson.ParseBytes(text), field)
		return !jsonpath.IsZero(value), nil
	case strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html"):
		return false, errors.New("its reply is a web page, which may be a login or an error")
	case isJSON(text) && mayMeanNo(gjson.ParseBytes(text), x.row.url.RawQuery != ""):
		return false, errors.New("its reply succeeded but may mean no: name the field that tells with --check-field")
	}
	return true, nil
}

// mayMeanNo reports a reply such as [], {"exists":false} or, to a search, {"total":0,"data":[]}.
func mayMeanNo(reply gjson.Result, search bool) bool {
	return jsonpath.IsEmpty(reply) || reply.IsObject() && slices.ContainsFunc(slices.Collect(reply.Keys()), func(key gjson.Result) bool {
		value := reply.Get(gjson.Escape(key.Str))
		return (search && value.IsArray() || slices.Contains(answerFields, key.Str)) && jsonpath.IsZero(value)
	})
}

// answerFields are the fields in which APIs say, with a 200, that they have nothing.
var answerFields = []string{"applied", "count", "data", "exists", "found", "items", "ok", "result", "results", "success", "total"}

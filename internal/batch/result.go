package batch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/jsontext"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/internal/wire"
	"github.com/heed/heed/job"
)

// record reads the reply into the outcome.
func (x *exchange) record(ctx context.Context, resp *http.Response, outcome *job.Outcome) {
	saved := x.saving.name != "" && outcome.State == job.Done
	if x.saving.name != "" {
		x.keep(resp, outcome)
	}
	body, echoes, err := x.body, &x.echoes, x.bodyErr
	if err != nil {
		if ctx.Err() != nil {
			err = fmt.Errorf("reading the reply's body was interrupted: %w", context.Canceled)
		}
		x.lostBody(err, outcome)
	}
	fields := append(make([]byte, 0, 256+len(body.text)), '{')
	if wire.Reads(x.row.method) && (x.row.name() == "" || x.task.Page > 1) {
		fields = append(jsontext.AppendString(append(fields, `"url":`...), x.storable(x.row.url)), ',')
	}
	if x.chain.Hops > 0 {
		fields = append(jsontext.AppendString(append(fields, `"final_url":`...), x.storable(x.url)), ',')
	}
	fields = x.appendHeaders(append(fields, `"headers":`...), resp.Header, echoes)
	if err == nil {
		fields = body.appendTo(fields)
	}
	if err == nil && !x.pastEnd && !saved {
		outcome.Fields = fields // so far, for a receipt
		x.goOn(resp, outcome)
	}
	if x.unfetched {
		x.note(func(f *Findings) { f.Unfetched++ })
		fields = append(fields, `,"has_next_page":true`...)
	}
	if echoes.Found {
		x.note(func(f *Findings) { f.Redacted++ })
		fields = append(fields, `,"redacted":true`...)
	}
	fields = append(fields, '}')
	outcome.Fields = fields
}

// goOn gives the outcome the poll or the next page that its reply calls for.
func (x *exchange) goOn(resp *http.Response, outcome *job.Outcome) {
	ready, err := outcome.State == job.Done, error(nil)
	if x.opts.Poll != nil && x.task.Page == 1 && resp.StatusCode < http.StatusBadRequest && (ready || outcome.State == job.Failed) {
		ready, err = x.poll(resp, outcome)
	}
	if ready {
		err = x.turnPage(resp, outcome)
	}
	switch {
	case err == nil:
	case x.task.Report.Harmless, len(x.opts.Paging.Next) > 0 && x.opts.Poll == nil:
		outcome.State, outcome.Err, outcome.Next = job.Failed, err, nil
	default: // a write that was applied is never sent again
		outcome.Partial, outcome.Err, outcome.Next = true, fmt.Errorf("applied, but %w", err), nil
		x.CountFailure(x.task.Line, outcome.Err)
	}
}

// lostBody decides what it means that a reply's body could not be kept.
func (x *exchange) lostBody(err error, outcome *job.Outcome) {
	full, noRoom := errors.AsType[*job.StorageError](err)
	if noRoom {
		x.task.StorageFailed(full)
	}
	switch {
	case outcome.State != job.Done:
		outcome.Err = fmt.Errorf("%w; %w", outcome.Err, err)
	case !x.task.Report.OnlyAsks: // it was applied, whatever became of the reply
		x.note(func(f *Findings) { f.Incomplete++ })
		outcome.Err = fmt.Errorf("applied, but %w", err)
	case noRoom:
		outcome.State, outcome.Reason, outcome.Err = job.Pending, job.StorageFailed, err
	case errors.Is(err, context.Canceled), errors.Is(err, heed.ErrStopped):
		outcome.State, outcome.Reason, outcome.Err = job.Pending, job.Stopped, err
	default:
		outcome.State, outcome.Err = job.Failed, err
	}
}

// appendHeaders appends a JSON object with one string for each header. Those
// that hand out a credential, such as Set-Cookie, keep only their names.
func (x *exchange) appendHeaders(dst []byte, header http.Header, echoes *secret.Scrubber) []byte {
	dst = append(dst, '{')
	names := make([]string, 0, 32) // unlike that of slices.Sorted, it stays on the stack
	for name := range header {
		names = append(names, name)
	}
	slices.Sort(names)
	for i, name := range names {
		if i > 0 {
			dst = append(dst, ',')
		}
		value := secret.Redacted
		if x.opts.Verbatim || !secret.IsHeader(name) {
			value = echoes.Text(strings.Join(header[name], ", "))
		}
		dst = jsontext.AppendString(append(jsontext.AppendString(dst, name), ':'), value)
	}
	return append(dst, '}')
}

// appendTo appends the fields that give the body: JSON as it is, other text as
// a string, and anything else as the path of its file.
func (b body) appendTo(dst []byte) []byte {
	if b.file != "" {
		dst = jsontext.AppendString(append(dst, `,"body_file":`...), b.file)
		return strconv.AppendInt(append(dst, `,"body_bytes":`...), b.size, 10)
	}
	dst = append(dst, `,"body":`...)
	if start := bytes.TrimLeft(b.text, " \t\r\n"); b.isJSON || bytes.HasPrefix(start, []byte("{")) || bytes.HasPrefix(start, []byte("[")) {
		if compact := bytes.NewBuffer(dst); json.Compact(compact, b.text) == nil {
			return compact.Bytes()
		}
	}
	return jsontext.AppendString(dst, string(b.text))
}

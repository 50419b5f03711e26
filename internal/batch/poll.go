package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/aswritten"
	"github.com/heed/heed/internal/jsonpath"
	"github.com/heed/heed/internal/wire"
	"github.com/heed/heed/job"
	"github.com/heed/heed/verdict"
)

const (
	// Unless the server says when, polls are a quarter of the job's age apart, within these bounds.
	soonestPoll, latestPoll = 500 * time.Millisecond, time.Minute
	// maxJobAge is how long after it was accepted a job is given up.
	maxJobAge = 72 * time.Hour
)

// endsBadly matches the states in which APIs leave a job that will never succeed.
var endsBadly = regexp.MustCompile(`^(?i:fail(ed|ure)?|error(ed)?|cancell?ed|expired|aborted|rejected|terminated|timed?[_ -]?out)$|(?i:[_ -](fail(ed|ure)|error|cancell?ed|expired))$|[a-z](Failed|Cancell?ed)$`)

// endsWell matches the words for success. An API uses one of them, so a job that has another than --until's will never have that.
var endsWell = regexp.MustCompile(`^(?i:succeeded|success(ful)?|completed?|done|finished)$`)

// A Poll follows a job that the server has accepted to its end.
type Poll struct {
	link string  // the PATH of a whole URL, or else
	url  pattern // a template
	// It has ended well when the value at path is want.
	path, want string
	sum        uint32 // of the template
}

// A receipt is the reply with which a job was accepted, as its result has it. From that, a later run can work out where to poll by another template.
type receipt struct {
	Status int    `json:"status"`
	Fields string `json:"fields"`
	// Template is the checksum of the one that has made the follow-up's URL, or zero if there is no URL.
	Template uint32 `json:"template,omitempty"`
}

// ParsePoll reads the template of the URL to poll, and the PATH=VALUE that ends the polling.
func ParsePoll(template, until string) (p *Poll, err error) {
	p = &Poll{sum: crc32.ChecksumIEEE([]byte(template)) | 1}
	if p.path, p.want, _ = strings.Cut(until, "="); p.path == "" || p.want == "" {
		return nil, errors.New("--until: write PATH=VALUE, such as body.status=succeeded, or status=200")
	}
	if parts := split(strings.TrimSpace(template)); len(parts) == 3 && parts[0].text+parts[2].text == "" {
		p.link = parts[1].column
	} else if p.url, err = urlPattern(template); err != nil {
		return nil, fmt.Errorf("--poll: %w", err)
	}
	return p, nil
}

// ownWaits returns a hook by which the Retry-After of a success concerns its job, and not the whole scope.
func ownWaits(ctx context.Context) verdict.Hook {
	outer := heed.CallFrom(ctx).Hook
	return func(resp *http.Response, body []byte, v *verdict.Verdict) {
		if outer(resp, body, v); v.Kind == verdict.OK && resp.Header.Get("Retry-After") != "" {
			v.Wait, v.HasWait = 0, false
		}
	}
}

// poll reads a reply as news of an accepted job, and reports whether that has ended well.
func (x *exchange) poll(resp *http.Response, outcome *job.Outcome) (ended bool, _ error) {
	p, polling := x.opts.Poll, !x.came.Accepted.IsZero()
	reply, err := x.reply(resp)
	if err != nil {
		return false, err
	}
	state, problem := jsonpath.Get(reply, p.path), reply.Get("body.error")
	reached := state.Exists() && strings.EqualFold(state.String(), p.want)
	switch accepted := resp.StatusCode == http.StatusAccepted; {
	case reached && state.IsBool() && problem.IsObject(), !reached && endsBadly.MatchString(state.Str):
		why := cmp.Or(problem.Get("message").Str, problem.Str, reply.Get("body.message").Str, "its reply is in the results")
		*outcome = job.Outcome{State: job.Failed, Status: outcome.Status, Err: fmt.Errorf("the job ended in failure, with %s=%s: %.300s", p.path, state.String(), why)}
		return false, nil
	case outcome.State != job.Done:
		return false, nil
	case reached, polling && x.chain.Hops > 0 && !state.Exists() && !accepted: // it was sent on to its result
		return true, nil
	case polling && !state.Exists() && !accepted && p.want != "true": // a false may be left out
		return false, fmt.Errorf("%s in --until matches nothing: %s", p.path, jsonpath.Near(reply, p.path))
	case polling && !accepted && endsWell.MatchString(state.Str) && endsWell.MatchString(p.want):
		return false, fmt.Errorf("the job has ended with another word than %q: try --until %s=%s", p.want, p.path, state.Str)
	case polling && time.Since(x.came.Accepted) > maxJobAge:
		return false, fmt.Errorf("the job has not ended %.0f hours after it was accepted: %s is %.40q", maxJobAge.Hours(), p.path, state.String())
	}
	next := followUp{Get: true, Accepted: cmp.Or(x.came.Accepted, time.Now())}
	due := time.Now().Add(pollWait(resp.Header, time.Since(next.Accepted)))
	if polling {
		if next.URL = x.linkTo(x.row.url); !state.Exists() {
			next.Receipt = x.came.Receipt
		}
	} else {
		next.Receipt = &receipt{Status: resp.StatusCode, Fields: string(outcome.Fields) + "}"}
		switch target, err := x.pollTarget(reply, x.url); {
		case err == nil:
			next.URL, next.Receipt.Template = x.linkTo(target), p.sum
		case resp.StatusCode != http.StatusAccepted && !state.Exists() && p.link != "": // a server may do small jobs at once
			return true, nil
		default: // the follow-up fails, and so can be tried again without the request that led to it
			due = time.Time{}
		}
	}
	outcome.Next = next.encode()
	outcome.Next.Replaces, outcome.Next.NotBefore = true, due
	return false, nil
}

// mendPoll works out where to poll, if no poll has found the job yet and the template is not the one that was used.
func (x *exchange) mendPoll() error {
	receipt, p := x.came.Receipt, x.opts.Poll
	switch {
	case receipt == nil:
		return nil
	case p == nil:
		return errors.New("this run has no --poll to follow it with: add --poll and --until")
	case receipt.Template == p.sum:
		return nil
	}
	target, err := x.pollTarget(gjson.Parse(receipt.Fields), x.row.url)
	if err == nil {
		x.came.URL = x.linkTo(target)
	}
	return err
}

func (x *exchange) pollTarget(reply gjson.Result, from *url.URL) (_ *url.URL, err error) {
	cell := func(path string) string {
		text := jsonpath.Scalar(jsonpath.Get(reply, path))
		if text == "" && err == nil {
			err = fmt.Errorf("{%s} in --poll matches nothing: %s", path, jsonpath.Near(reply, path))
		}
		return text
	}
	if p := x.opts.Poll; p.link != "" {
		if link := cell(p.link); err == nil {
			return aswritten.Resolve(from, link)
		}
		return nil, err
	}
	text, unfit := x.opts.Poll.url.fill(cell)
	if err = cmp.Or(err, unfit); err != nil {
		return nil, err
	}
	return parseURL(text, cmp.Or(x.opts.Base, &url.URL{Scheme: x.row.url.Scheme, Host: x.row.url.Host}))
}

func pollWait(header http.Header, age time.Duration) time.Duration {
	if asked := wire.RetryAfter(header); asked.HasWait {
		return max(asked.Wait, soonestPoll)
	}
	return min(max(age/4, soonestPoll), latestPoll)
}

package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/heed/heed/internal/batch"
	"github.com/heed/heed/internal/paging"
)

// pagingFlags say what a row's reply leads to: more pages, or the polling of a job.
type pagingFlags struct {
	paging.Settings
	next               []string
	since, poll, until string
}

func (f *pagingFlags) add(set *pflag.FlagSet) {
	set.BoolVar(&f.Known, "paginate", false, "fetch every page of each listing, by its Link header, next URL, cursor, offset or GraphQL pageInfo")
	set.StringArrayVar(&f.next, "next", nil, "page by this `RULE`: 'query.NAME={PATH}', 'json.PATH={PATH}', 'url={PATH}' or 'query.NAME+=N'")
	set.StringVar(&f.While, "while", "", "go on to the next page only while this `PATH` in the reply is true")
	set.StringVar(&f.Records, "records", "", "the `PATH` of each reply's records, such as body.data")
	set.StringVar(&f.since, "since", "", "with --again: ask from the highest FIELD of the last round's records, by a `RULE` such as 'query.after={FIELD}'")
	set.StringVar(&f.poll, "poll", "", "poll each accepted job at this `TEMPLATE`, such as '{headers.Location}' or '/jobs/{body.id}'")
	set.StringVar(&f.until, "until", "", "with --poll: the `PATH=VALUE` that shows success, such as body.status=succeeded")
}

func (f *pagingFlags) read(opts *batch.Options) (err error) {
	f.Next = nil
	for _, text := range f.next {
		rule, err := paging.ParseRule(text)
		if err != nil {
			return fmt.Errorf("--next: %w", err)
		}
		f.Next = append(f.Next, rule)
	}
	if opts.Paging = f.Settings; f.While != "" && !f.Follows() {
		return errors.New("--while goes with --next or --paginate, and neither is given")
	}
	if f.since != "" {
		if opts.Since, err = paging.ParseSince(f.since); err != nil {
			return fmt.Errorf("--since: %w", err)
		}
	}
	if f.poll != "" {
		opts.Poll, err = batch.ParsePoll(f.poll, f.until)
	}
	return err
}

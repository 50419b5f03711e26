// Package anqicms imports documents into an AnQiCMS site, each exactly once, and keeps them
// up to date. It turns documents into the items of a job, and the site's replies into outcomes.
//
// The tests' stand-in reproduces exchanges recorded from AnQiCMS 3.5.8, built without its
// full-text engine. The ban's length, the memory guard and site_id are known only from its source.
package anqicms

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"path/filepath"
	"strconv"
	"time"

	"github.com/heed/heed/internal/anqicms/source"
	"github.com/heed/heed/job"
)

// DefaultSettle is how long a write whose reply was lost is given to finish, once the site has stored a later one.
const DefaultSettle = 30 * time.Second

// An Importer is one run of an import. Call [Importer.Open], give a job with one worker, InOrder and CheckUncertain its
// [Importer.Items] and [Importer.Handle], call [Importer.Prepare] from OnStart, and then [Importer.Finish].
type Importer struct {
	Site   Site
	Shared Shared
	// Overwrite updates a document that is already on the site, if its row has changed.
	Overwrite bool
	// Again uploads images anew, and lets Overwrite replace an editor's text.
	Again bool
	// CreateCategories creates a category for a name that the site doesn't have.
	CreateCategories bool
	// Raw says that content is sent as it is written, which may be in Markdown.
	Raw bool
	// Settle is as described at [DefaultSettle].
	Settle time.Duration
	// MaxWait, unless zero, bounds each wait of the import's own.
	MaxWait time.Duration
	// Zone is the server's, if known.
	Zone *time.Location
	// OnMiss, unless nil, is told of a lost write that is not on the site yet, and when it is looked for again.
	OnMiss func(item string, wait time.Duration)
	// Tell, unless nil, is given what the site's owner should know at once.
	Tell func(format string, args ...any)

	results string
	memory  memory
	earlier earlier
	spool   spool
	gallery gallery
	docs    []*document
	owners  map[string]*document // by key
	plan    Plan

	busy       chan struct{} // held by the one handler that may use all that follows, and the memory
	turn       *turn
	categories categories
	// Unless nil, these are the outcome of every document, and of each that has no id.
	putOff, putOffAutomatic *job.Outcome
	lastNew, lastStored     time.Time // when a new document last left, and last was stored
	gap                     gap
	lastAutomatic           record // the last to which the site gave an id
	setbacks                map[*document]int
	looks                   map[*document]time.Time // the last that missed
	found, unlinked         int
}

// Open reads what earlier runs with these results have done. It returns the errors of [job.Run].
func (im *Importer) Open(results string) (err error) {
	im.busy, im.setbacks, im.looks = make(chan struct{}, 1), map[*document]int{}, map[*document]time.Time{}
	if im.results, err = filepath.Abs(results); err != nil {
		return err
	}
	if err := im.memory.open(results, im.Site.name()); err != nil {
		return err
	}
	if im.Again || !exists(job.LedgerPath(results)) { // the site may have been set up anew
		clear(im.memory.images)
	}
	return nil
}

// Close ends the import's turn, and closes its files. It may be called again.
func (im *Importer) Close() {
	if im.turn != nil {
		im.turn.lock.Release()
	}
	im.memory.close()
	im.spool.close()
	im.gallery.close()
	im.turn, im.memory, im.spool, im.gallery = nil, memory{}, spool{}, gallery{}
}

func (im *Importer) tell(format string, args ...any) {
	if im.Tell != nil {
		im.Tell(format, args...)
	}
}

// Items turns documents into a job's items, all in one scope.
func (im *Importer) Items(docs source.Documents, scope string) iter.Seq2[job.Item, error] {
	return func(yield func(job.Item, error) bool) {
		if err := im.survey(docs); err != nil {
			yield(job.Item{}, err)
			return
		}
		for n, d := range im.docs {
			content, err := im.content(d)
			// An item with an ID could not be edited once it is done.
			if !yield(job.Item{
				Label: d.name(), Numeric: d.Form.Has("id"), Line: cmp.Or(d.Line, n+1), Scope: scope,
				Data: strconv.AppendInt(nil, int64(n), 10), Content: content, Write: true, Order: d.key,
				// The site's counter of ids ignores explicit ones for minutes, and what it
				// hands out overwrites them. The other way round, a clash is refused.
				Last: d.Form.Has("id"),
			}, err) || err != nil {
				return
			}
		}
	}
}

// content is what the ledger knows a row by.
func (im *Importer) content(d *document) ([]byte, error) {
	whole, err := im.spool.whole(d)
	if err != nil {
		return nil, err
	}
	content, err := json.Marshal(whole)
	if content = append(content, im.Site.name()...); d.ID != "" || d.revision > 0 || len(d.images) > 0 {
		content = fmt.Append(content, d.revision, d.imageDigests())
	}
	return content, err
}

// rowName differs between the items of all ledgers.
func (im *Importer) rowName(d *document) string {
	return source.Digest(fmt.Sprint(im.results, im.Site.name(), d.digest, d.revision))
}

// Prepare reads the last run's results, waits for its turn, checks the token and the categories, and
// writes nothing. An error means that the command line is wrong. If the site can't be
// asked now, or refuses the token, that becomes every document's outcome and leaves it pending.
func (im *Importer) Prepare(ctx context.Context, pending int) (err error) {
	if im.earlier, err = readEarlier(im.results); err != nil {
		return err
	}
	switch o := im.start(ctx); {
	case o.State == job.Pending:
		im.putOff = &job.Outcome{State: job.Pending, Reason: o.Reason, RetryAt: o.RetryAt, Err: o.Err}
		return nil
	case o.Status == http.StatusNotFound:
		return errors.New("there is no import API at this address (404): --url takes the site's home page")
	case o.Status == http.StatusForbidden, o.Status == http.StatusOK && o.State != job.Done:
		return fmt.Errorf("cannot list the site's categories: %w: check --url, and that the site is open and no firewall stands before it", o.Err)
	case o.State != job.Done:
		return fmt.Errorf("cannot list the site's categories: %w", o.Err)
	}
	if err := im.checkCategories(); err != nil {
		return err
	}
	im.putOffAutomatic = im.earlier.beforeAutomatic(ctx, &im.Site, pending)
	return nil
}

// start does what must come before any write, unless it has been done.
func (im *Importer) start(ctx context.Context) (o job.Outcome) {
	if im.turn != nil {
		return job.Outcome{State: job.Done}
	}
	if o = im.takeTurn(ctx); o.State == job.Done {
		im.categories, o = im.Site.categories(ctx)
	}
	return o
}

// Package anqicms imports documents into an AnQiCMS site, each exactly once. It
// turns documents into the items of a job, and the site's replies into outcomes.
package anqicms

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"sync"
	"time"

	"github.com/heed/heed/internal/anqicms/source"
	"github.com/heed/heed/job"
)

// DefaultSettle is how long a write whose reply was lost is given to finish.
const DefaultSettle = 30 * time.Second

// An Importer is one run of an import. Give a job its [Importer.Items] and
// [Importer.Handle], with CheckUncertain, and call [Importer.Prepare] from OnStart.
type Importer struct {
	Site Site
	// Overwrite replaces a document that is already on the site.
	Overwrite bool
	// CreateCategories lets the site create a category for a name that it doesn't have.
	CreateCategories bool
	// Settle is how long after a lost reply a miss first means "absent".
	Settle time.Duration
	// Zone is the server's, if known.
	Zone *time.Location
	// OnMiss, unless nil, is told of a lost write that is not on the site yet, and when it is looked for again.
	OnMiss func(item string, wait time.Duration)

	plan       Plan
	wanted     []wantedCategories
	categories categories
	earlier    earlier
	// Unless nil, these are the outcome of every document, and of each that has no id.
	putOff, putOffAutomatic *job.Outcome

	mu       sync.Mutex
	setbacks map[string]int // by item
}

// wantedCategories are those of some rows, and where the first of them is.
type wantedCategories struct {
	list  []source.Category
	where string
}

// Items turns documents into a job's items, all in one scope.
func (im *Importer) Items(docs iter.Seq2[*source.Document, error], scope string) iter.Seq2[job.Item, error] {
	return func(yield func(job.Item, error) bool) {
		position := 0
		for d, err := range im.survey(docs) {
			var item job.Item
			if position++; err == nil {
				item, err = im.item(d)
				item.Scope, item.Line = scope, cmp.Or(d.Line, position)
			}
			if !yield(item, err) || err != nil {
				return
			}
		}
	}
}

func (im *Importer) item(d document) (job.Item, error) {
	content, err := json.Marshal(d.Document)
	if err != nil {
		return job.Item{}, err
	}
	data, err := json.Marshal(d)
	return job.Item{
		ID: d.ID, Numeric: d.Form.Has("id"), Label: d.Label,
		Data: data, Content: append(content, im.Site.name()...), Write: true,
		// The site's duplicate check is a read and then a write, so two imports
		// of one title at once are both stored.
		Order: source.Digest(fold(storedTitle(d.Title()))),
		// Its counter of ids ignores explicit ones for minutes, and what it hands
		// out overwrites them. The other way round, a clash is refused.
		Last: d.Form.Has("id"),
	}, err
}

// Prepare reads the last run's results, checks the token and the categories, and
// writes nothing. An error means that the command line is wrong. If the site can't be
// asked now, or refuses the token, that becomes every document's outcome and leaves it pending.
func (im *Importer) Prepare(ctx context.Context, results string, pending int) (err error) {
	if im.earlier, err = readEarlier(results); err != nil {
		return err
	}
	var o job.Outcome
	switch im.categories, o = im.Site.categories(ctx); {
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
	for _, w := range im.wanted {
		if _, err := im.categories.form(w.list, im.CreateCategories); err != nil {
			return fmt.Errorf("%s: %w", w.where, err)
		}
	}
	im.putOffAutomatic = im.earlier.guardIDs(ctx, &im.Site, pending)
	return nil
}

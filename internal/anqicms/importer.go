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
	"maps"
	"net/http"
	"slices"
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

	plan       Plan
	wanted     []wantedCategories
	categories categories

	mu       sync.Mutex
	setbacks map[string]int // by item
}

// wantedCategories are those of some rows, and where the first of them is.
type wantedCategories struct {
	list  []source.Category
	where string
}

// A Plan is what reading the source has shown.
type Plan struct {
	Documents int      // that can be sent
	Requests  int      // that they take, if all are new
	Faulty    int      // rows that cannot be sent
	Faults    []string // the first few
	Custom    []string // the fields that are not the API's own
}

const faultsShown = 10

// Plan returns what [Importer.Items] has found.
func (im *Importer) Plan() Plan { return im.plan }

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

// survey notes what each document needs, and adds it to the plan.
func (im *Importer) survey(docs iter.Seq2[*source.Document, error]) iter.Seq2[document, error] {
	return func(yield func(document, error) bool) {
		titles, wanted, custom := map[string]bool{}, map[string]bool{}, map[string]bool{}
		for doc, err := range docs {
			if err != nil {
				yield(document{}, err)
				return
			}
			d := document{Document: doc}
			if d.Fault == "" {
				title, categories := source.Digest(fold(d.Title())), fmt.Sprint(d.Categories)
				if !wanted[categories] {
					im.wanted = append(im.wanted, wantedCategories{d.Categories, d.Where()})
				}
				d.Repeat, titles[title], wanted[categories] = titles[title], true, true
			}
			for _, name := range d.Custom {
				custom[name] = true
			}
			im.count(d)
			if !yield(d, nil) {
				return
			}
		}
		im.plan.Custom = slices.Sorted(maps.Keys(custom))
		if i := slices.IndexFunc(im.wanted, func(w wantedCategories) bool { return len(w.list) == 0 }); i >= 0 {
			yield(document{}, fmt.Errorf("%s: it has no category: add --category with an id or a name, or a category column", im.wanted[i].where))
		}
	}
}

func (im *Importer) count(d document) {
	p := &im.plan
	if d.Fault != "" {
		if p.Faulty++; p.Faulty <= faultsShown {
			p.Faults = append(p.Faults, d.Where()+": "+d.Fault)
		}
		return
	}
	p.Documents++
	for _, needed := range []bool{true, im.checksFirst(d), d.isLong()} {
		if needed {
			p.Requests++
		}
	}
}

// Prepare checks the token and the categories, and writes nothing. The import
// can go on if the outcome is Done. Failed means that the command line is wrong.
func (im *Importer) Prepare(ctx context.Context) job.Outcome {
	var o job.Outcome
	if im.categories, o = im.Site.categories(ctx); o.State != job.Done {
		if o.Status == http.StatusNotFound {
			o.Err = errors.New("there is no import API at this address (404): --url takes the site's home page")
		}
		return o
	}
	for _, w := range im.wanted {
		if _, err := im.categories.form(w.list, im.CreateCategories); err != nil {
			return job.Outcome{State: job.Failed, Err: fmt.Errorf("%s: %w", w.where, err)}
		}
	}
	return o
}

// A Preview is what would be sent for one row.
type Preview struct {
	Row        string            `json:"row"`
	Fields     map[string]any    `json:"fields"`
	Categories []source.Category `json:"categories"`
	Error      string            `json:"error,omitempty"`
}

// Previews reads the documents as [Importer.Items] does, for a dry run.
func (im *Importer) Previews(docs iter.Seq2[*source.Document, error]) iter.Seq2[Preview, error] {
	return func(yield func(Preview, error) bool) {
		for d, err := range im.survey(docs) {
			if err != nil {
				yield(Preview{}, err)
				return
			}
			p := Preview{cmp.Or(d.ID, d.Label, fmt.Sprint("line-", d.Line)), map[string]any{"origin_url": d.origin()}, d.Categories, d.Fault}
			for name, values := range d.Form {
				if p.Fields[name] = values; name != "images[]" {
					p.Fields[name] = values[0]
				}
			}
			if !yield(p, nil) {
				return
			}
		}
	}
}

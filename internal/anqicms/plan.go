package anqicms

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/anqicms/source"
)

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

// Duration estimates how long so many of the documents take within the rates.
func (p Plan) Duration(documents int, rates []heed.Rate) (longest time.Duration) {
	requests := float64(documents*p.Requests) / float64(max(p.Documents, 1))
	for _, rate := range rates {
		longest = max(longest, time.Duration(requests*float64(rate.Per)/float64(rate.Count)))
	}
	return longest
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

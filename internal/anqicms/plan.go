package anqicms

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/anqicms/source"
	"github.com/heed/heed/job"
)

// A Plan is what reading the source has shown.
type Plan struct {
	Documents int      // that can be sent
	Images    int      // that they show, and that have yet to be uploaded
	Changed   int      // documents that say something else than when they were imported
	Faults    []string // why each other row cannot be sent
	Notices   []string // what the owner should know of the documents that are not on the site as they are
	Custom    []string // the fields that are not the API's own
}

// Plan returns what [Importer.Items] has found.
func (im *Importer) Plan() Plan { return im.plan }

// Duration estimates how long so many of the documents take within the rates. Each is looked up, and then written.
func (p Plan) Duration(documents int, rates []heed.Rate) (longest time.Duration) {
	for _, rate := range rates {
		longest = max(longest, time.Duration(float64(2*documents+p.Images)*float64(rate.Per)/float64(rate.Count)))
	}
	return longest
}

// survey reads the whole source, since what a row is and where its links lead depend on the others.
func (im *Importer) survey(docs source.Documents) error {
	ids := map[string]*document{}
	err := docs(func(doc *source.Document) error {
		d := &document{Document: doc}
		if other := ids[d.ID]; other != nil && d.ID != "" {
			return fmt.Errorf("%s: its id %.60q is also that of %s: give each row its own", d.Where(), d.ID, other.Where())
		} else if d.Fault == "" && len(d.Categories) == 0 {
			return fmt.Errorf("%s: it has no category: add --category with an id or a name, or a category column", d.Where())
		}
		im.docs, ids[d.ID] = append(im.docs, d), d
		return cmp.Or(im.collect(d), d.measure(), im.spool.keep(d))
	})
	if err != nil {
		return err
	}
	if len(im.docs) > 0 && im.docs[0].Label != "" {
		// The site's previous and next links follow the order of arrival, and files have none but their dates.
		const undated = "~"
		slices.SortStableFunc(im.docs, func(a, b *document) int {
			return cmp.Compare(cmp.Or(a.Form.Get("publish_time"), undated), cmp.Or(b.Form.Get("publish_time"), undated))
		})
	}
	im.owners = assignKeys(im.docs, im.memory.records)
	connect(im.docs)

	custom, images := map[string]bool{}, map[string]bool{}
	for _, d := range im.docs {
		if r := im.memory.records[d.key]; r != nil && !d.repeat {
			if d.revision = r.Revision; im.overwrites(d) && !r.Unfinished && (r.Found || r.Digest != d.digest) {
				d.revision++
			}
		}
		for _, name := range d.Custom {
			custom[name] = true
		}
		im.count(d, images)
	}
	im.plan.Custom, im.plan.Images = slices.Sorted(maps.Keys(custom)), len(images)
	return nil
}

func (im *Importer) count(d *document, images map[string]bool) {
	p := &im.plan
	if d.Fault != "" {
		p.Faults = append(p.Faults, d.Where()+": "+d.Fault)
	} else if p.Documents++; im.hasChanged(d) {
		p.Changed++
	} else if im.memory.records[d.key] != nil {
		return
	}
	for _, notice := range d.Notices {
		p.Notices = append(p.Notices, d.Where()+": "+notice)
	}
	for _, img := range d.images {
		if d.Fault == "" && im.memory.images[img.digest] == "" {
			images[img.digest] = true
		}
	}
}

// A Preview is what would be sent for one row.
type Preview struct {
	Row        string            `json:"row"`
	Fields     map[string]any    `json:"fields"`
	Categories []source.Category `json:"categories"`
	Images     []string          `json:"images,omitempty"` // the files that are uploaded for it
	Changed    bool              `json:"changed,omitempty"`
	Error      string            `json:"error,omitempty"`
}

// Previews reads the documents as [Importer.Items] does, for a dry run.
func (im *Importer) Previews(docs source.Documents, visit func(Preview) error) error {
	if err := im.survey(docs); err != nil {
		return &job.InputError{Err: err}
	}
	for _, d := range im.docs {
		p := Preview{
			Row: cmp.Or(d.name(), fmt.Sprint("line-", d.Line)), Fields: map[string]any{"origin_url": d.key},
			Categories: d.Categories, Changed: im.hasChanged(d), Error: d.Fault,
		}
		for _, img := range d.images {
			p.Images = append(p.Images, img.name)
		}
		p.Images = slices.Compact(slices.Sorted(slices.Values(p.Images)))
		whole, err := im.spool.whole(d)
		for name, values := range whole.Form {
			if p.Fields[name] = values; name != "images[]" {
				p.Fields[name] = values[0]
			}
		}
		if err = cmp.Or(err, visit(p)); err != nil {
			return err
		}
	}
	return nil
}

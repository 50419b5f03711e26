package anqicms

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/heed/heed/internal/anqicms/source"
	"github.com/heed/heed/job"
)

// A category is one of the site's.
type category struct {
	ID     int64  `json:"id"`
	Parent int64  `json:"parent_id"`
	Title  string `json:"title"`
}

type categories []category

// categories lists the site's categories, which is also a harmless test of the token.
func (s *Site) categories(ctx context.Context) (categories, job.Outcome) {
	r, o := s.call(ctx, request{route: categoriesRoute})
	if o.State != job.Done {
		return nil, o
	}
	var list categories
	// This route alone succeeds with code 200.
	if *r.Code != 200 && *r.Code != 0 || json.Unmarshal(r.Data, &list) != nil {
		o.State, o.Err = job.Failed, r.refusal()
	}
	return list, o
}

func (cs categories) unknown(wanted source.Category) error {
	if wanted.ID != 0 {
		return fmt.Errorf("the site has no category with id %d; it has %s", wanted.ID, cs)
	}
	return fmt.Errorf("the site has no category %.60q; it has %s. Correct the name, or add --create-categories", wanted.Name, cs)
}

func (cs categories) String() string {
	const most = 20
	var shown []string
	for _, c := range cs[:min(len(cs), most)] {
		shown = append(shown, fmt.Sprintf("%q (%d)", c.Title, c.ID))
	}
	switch {
	case len(cs) == 0:
		return "none"
	case len(cs) > most:
		shown = append(shown, fmt.Sprintf("and %d more", len(cs)-most))
	}
	return strings.Join(shown, ", ")
}

// resolve returns the ids of the wanted categories, and the names of those that are to be
// created. Names are resolved here because the site would create a category for a misspelt one.
func (cs categories) resolve(wanted []source.Category, create bool) (ids, missing []string, err error) {
	for _, whole := range wanted {
		parts := []source.Category{whole}
		if len(cs.find(whole)) == 0 && nameSeparator.MatchString(whole.Name) {
			parts = splitNames(whole.Name)
		}
		for _, w := range parts {
			switch found := cs.find(w); {
			case len(found) > 1:
				return nil, nil, fmt.Errorf("the category %.60q could be any of %s: give its id, or write PARENT/NAME", w.Name, found)
			case len(found) == 1:
				if id := strconv.FormatInt(found[0].ID, 10); !slices.Contains(ids, id) {
					ids = append(ids, id)
				}
			case !create || w.ID != 0:
				return nil, nil, cs.unknown(w)
			default:
				missing = append(missing, w.Name)
			}
		}
	}
	if len(ids)+len(missing) == 0 {
		return nil, nil, cs.unknown(wanted[0])
	}
	return ids, missing, nil
}

// checkCategories finds a row whose categories the site neither has nor can be given.
func (im *Importer) checkCategories() error {
	checked := map[string]bool{}
	var nested []string
	for _, d := range im.docs {
		r, list := im.memory.records[d.key], fmt.Sprint(d.Categories)
		if d.Fault != "" || checked[list] || r != nil && !r.Unfinished && d.revision == r.Revision {
			continue
		}
		checked[list] = true
		_, missing, err := im.categories.resolve(d.Categories, im.CreateCategories)
		if err != nil {
			return fmt.Errorf("%s: %w", d.Where(), err)
		}
		nested = append(nested, slices.DeleteFunc(missing, func(name string) bool { return !slashes.MatchString(name) })...)
	}
	if slices.Sort(nested); len(nested) > 0 {
		return fmt.Errorf("the site's API cannot create a category inside another: create %.2000q in the admin panel, and run this again", strings.Join(slices.Compact(nested), ", "))
	}
	return nil
}

// categoryIDs returns those of a row's categories, and creates the missing ones.
func (im *Importer) categoryIDs(ctx context.Context, d *document) ([]string, job.Outcome) {
	ids, missing, err := im.categories.resolve(d.Categories, im.CreateCategories)
	for _, name := range missing {
		if err := im.memory.oweSitemap(true); err != nil {
			return nil, stores(job.Outcome{}, err)
		}
		// The site creates the category, unless it has it, before it finds that there is no document.
		form := url.Values{"category_title": {name}, "module_id": d.Form["module_id"]}
		if _, o := im.Site.call(ctx, request{route: archiveRoute, form: form, repeatable: true}); o.State == job.Pending {
			return nil, o
		}
	}
	if len(missing) > 0 {
		list, o := im.Site.categories(ctx)
		if o.State != job.Done {
			return nil, o
		}
		im.categories = list
		if ids, missing, err = list.resolve(d.Categories, true); len(missing) > 0 {
			err = fmt.Errorf("the site did not create the category %.60q: see in the admin panel whether a hidden category or a page has that name", missing[0])
		}
	}
	if err != nil {
		return nil, job.Outcome{State: job.Failed, Err: err}
	}
	return ids, job.Outcome{State: job.Done}
}

var nameSeparator = regexp.MustCompile(`\s*[,，;；、|]\s*`)

// splitNames reads a name that the site doesn't have as a list of several.
func splitNames(name string) (parts []source.Category) {
	for _, part := range nameSeparator.Split(name, -1) {
		if part != "" {
			id, _ := strconv.ParseInt(part, 10, 64)
			parts = append(parts, source.Category{ID: id, Name: part})
		}
	}
	return parts
}

// find goes by id first, and then by name, or by the names of any number of parents and its own.
func (cs categories) find(w source.Category) (found categories) {
	byID := map[int64]category{}
	for _, c := range cs {
		if byID[c.ID] = c; c.ID == w.ID {
			return categories{c}
		}
	}
	wanted := slashes.ReplaceAllString(w.Name, "/")
	for _, c := range cs {
		name := c.Title
		for at := c; at.Parent != 0 && len(name) < len(wanted); name = at.Title + "/" + name {
			at = byID[at.Parent]
		}
		if w.Name != "" && (strings.EqualFold(wanted, name) || strings.EqualFold(w.Name, c.Title)) {
			found = append(found, c)
		}
	}
	return found
}

var slashes = regexp.MustCompile(`\s*[/／]\s*`)

package anqicms

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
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
	r, o := s.call(ctx, "categories", nil, nil)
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

// form returns the fields that put a document in the wanted categories. Names
// are resolved here because the site would create a category for a misspelt one.
func (cs categories) form(wanted []source.Category, create bool) (url.Values, error) {
	var ids []string
	for _, w := range wanted {
		found := cs.find(w)
		if len(found) == 0 && len(wanted) == 1 {
			if parts := splitNames(w.Name); len(parts) > 1 && !create {
				return cs.form(parts, false)
			}
			if create && w.ID == 0 {
				return url.Values{"category_title": {w.Name}}, nil
			}
		}
		switch {
		case len(found) == 0 && create && w.ID == 0:
			return nil, fmt.Errorf("the site has no category %.60q, and creates one only for a document that has no other: create it in the admin panel", w.Name)
		case len(found) == 0:
			return nil, cs.unknown(w)
		case len(found) > 1:
			return nil, fmt.Errorf("the category %.60q could be any of %s: give its id, or write PARENT/NAME", w.Name, found)
		}
		ids = append(ids, strconv.FormatInt(found[0].ID, 10))
	}
	if len(ids) == 1 {
		return url.Values{"category_id": ids}, nil
	}
	return url.Values{"category_ids[]": ids}, nil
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

// find goes by id first, and then by name or PARENT/NAME.
func (cs categories) find(w source.Category) (found categories) {
	titles := map[int64]string{}
	for _, c := range cs {
		if titles[c.ID] = c.Title; c.ID == w.ID {
			return categories{c}
		}
	}
	for _, c := range cs {
		if w.Name != "" && (strings.EqualFold(w.Name, c.Title) || strings.EqualFold(w.Name, titles[c.Parent]+"/"+c.Title)) {
			found = append(found, c)
		}
	}
	return found
}

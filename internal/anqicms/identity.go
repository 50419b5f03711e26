package anqicms

import (
	"context"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/heed/heed/internal/anqicms/source"
	"github.com/heed/heed/job"
)

// storedTitle cuts a title as the site does. It is sent so, since the site cannot find one that it had to cut.
func storedTitle(title string) string {
	cut := source.Cut(title, source.MaxTitle)
	if cut != title && strings.Count(cut, " ") > 1 {
		cut = cut[:strings.LastIndex(cut, " ")]
	}
	return strings.TrimSpace(cut)
}

// The values of a stored document's status. A draft's is 0, and a published one has none.
const (
	statusHalfway = 1 // among the drafts, on its way to being published
	statusPlanned = 2
	statusBinned  = 99
)

// A stored document is one that the existence check found. That shows neither
// its text, nor its tags, flags, further categories or custom fields.
type stored struct {
	ID          int64    `json:"id"`
	Title       string   `json:"title"`
	Origin      string   `json:"origin_url"`
	Description *string  `json:"description"`
	Link        string   `json:"link"`
	Slug        string   `json:"url_token"`
	Category    int64    `json:"category_id"`
	Images      []string `json:"images"`
	Password    string   `json:"password"`
	Created     int64    `json:"created_time"`
	Updated     int64    `json:"updated_time"`
	Status      *int     `json:"status"`

	plain url.Values // its [plainFields]
}

func (s *stored) hasTitleOf(d *document) bool {
	return strings.EqualFold(plainTitle(strings.TrimSpace(s.Title)), plainTitle(storedTitle(d.Title())))
}

func (s *stored) hasIDOf(d *document) bool { return strconv.FormatInt(s.ID, 10) == d.Form.Get("id") }

func (s *stored) hasKeyOf(d *document) bool { return strings.EqualFold(s.Origin, d.key) }

// isRecordedBy goes by more than the id, which the site gives out again after a deletion.
func (s *stored) isRecordedBy(r *record) bool {
	return r != nil && s.ID == r.ID && s.Origin == r.Origin && (r.Origin != "" || s.Created == r.Created || s.Title == r.Title)
}

// isHuskOf reports the empty draft with which the site reserves a row's id, and which it leaves
// if the import then fails. A finished document has a description, made from its text if need be.
func (s *stored) isHuskOf(d *document) bool {
	return s.hasIDOf(d) && s.hasKeyOf(d) && s.state() == draft &&
		s.Description != nil && *s.Description == "" && (d.Form.Has("description") || d.hasText)
}

// A place is what the site has where a row would go.
type place struct {
	own *stored // the row's document, whoever put it there
	// If it has none, other is another document that has its id, or a title that the site takes for the same.
	other *stored
}

// find looks a row up. Unless the outcome is Done, nothing is known.
func (im *Importer) find(ctx context.Context, d *document) (place, job.Outcome) {
	// The site tries id, title and origin_url in turn, and answers with the first that it finds.
	query := url.Values{"title": {storedTitle(d.Title())}, "origin_url": {d.key}}
	r := im.memory.records[d.key]
	if r != nil && r.ID != 0 {
		found, o := im.Site.check(ctx, url.Values{"id": {strconv.FormatInt(r.ID, 10)}})
		if o.State != job.Done || found != nil && found.isRecordedBy(r) {
			return place{own: found}, o
		}
	}
	if d.Form.Has("id") {
		query.Set("id", d.Form.Get("id"))
	}
	found, o := im.Site.check(ctx, query)
	if found == nil || found.hasKeyOf(d) {
		return place{own: found}, o
	}
	if own, o := im.Site.check(ctx, url.Values{"origin_url": {d.key}}); own != nil || o.State != job.Done {
		return place{own: own}, o
	}
	if found.hasIDOf(d) && im.overwrites(d) && im.owners[found.Origin] == nil {
		return place{own: found}, o
	}
	if !found.hasTitleOf(d) || im.isAnothers(found, d) {
		return place{other: found}, o
	}
	return place{own: found}, o
}

// isAnothers reports whether a document with the row's title is known not to be the row's.
func (im *Importer) isAnothers(found *stored, d *document) bool {
	if im.owners[found.Origin] != nil || d.key != titleKey(d.Title(), 0) && !d.Form.Has("origin_url") {
		return true
	}
	for _, r := range im.memory.records {
		if found.isRecordedBy(r) {
			return true
		}
	}
	// Long titles can differ beyond the cut.
	return storedTitle(d.Title()) != d.Title() && found.Origin != "" && found.Origin != titleKey(d.Title(), 0) &&
		(strings.HasPrefix(found.Origin, keyPrefix) || d.Form.Has("origin_url"))
}

// check is the existence check. Only the exact message of a miss means "absent".
func (s *Site) check(ctx context.Context, query url.Values) (*stored, job.Outcome) {
	r, o := s.call(ctx, request{route: archiveRoute, query: query})
	if o.State != job.Done || slices.Contains(missMessages, r.Msg) {
		return nil, o
	}
	var found stored
	if *r.Code != 0 || json.Unmarshal(r.Data, &found) != nil || found.ID == 0 {
		o.State, o.Err = job.Failed, r.refusal()
		return nil, o
	}
	found.plain = readPlain(r.Data)
	return &found, o
}

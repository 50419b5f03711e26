package anqicms

import (
	"cmp"
	"context"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/heed/heed/internal/anqicms/source"
	"github.com/heed/heed/job"
)

// keyPrefix begins the origin_url that heed gives a document that has none.
// A title is a weak identity: the site cuts a long one and then cannot find it,
// and an editor may change it. The key is a digest of the whole title, so any
// run works out the same one with no ledger.
const keyPrefix = "heed:"

// A document is a row and what the rest of its source says about it.
type document struct {
	*source.Document
	// Repeat says that an earlier row has the same title.
	Repeat bool `json:"repeat,omitempty"`
}

// key stays the same when an editor saves the title with other bytes for its accents or spaces.
func (d document) key() string {
	return keyPrefix + source.Digest(norm.NFC.String(strings.ReplaceAll(d.Title(), "\u00a0", " ")))
}

// origin returns the origin_url that the document is sent with.
func (d document) origin() string { return cmp.Or(d.Form.Get("origin_url"), d.key()) }

func (d document) isLong() bool { return storedTitle(d.Title()) != d.Title() }

// storedTitle cuts a title as the site does.
func storedTitle(title string) string {
	cut := source.Cut(title, source.MaxTitle)
	if cut != title && strings.Count(cut, " ") > 1 {
		cut = cut[:strings.LastIndex(cut, " ")]
	}
	return cut
}

// fold returns the same text for titles that MySQL's usual collation takes for
// one: it ignores case and accents, and to it all emoji are alike.
func fold(title string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.Is(unicode.Mn, r):
			return -1
		case r == '\u00a0':
			return ' '
		case r > 0xFFFF:
			return unicode.ReplacementChar
		}
		return unicode.ToUpper(r)
	}, norm.NFD.String(title))
}

// The values of a stored document's status. A published one has none.
const (
	statusDraft   = 0
	statusPlanned = 2
	statusBinned  = 99
)

// A stored document is one that the existence check found.
type stored struct {
	ID          int64   `json:"id"`
	Title       string  `json:"title"`
	Origin      string  `json:"origin_url"`
	Description *string `json:"description"`
	Link        string  `json:"link"`
	Updated     int64   `json:"updated_time"`
	Status      *int    `json:"status"`
}

// sentBy reports whether this row, or one with its very title, put the document there.
func (s *stored) sentBy(d document) bool { return s.Origin == d.origin() && s.hasTitleOf(d) }

func (s *stored) hasTitleOf(d document) bool {
	return strings.EqualFold(strings.TrimSpace(s.Title), strings.TrimSpace(storedTitle(d.Title())))
}

func (s *stored) hasIDOf(d document) bool { return strconv.FormatInt(s.ID, 10) == d.Form.Get("id") }

// is reports whether the document is the row's own, and not merely in its way.
func (s *stored) is(d document) bool { return s.hasTitleOf(d) || s.Origin == d.origin() }

// mayBeHuskOf reports what looks like the empty draft with which the site
// reserves a row's id, and which it leaves if the import then fails.
func (s *stored) mayBeHuskOf(d document) bool {
	return s.hasIDOf(d) && s.sentBy(d) && s.Status != nil && *s.Status == statusDraft
}

// isHuskOf is sure of it: a finished document has a description, made from its text if need be.
func (s *stored) isHuskOf(d document) bool {
	return s.mayBeHuskOf(d) && s.Description != nil && *s.Description == "" && (d.Form.Has("description") || d.HasText())
}

// find returns the document that a row already is on the site, or that stands
// in its way, or nil. Unless the outcome is Done, nothing is known.
func (s *Site) find(ctx context.Context, d document) (*stored, job.Outcome) {
	// The site tries these in turn, and answers with the first that it finds.
	query := url.Values{"origin_url": {d.origin()}}
	if id := d.Form.Get("id"); id != "" {
		query.Set("id", id)
	}
	if !d.isLong() {
		query.Set("title", d.Title())
	}
	found, o := s.check(ctx, query)
	if found != nil || o.State != job.Done || !d.isLong() {
		return found, o
	}
	// Something else may have imported the long title. But titles can differ beyond the cut.
	found, o = s.check(ctx, url.Values{"title": {storedTitle(d.Title())}})
	if found != nil && cameFromElsewhere(found, d) {
		found = nil
	}
	return found, o
}

// cameFromElsewhere reports whether a document's origin_url shows that it is not the row's.
func cameFromElsewhere(found *stored, d document) bool {
	if strings.HasPrefix(found.Origin, keyPrefix) {
		return found.Origin != d.key()
	}
	return found.Origin != "" && d.Form.Has("origin_url") && found.Origin != d.origin()
}

// check is the existence check. Only the exact message of a miss means "absent".
func (s *Site) check(ctx context.Context, query url.Values) (*stored, job.Outcome) {
	r, o := s.call(ctx, "archive", query, nil)
	o.Attempts = 0 // an item's attempts are its writes
	if o.State != job.Done || slices.Contains(missMessages, r.Msg) {
		return nil, o
	}
	var found stored
	if *r.Code != 0 || json.Unmarshal(r.Data, &found) != nil || found.ID == 0 {
		o.State, o.Err = job.Failed, r.refusal()
		return nil, o
	}
	return &found, o
}

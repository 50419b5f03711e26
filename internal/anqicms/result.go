package anqicms

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/url"
	"time"
)

// A result is what an import adds to a line of the results.
type result struct {
	Title    string   `json:"title"` // the row's
	Document *summary `json:"document,omitempty"`
	Note     string   `json:"note,omitempty"`
	// Incomplete, unless nil, is the updated_time of a document that a refused write left.
	Incomplete *int64 `json:"incomplete_since,omitempty"`
}

// A summary is a document on the site.
type summary struct {
	ID    int64  `json:"id"`
	Title string `json:"title"`
	State string `json:"state"`
	URL   string `json:"url,omitempty"`
}

// The states of a document on the site.
const (
	published = "published"
	draft     = "draft"
	planned   = "planned"
	binned    = "recycle bin"
	halfway   = "half written"
)

// newSummary leaves out the address that the site gives for a page that is not live.
func newSummary(id int64, title, state, url string) *summary {
	if state != published {
		url = ""
	}
	return &summary{id, title, state, url}
}

func (s *stored) summary() *summary { return newSummary(s.ID, s.Title, s.state(), s.Link) }

// state takes any status for a page that is not live, since only the table of drafts has one.
func (s *stored) state() string {
	if s.Status == nil {
		return published
	}
	return cmp.Or(map[int]string{statusHalfway: halfway, statusPlanned: planned, statusBinned: binned}[*s.Status], draft)
}

// state returns the one that the site will give a document, which its reply does not say.
func (im *Importer) state(form url.Values) string {
	switch {
	case form.Has("draft"):
		return draft
	case form.Get("publish_time") > time.Now().In(cmp.Or(im.Zone, time.Local)).Format(time.DateTime):
		return planned
	}
	return published
}

func (r result) fields() []byte {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(r) // strings and numbers, to memory
	return bytes.TrimSpace(line.Bytes())
}

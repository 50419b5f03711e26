package anqicms

import (
	"encoding/json"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"time"

	"github.com/heed/heed/internal/sqlitedb"
	"github.com/heed/heed/job"
)

var memoryFormat = sqlitedb.Format{
	ID:      0x68656469, // "hedi"
	Version: 1,
	Schema:  `CREATE TABLE facts (site TEXT, kind TEXT, key TEXT, value TEXT NOT NULL, PRIMARY KEY (site, kind, key))`,
}

// The kinds of fact.
const (
	documentFact = "document" // a [record], by its key
	imageFact    = "image"    // its address on the site, by the digest of its bytes
	sitemapFact  = "sitemap"  // there from a run's first write until the sitemap has been rebuilt
)

// A record is what an import knows of one of its documents on the site.
type record struct {
	// These find the row again after an edit.
	Key   string `json:"-"`
	Name  string `json:"name,omitempty"`
	Title string `json:"title"`
	Rest  string `json:"rest"`
	// Digest is that of the row as the site has it. It is empty while an update is under way.
	Digest   string `json:"digest"`
	Revision int    `json:"revision,omitempty"`

	ID      int64  `json:"id,omitempty"`
	Origin  string `json:"origin_url,omitempty"`
	Link    string `json:"link,omitempty"`
	State   string `json:"state,omitempty"`
	Created int64  `json:"created_time,omitempty"`

	// Found says that the document was there already, so what it holds is unknown.
	Found bool `json:"found,omitempty"`
	// Unfinished says that its first write has left, and is not known to have ended well.
	Unfinished bool `json:"unfinished,omitempty"`
	// Until is the latest updated_time that heed's own writes can have given it.
	Until int64 `json:"until,omitempty"`
	// Began and Ended enclose its first write, on this machine's clock.
	Began time.Time `json:"began,omitzero"`
	Ended time.Time `json:"ended,omitzero"`

	// Given is what the row gave for the fields that an update can keep, and Sent what the site was told.
	Given url.Values `json:"given,omitempty"`
	Sent  url.Values `json:"sent,omitempty"`
	// Lead and Picture are what the site takes from the text for want of a description and of images.
	Lead    string `json:"lead,omitempty"`
	Picture string `json:"picture,omitempty"`
	// Links gives the address that each link to another row was sent with.
	Links map[string]string `json:"links,omitempty"`
}

// A memory is what an import has done to a site, which the site's API cannot tell.
type memory struct {
	path, site string
	lock       *job.Lock
	db         *sqlitedb.DB // nil until there is a file

	records     map[string]*record
	images      map[string]string
	sitemapOwed bool
}

const memorySuffix = ".site"

// HasMemory reports whether an import with these results has reached the site.
func HasMemory(results string) bool { return exists(results + memorySuffix) }

// open reads the memory of the job with these results, and keeps other runs from it.
func (m *memory) open(results, site string) (err error) {
	m.path, m.site, m.records, m.images = results+memorySuffix, site, map[string]*record{}, map[string]string{}
	if m.lock, err = job.Acquire(m.path+".lock", results); err != nil || !exists(m.path) {
		return err
	}
	if m.db, err = sqlitedb.Open(m.path, memoryFormat); err != nil {
		return m.failure(err)
	}
	var damage error
	err = m.db.Query("SELECT site, kind, key, value FROM facts", func(row sqlitedb.Row) {
		switch kind, key, value := row.ColumnText(1), row.ColumnText(2), row.ColumnText(3); {
		case row.ColumnText(0) != site:
		case kind == documentFact:
			m.records[key] = &record{Key: key}
			if json.Unmarshal([]byte(value), m.records[key]) != nil {
				damage = sqlitedb.ErrForeign
			}
		case kind == imageFact:
			m.images[key] = value
		case kind == sitemapFact:
			m.sitemapOwed = true
		}
	})
	return m.failure(errors.Join(err, damage))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func (m *memory) close() {
	if m.db != nil {
		_ = m.db.Close() // every change was committed
	}
	if m.lock != nil {
		m.lock.Release()
	}
}

func (m *memory) failure(err error) error {
	if err == nil {
		return nil
	}
	return &job.StorageError{Path: m.path, Err: err}
}

// put stores a fact, or removes it if the value is empty.
func (m *memory) put(kind, key, value string) (err error) {
	if m.db == nil {
		if m.db, err = sqlitedb.Open(m.path, memoryFormat); err != nil {
			return m.failure(err)
		}
	}
	if value == "" {
		return m.failure(m.db.Do("DELETE FROM facts WHERE site = ? AND kind = ? AND key = ?", m.site, kind, key))
	}
	return m.failure(m.db.Do("REPLACE INTO facts VALUES (?, ?, ?, ?)", m.site, kind, key, value))
}

func (m *memory) save(r record) error {
	value, err := json.Marshal(r)
	if err != nil {
		return err
	}
	m.records[r.Key] = &r
	return m.put(documentFact, r.Key, string(value))
}

// restore goes back to a key's earlier record, which may be nil.
func (m *memory) restore(key string, earlier *record) error {
	if earlier != nil {
		return m.save(*earlier)
	}
	delete(m.records, key)
	return m.put(documentFact, key, "")
}

func (m *memory) saveImage(digest, address string) error {
	m.images[digest] = address
	return m.put(imageFact, digest, address)
}

func (m *memory) oweSitemap(owed bool) error {
	if m.sitemapOwed == owed {
		return nil
	}
	err := m.put(sitemapFact, "", map[bool]string{true: "owed"}[owed])
	if err == nil {
		m.sitemapOwed = owed
	}
	return err
}

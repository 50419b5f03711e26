package anqicms

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/heed/heed/internal/anqicms/source"
)

// keyPrefix begins the origin_url that heed gives a document that has none.
// A title is a weak identity: the site cuts a long one, an editor may change it,
// and two documents may share it. The key is a digest of the whole title and of
// how many came before with that title, so any run works out the same one with no ledger.
const keyPrefix = "heed:"

// ownText is the size from which a text is taken for one document's own, and not for a stock phrase.
const ownText = 200

// plainTitle stays the same when an editor saves the title with other bytes for its accents or spaces.
func plainTitle(title string) string {
	return norm.NFC.String(strings.ReplaceAll(title, "\u00a0", " "))
}

func titleKey(title string, before int) string {
	if before > 0 {
		title += fmt.Sprint("\x00", before)
	}
	return keyPrefix + source.Digest(plainTitle(title))
}

// A likeness says that a row is a recorded document, if it gives both the same text that is not empty.
type likeness func(name, title, rest string) string

// assignKeys says which document on the site each row is.
func assignKeys(docs []*document, records map[string]*record) (owners map[string]*document) {
	owners = map[string]*document{}
	firsts, twins := map[string]*document{}, map[*document]*document{}
	for _, d := range docs {
		same := d.Form.Get("origin_url")
		if d.key = same; same == "" {
			same = d.rest + strings.ToLower(plainTitle(d.Title()))
		}
		if first := firsts[same]; first != nil && d.Fault == "" {
			d.repeat, twins[d] = true, first
		} else if firsts[same] = d; d.key != "" {
			owners[d.key] = d
		}
	}
	matchRecords(docs, records, owners)
	counts := map[string]int{}
	for _, d := range docs {
		for title := plainTitle(d.Title()); d.key == "" && !d.repeat; counts[title]++ {
			if key := titleKey(title, counts[title]); owners[key] == nil && records[key] == nil {
				d.key, owners[key] = key, d
			}
		}
	}
	for d, first := range twins {
		d.key = first.key
	}
	return owners
}

// matchRecords follows documents through edits, by the surest sign first.
func matchRecords(docs []*document, records map[string]*record, owners map[string]*document) {
	byName := func(name, _, _ string) string { return name }
	keys := slices.Sorted(maps.Keys(records))
	for _, sign := range []struct {
		of    likeness
		holds func(*document, *record) bool
	}{
		{byName, func(d *document, _ *record) bool { return d.ID != "" }},
		{of: func(name, title, rest string) string { return name + "\x00" + title + rest }},
		{of: func(_, title, rest string) string { return title + rest }},
		{of: func(name, title, _ string) string { return name + "\x00" + title }},
		{of: func(_, title, _ string) string { return title }},
		{func(_, _, rest string) string { return rest }, func(d *document, _ *record) bool { return d.size >= ownText }},
		{byName, func(d *document, r *record) bool { return !isReused(d, r) }},
	} {
		free := map[string][]*record{}
		for _, key := range keys {
			if r := records[key]; owners[key] == nil && strings.HasPrefix(key, keyPrefix) {
				text := sign.of(r.Name, r.Title, r.Rest)
				free[text] = append(free[text], r)
			}
		}
		for _, d := range docs {
			text := sign.of(d.name(), plainTitle(d.Title()), d.rest)
			like := free[text]
			if d.key != "" || d.repeat || text == "" || len(like) == 0 || sign.holds != nil && (len(like) > 1 || !sign.holds(d, like[0])) {
				continue
			}
			d.key, owners[like[0].Key], free[text] = like[0].Key, d, like[1:]
		}
	}
}

// isReused reports a file that now holds another post: with its title and text, its date has changed.
func isReused(d *document, r *record) bool {
	now, then := d.Form.Get("publish_time"), r.Given.Get("publish_time")
	return now != "" && then != "" && now != then
}

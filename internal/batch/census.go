package batch

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/heed/heed/internal/aswritten"
	"github.com/heed/heed/internal/paging"
	"github.com/heed/heed/internal/secret"
)

// A census tells which values in doubt act as the credential of a host's rows:
// those that they send unchanged, with no other credential. It is complete
// before any handler runs.
type census struct {
	rows  int
	hosts map[string]int // rows for each
	slots map[slot]*use
}

// A slot is where a host's rows have a value.
type slot struct {
	host  string
	place secret.Place
	name  string
}

type use struct {
	text string
	rows int  // that have it there
	data bool // other rows have another, or one had another credential
	last bool // it ends the path
}

// maxSlots bounds a census's memory. Rows for so many hosts have no credential in common.
const maxSlots = 10_000

// A sighting is what a census takes from one row.
type sighting struct {
	host     string
	values   []secret.Value
	segments int
}

func sightingOf(r *row, req *http.Request, inDoubt bool) sighting {
	if !inDoubt {
		return sighting{host: r.url.Host}
	}
	return sighting{r.url.Host, append(secret.Values(req), secret.BodyValues(r.fields())...), strings.Count(r.url.Path, "/")}
}

func (c *census) add(s sighting) {
	if c.rows++; c.hosts == nil {
		c.hosts, c.slots = map[string]int{}, map[slot]*use{}
	}
	if n, known := c.hosts[s.host]; known {
		c.hosts[s.host] = n + 1
	} else if len(c.hosts) < maxSlots {
		c.hosts[strings.Clone(s.host)] = 1
	}
	hasOther := slices.ContainsFunc(s.values, isCredential)
	for _, v := range s.values {
		at := slot{s.host, v.Place, v.Name}
		if v.Kind == secret.Doubtful && c.slots[at] == nil && len(c.slots) < maxSlots {
			c.slots[at] = &use{text: v.Text, last: v.Place == secret.Segment && v.Name == strconv.Itoa(s.segments)}
		}
		if u := c.slots[at]; u != nil {
			u.rows, u.data = u.rows+1, u.data || hasOther || v.Text != u.text
		}
	}
}

// isCredential reports whether v would get a request in by itself, unlike a signature or a proxy's password.
func isCredential(v secret.Value) bool {
	if v.Place == secret.Header {
		return v.Kind >= secret.Token && !strings.HasPrefix(v.Name, "Proxy-") && !strings.HasPrefix(v.Name, "Cookie")
	}
	return v.Kind == secret.Certain || v.Kind == secret.Token && (v.Place == secret.Segment || secret.FindToken(v.Text) != "")
}

// hides reports whether a value that was sent to host stays out of the results and the ledger.
func (c *census) hides(host string, v secret.Value) bool {
	if v.Kind != secret.Doubtful {
		return v.Kind != secret.Data
	}
	u := c.slots[slot{host, v.Place, v.Name}]
	if u == nil || u.data || u.text != v.Text || 2*u.rows <= c.hosts[host] {
		return false
	}
	// Paths are full of ids, and one row alone shows nothing about them.
	return v.Place != secret.Segment || len(v.Text) >= 2*secret.MinLength && (u.rows > 1 || c.rows == 1 && !u.last)
}

// plainWord matches a value such as ethereum or 12345678, which a reply may have by chance.
var plainWord = regexp.MustCompile(`^([a-z]{1,10}|\d{1,10})$`)

// hide keeps those of the values that are to be hidden out of the exchange's result.
func (x *exchange) hide(values []secret.Value) {
	for _, v := range values {
		if !x.census.hides(x.row.url.Host, v) {
			continue
		}
		if x.hidden = append(x.hidden, v); v.Kind != secret.Doubtful || !plainWord.MatchString(v.Text) {
			x.scrubber.Add(v.Text)
		}
	}
}

// hideToken hides a token that the transport put in, on a copy of the request.
func (x *exchange) hideToken(resp *http.Response) {
	if resp.Request != nil && resp.Request.URL != x.url {
		x.hide(secret.Values(resp.Request))
	}
}

// hideInLink hides a credential that the server hands out in its link to the next page.
func (x *exchange) hideInLink(header http.Header) {
	if link, exists := paging.NextLink(header); exists {
		if u, err := aswritten.Resolve(x.url, link); err == nil {
			x.hide(slices.DeleteFunc(secret.Values(&http.Request{URL: u}), func(v secret.Value) bool { return v.Kind != secret.Certain }))
		}
	}
}

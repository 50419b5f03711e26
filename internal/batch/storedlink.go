package batch

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/heed/heed/internal/secret"
)

// A next link is kept in the ledger as the server wrote it, but with a gap for
// each of the row's credentials. A gap says where the row has that credential
// and how it is spelt, so it is filled with whatever the row has there by then.
// No URL has these bytes in it.
const (
	gap      = "\x00" // stands on both sides of a gap's name, and at the end of a link
	unfilled = "\x01"
)

var spellings = map[string]func(string) string{"q": url.QueryEscape, "p": url.PathEscape, "-": func(text string) string { return text }}

func gapFor(v secret.Value, spelling string) string {
	return fmt.Sprintf("%s%s %s %s%[1]s", gap, spelling, v.Place, v.Name)
}

// cutter returns what puts gaps in place of the values. If spellings coincide, the first one counts.
func cutter(values []secret.Value, inOrder ...string) *strings.Replacer {
	var pairs []string
	for _, v := range values {
		for _, spelling := range inOrder {
			if len(v.Text) >= secret.MinLength {
				pairs = append(pairs, spellings[spelling](v.Text), gapFor(v, spelling))
			}
		}
	}
	return strings.NewReplacer(pairs...)
}

// writeLink returns the stored form of a link that may have these credentials in it.
func writeLink(link string, values []secret.Value) string {
	slices.SortFunc(values, func(a, b secret.Value) int {
		return cmp.Or(len(b.Text)-len(a.Text), cmp.Compare(b.Place, a.Place), cmp.Compare(a.Name, b.Name))
	})
	path, query, hasQuery := strings.Cut(link, "?")
	if path = cutter(values, "p", "q", "-").Replace(path); !hasQuery {
		return path + gap
	}
	inQuery, fields := cutter(values, "q", "p", "-"), strings.Split(query, "&")
	for i, field := range fields {
		name, value, _ := strings.Cut(field, "=")
		fields[i] = inQuery.Replace(field)
		// The value may be short, or spelt in some other way.
		whole := slices.IndexFunc(values, func(v secret.Value) bool {
			return isField(v, name, value) || len(v.Text) >= secret.MinLength && v.Text == secret.Unescape(value)
		})
		if whole >= 0 && fields[i] == field {
			fields[i] = name + "=" + gapFor(values[whole], "q")
		}
	}
	return path + "?" + strings.Join(fields, "&") + gap
}

// readLink fills in a stored link's gaps. A parameter whose credential the row no longer has is left out.
func readLink(stored string, values []secret.Value) (string, error) {
	parts := strings.Split(strings.TrimSuffix(stored, gap), gap)
	for i := 1; i < len(parts); i += 2 {
		spelling, _, _ := strings.Cut(parts[i], " ")
		found := slices.IndexFunc(values, func(v secret.Value) bool { return gapFor(v, spelling) == gap+parts[i]+gap })
		if parts[i] = unfilled; found >= 0 && spellings[spelling] != nil {
			parts[i] = spellings[spelling](values[found].Text)
		}
	}
	path, query, hasQuery := strings.Cut(strings.Join(parts, ""), "?")
	if strings.Contains(path, unfilled) {
		return "", errors.New("the link to this page had a credential in its path that the row no longer has: put it back, and add --retry-failed")
	}
	if hasQuery {
		path += "?" + without(query, func(field string) bool { return strings.Contains(field, unfilled) })
	}
	return path, nil
}

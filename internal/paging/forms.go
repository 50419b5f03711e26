package paging

import (
	_ "embed"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/BurntSushi/toml"
	"github.com/tidwall/gjson"

	"github.com/heed/heed/internal/jsonpath"
)

// A form is one way of paging: see forms.toml.
type form struct {
	Name, Sent, Total string
	Next              Rule
	Has               []string
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (r *Rule) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRule(string(text))
	return err
}

//go:embed forms.toml
var formsText string

var forms = sync.OnceValue(func() []form {
	var table struct{ Form []form }
	if _, err := toml.Decode(formsText, &table); err != nil {
		panic(err)
	}
	return table.Form
})

// linkForm reads what [Reply] makes of the Link header.
var linkForm = form{Name: "the Link header", Next: Rule{place: "url", value: "{link}"}}

var looksLikeURL = regexp.MustCompile(`^(?i:https?://|[/?])`)

// findForm returns the known form that leads on from p, or nil.
func (p *Page) findForm() *form {
	if p.reply.Get("link").Str != "" {
		return &linkForm
	}
	if len(p.records.Raw) == 0 && !p.reply.Get("body").IsObject() {
		return nil
	}
	if f := p.graphQLForm(); f != nil {
		return f
	}
	if i := slices.IndexFunc(forms(), p.fits); i >= 0 {
		return &forms()[i]
	}
	return nil
}

func (p *Page) fits(f form) bool {
	for _, path := range f.Next.Paths() {
		value := jsonpath.Get(p.reply, path)
		if jsonpath.IsZero(value) || f.Next.place == "url" && !looksLikeURL.MatchString(value.Str) {
			return false
		}
	}
	if f.Total != "" && p.reply.Get(f.Total).Type != gjson.Number {
		return false
	}
	return (f.Sent == "" || p.URL.Query().Has(f.Sent)) && !slices.ContainsFunc(f.Has, func(condition string) bool {
		path, want, hasValue := strings.Cut(condition, "=")
		value := p.reply.Get(path)
		return !value.Exists() || hasValue && value.String() != want
	})
}

// A direction is a way through a GraphQL connection.
type direction struct {
	more, cursor string
	variable     *regexp.Regexp
}

var (
	forwards  = direction{"hasNextPage", "endCursor", regexp.MustCompile(`\$(endCursor)\b|\bafter\s*:\s*\$(\w+)`)}
	backwards = direction{"hasPreviousPage", "startCursor", regexp.MustCompile(`\$(startCursor)\b|\bbefore\s*:\s*\$(\w+)`)}
)

// graphQLForm follows the one connection that has a next page and is in no list, through the query's variable for that.
func (p *Page) graphQLForm() *form {
	query, way := gjson.Get(p.Body, "query").Str, forwards
	if !strings.Contains(query, forwards.more) && backwards.variable.MatchString(query) {
		way = backwards
	}
	var cursors []string
	for path, value := range members(p.reply.Get("body.data"), "body.data") {
		if strings.HasSuffix(path, ".pageInfo") && value.Get(way.more).Bool() {
			cursors = append(cursors, path+"."+way.cursor)
		}
	}
	if len(cursors) != 1 || jsonpath.IsEmpty(p.reply.Get(cursors[0])) {
		return nil
	}
	var names []string
	for _, m := range way.variable.FindAllStringSubmatch(query, -1) {
		names = append(names, m[1]+m[2])
	}
	if slices.Contains(names, way.cursor) {
		names = []string{way.cursor}
	}
	if len(slices.Compact(names)) != 1 {
		return nil
	}
	return &form{Name: "GraphQL's pageInfo", Next: Rule{place: "json", name: "variables." + names[0], value: "{" + cursors[0] + "}"}}
}

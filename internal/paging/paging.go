// Package paging works out from one page of a listing how to ask for the next. It sends nothing.
package paging

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/heed/heed/internal/jsonpath"
	"github.com/heed/heed/internal/jsontext"
)

// maxEmpty is how many pages in a row may have a way on and no records. Slack, Google and OData send some.
const maxEmpty = 200

// Settings are what the user has said about a listing.
type Settings struct {
	Known          bool   // follow the known forms
	Next           []Rule // or these in their place
	While, Records string
}

// Follows reports whether next pages are wanted.
func (s *Settings) Follows() bool { return s.Known || len(s.Next) > 0 }

// A Page is a request and its reply.
type Page struct {
	Request
	Number int
	// Came is the step that led to it, unless it is the first.
	Came Step

	reply       gjson.Result
	records     gjson.Result
	recordsPath string
}

// A Step leads to the next page. All but Link is kept in the ledger as it is.
type Step struct {
	// Link is a URL as the server wrote it, or "".
	Link    string   `json:"-"`
	Changes []Change `json:"changes,omitempty"`
	// Counted says that the page's number was worked out, so it may lie past the end.
	Counted bool `json:"counted,omitempty"`
	// Empty counts the pages without records that came just before.
	Empty int `json:"empty,omitempty"`
	// Before, unless zero, is a checksum of the last page's records. It shows a server that ignores the change.
	Before uint32 `json:"before,omitempty"`
	// Fields are those of the last page. They show a reply that is no page at all.
	Fields []string `json:"fields,omitempty"`
}

// A Reading is what a page holds, and where it leads.
type Reading struct {
	Records []gjson.Result
	// Next is nil on the last page, and if none is wanted.
	Next *Step
	// Form describes how Next was found, if it is by a known form.
	Form string
	// Left says that there is more than is fetched.
	Left bool
}

// Reply returns a reply as PATHs read it: its status, headers and body. body is JSON, or else taken for text.
func Reply(status int, header http.Header, body []byte, isJSON bool) gjson.Result {
	doc := fmt.Appendf(make([]byte, 0, len(body)+512), `{"status":%d,"headers":{"":""`, status)
	for name, values := range header {
		doc = jsontext.AppendString(append(jsontext.AppendString(append(doc, ','), name), ':'), strings.Join(values, ", "))
	}
	link, _ := NextLink(header)
	doc = append(jsontext.AppendString(append(doc, `},"link":`...), link), `,"body":`...)
	if isJSON {
		doc = append(doc, body...)
	} else {
		doc = jsontext.AppendString(doc, string(body))
	}
	return gjson.ParseBytes(append(doc, '}'))
}

func (p *Page) count() int64 { return p.records.Get("#").Int() }

// isEmpty reports a page that is known to have no records.
func (p *Page) isEmpty(s *Settings) bool {
	if p.records.IsArray() {
		return p.count() == 0
	}
	return s.Records != "" && !p.records.Exists() || jsonpath.IsEmpty(p.reply.Get("body"))
}

// Read reads a page's [Reply]. An error means that the listing would be cut short, or go round in circles.
func (s *Settings) Read(p *Page, reply gjson.Result) (r Reading, err error) {
	body := reply.Get("body")
	p.reply, p.recordsPath = reply, cmp.Or(s.Records, findRecords(body))
	if p.recordsPath != "" {
		p.records = jsonpath.Get(reply, p.recordsPath)
	}
	if r.Records = p.records.Array(); p.Number == 1 && !p.records.Exists() && s.Records != "" {
		if other := findRecords(body); other != "" && !jsonpath.IsEmpty(reply.Get(other)) {
			return r, fmt.Errorf("--records %s matches nothing: try %s", s.Records, other)
		}
	}
	p.reply = gjson.Parse(`{"count":` + strconv.Itoa(len(r.Records)) + `,` + reply.Raw[1:])
	if p.Came.Before != 0 && p.Came.Before == p.checksum() && !p.isEmpty(s) {
		return r, errors.New("the page has the same records as the one before, so the server did not take its cursor or number: give the right name with --next, or the end with --while")
	}
	if err := p.checkIsPage(); err != nil && s.Follows() {
		return r, fmt.Errorf("%w, so the listing is not whole", err)
	}

	signs := p.readSigns()
	if len(s.Next) > 0 {
		r.Next, err = s.byRules(p, signs)
	} else {
		r.Next, r.Form, err = s.byForm(p, signs)
	}
	switch {
	case !s.Follows():
		return Reading{Records: r.Records, Left: r.Next != nil || err != nil}, nil
	case r.Next == nil:
	case p.isEmpty(s) && p.Came.Empty == maxEmpty:
		err = fmt.Errorf("%d pages in a row have had no records, and still lead on: say where the listing ends with --while", maxEmpty)
	case p.isEmpty(s):
		r.Next.Empty = p.Came.Empty + 1
	case r.Next.Counted || p.Number == 1 && r.Next.Link == "":
		r.Next.Before = p.checksum()
	}
	if r.Next != nil && p.records.IsArray() {
		r.Next.Fields = fields(body)
	}
	r.Left = p.innerMore()
	return r, err
}

func (p *Page) checksum() uint32 {
	return crc32.ChecksumIEEE([]byte(cmp.Or(p.records.Raw, p.reply.Get("body").Raw)))
}

// goesOn reads --while. One that matches nothing on the first page is a slip, if there is a way on.
func (s *Settings) goesOn(p *Page) (bool, error) {
	if s.While == "" {
		return true, nil
	}
	value := jsonpath.Get(p.reply, s.While)
	if !value.Exists() && p.Number == 1 {
		return false, fmt.Errorf("--while %s matches nothing: %s", s.While, jsonpath.Near(p.reply, s.While))
	}
	return !jsonpath.IsZero(value) && !strings.EqualFold(value.Str, "false"), nil
}

func (s *Settings) byRules(p *Page, signs signs) (*Step, error) {
	step, missing := p.follow(s.Next...)
	goesOn, err := s.goesOn(p)
	saidMore := s.While != "" && goesOn || s.While == "" && signs.more != ""
	switch {
	case missing != "" && p.Number == 1 && !jsonpath.Get(p.reply, missing).Exists() && (saidMore || signs.last == "" && !signs.nullNext && (signs.cursor+signs.total != "" || p.findForm() != nil)):
		return nil, fmt.Errorf("the reply has more, but {%s} in --next matches nothing: %s", missing, jsonpath.Near(p.reply, missing))
	case missing != "" && saidMore && signs.more != "" && !p.isEmpty(s):
		return nil, fmt.Errorf("%s says that there is more, but {%s} in --next is empty", signs.more, missing)
	case missing != "":
		return nil, nil
	case !goesOn, saidMore:
	case p.isEmpty(s) && (step.Counted || s.Records != ""), signs.last != "" && signs.more == "", step.Counted && signs.nullNext && signs.cursor == "":
		return nil, nil
	}
	if !goesOn {
		return nil, err
	}
	return step, nil
}

func (s *Settings) byForm(p *Page, signs signs) (_ *Step, description string, _ error) {
	f := p.findForm()
	if f == nil {
		if goesOn, _ := s.goesOn(p); !goesOn && jsonpath.Get(p.reply, s.While).Exists() {
			return nil, "", nil
		}
		if s.Known && inMarkup.MatchString(p.reply.Get("body").Str) {
			return nil, "", errors.New("the reply shows that there is more, but heed reads no cursor from XML or HTML: ask for JSON, or count pages with --next 'query.page+=1'")
		}
		return nil, "", p.unknownForm(signs)
	}
	if goesOn, err := s.goesOn(p); !goesOn || signs.last != "" && signs.more == "" {
		return nil, "", err
	}
	rule := f.Next.placedFor(&p.Request)
	step, _ := p.follow(rule)
	if f.Total != "" {
		next, total := gjson.Parse(step.Changes[0].Value).Int(), p.reply.Get(f.Total).Int()
		if p.isEmpty(s) || next > total || next == total && rule.value != "1" {
			return nil, "", nil
		}
	}
	if f == &linkForm {
		// An empty page whose link only counts on is past the end. One with a cursor is not.
		if p.recordsPath != "" && p.isEmpty(s) && countsOn(p.URL, step.Link) {
			return nil, "", nil
		}
		return step, f.Name, nil
	}
	rule.value = strings.Replace(rule.value, "{count}", "{"+p.recordsPath+".#}", 1)
	return step, fmt.Sprintf("%s, as --next '%s' would", f.Name, rule), nil
}

// follow returns the step that the rules make, or else a path at which the reply has nothing.
func (p *Page) follow(rules ...Rule) (_ *Step, missing string) {
	step := new(Step)
	for _, rule := range rules {
		change, missing := rule.placedFor(&p.Request).change(p.reply, &p.Request)
		if step.Counted = step.Counted || rule.adds; missing != "" {
			return step, missing
		} else if change.Place == "url" {
			step.Link = jsonpath.Text(gjson.Parse(change.Value))
		} else {
			step.Changes = append(step.Changes, change)
		}
	}
	return step, ""
}

// unknownForm returns an error if a page that fits no form shows that there is more.
// After a form has led to it, only its plain word counts.
func (p *Page) unknownForm(s signs) error {
	sign := s.more
	if sign == "" && p.Number == 1 && s.last == "" && !s.nullNext && p.count() > 0 {
		sign = cmp.Or(s.cursor, s.total)
	}
	name := s.cursor[strings.LastIndexByte(s.cursor, '.')+1:]
	advice, counter := "--next 'query.page+=1' or --next 'query.offset+={"+p.recordsPath+".#}', with the name that the API gives that parameter", p.counter()
	switch cursor := jsonpath.Get(p.reply, s.cursor); {
	case sign == "":
		return nil
	case strings.Contains(sign, ".pageInfo.") && gjson.Get(p.Body, "query").Type == gjson.String:
		advice = "a query that takes ($endCursor: String), passes it as after: $endCursor and asks for pageInfo { hasNextPage endCursor }; " +
			"or --next 'json.variables.NAME={" + sign[:strings.LastIndexByte(sign, '.')+1] + "endCursor}'"
	case s.cursor != "" && looksLikeURL.MatchString(cursor.Str):
		advice = "--next 'url={" + s.cursor + "}'"
	case counter != "" && (s.cursor == "" || cursor.Type == gjson.Number):
		advice = "--next '" + counter + "'"
	case s.cursor != "":
		advice = fmt.Sprintf("--next '%s', with the name that the API gives that parameter", Rule{place: "param", name: name, value: "{" + s.cursor + "}"}.placedFor(&p.Request))
	}
	return fmt.Errorf("%s shows that there is more, in a form of paging that heed does not know: try %s", sign, advice)
}

package paging

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	"golang.org/x/net/http/httpguts"

	"github.com/heed/heed/internal/aswritten"
	"github.com/heed/heed/internal/jsonpath"
	"github.com/heed/heed/internal/jsontext"
)

// A Rule says what to change in a request, as --next and --since write it.
type Rule struct {
	place, name string
	adds        bool   // it is written with +=
	value       string // with {PATH} for what comes from the reply
}

var (
	rulePattern = regexp.MustCompile(`^(?s)(?:(url)|(query|json|form|header|param)\.(.+?))(\+?)=(.+)$`)
	hole        = regexp.MustCompile(`\{[^{}]+\}`)
)

// ParseRule reads PLACE.NAME={PATH}, url={PATH} or PLACE.NAME+=N.
func ParseRule(text string) (Rule, error) {
	m := rulePattern.FindStringSubmatch(text)
	if m == nil {
		return Rule{}, errors.New("write query.NAME={PATH}, json.PATH={PATH}, form.NAME={PATH}, header.NAME={PATH}, url={PATH} or query.NAME+=N")
	}
	r := Rule{place: m[1] + m[2], name: m[3], adds: m[4] != "", value: m[5]}
	switch step, _ := strconv.Atoi(r.value); {
	case r.adds && (r.place == "url" || step <= 0 && !r.isOneHole()):
		return r, errors.New("+= takes a count above zero, as in query.page+=1")
	case !r.adds && len(r.Paths()) == 0:
		return r, fmt.Errorf("it would be the same each time: put the PATH in braces, as in {%s}", r.value)
	case r.place == "header" && !httpguts.ValidHeaderFieldName(r.name):
		return r, fmt.Errorf("%q is not a header's name", r.name)
	}
	return r, nil
}

func (r Rule) String() string {
	sign := "="
	if r.adds {
		sign = "+="
	}
	return strings.TrimSuffix(r.place+"."+r.name, ".") + sign + r.value
}

// Paths returns those that the rule reads.
func (r Rule) Paths() (paths []string) {
	for _, braced := range hole.FindAllString(r.value, -1) {
		paths = append(paths, strings.Trim(braced, "{}"))
	}
	return paths
}

func (r Rule) isOneHole() bool { return hole.FindString(r.value) == r.value }

// placedFor settles the place "param", which is wherever req has its parameters.
func (r Rule) placedFor(req *Request) Rule {
	switch {
	case r.place != "param":
	case req.Body == "" || req.URL.Query().Has(r.name):
		r.place = "query"
	case gjson.Valid(req.Body):
		r.place = "json"
	default:
		r.place = "form"
	}
	return r
}

// change returns what the rule makes of a reply, or else the path at which that has nothing.
func (r Rule) change(reply gjson.Result, req *Request) (c Change, missing string) {
	c = Change{Place: r.place, Name: r.name}
	var last gjson.Result
	text := hole.ReplaceAllStringFunc(r.value, func(braced string) string {
		path := strings.Trim(braced, "{}")
		if last = jsonpath.Get(reply, path); jsonpath.IsEmpty(last) {
			missing = path
		}
		if r.place == "url" && !r.isOneHole() {
			return aswritten.QueryValue(jsonpath.Text(last))
		}
		return jsonpath.Text(last)
	})
	switch {
	case r.adds:
		step, _ := strconv.ParseInt(text, 10, 64)
		c.Value = strconv.FormatInt(r.position(reply, req)+step, 10)
	case r.isOneHole():
		c.Value = last.Raw
	default:
		c.Value = string(jsontext.AppendString(nil, text))
	}
	return c, missing
}

// position is the number that a rule adds to: the request's, or else the one that the reply echoes. Pages count from 1, and offsets from 0.
func (r Rule) position(reply gjson.Result, req *Request) int64 {
	for _, text := range []string{req.value(r.place, r.name), reply.Get("body." + r.name).String(), reply.Get("body.pageable.pageNumber").String()} {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return n
		}
	}
	if r.value == "1" {
		return 1
	}
	return 0
}

// A Change sets one part of a request. Value is JSON.
type Change struct {
	Place string `json:"place"`
	Name  string `json:"name"`
	Value string `json:"value"`
}

// A Request is the parts of one that paging may change. Apply modifies none of them in place.
type Request struct {
	URL    *url.URL
	Header http.Header
	Body   string
}

func (req *Request) value(place, name string) string {
	switch place {
	case "query":
		return req.URL.Query().Get(name)
	case "json":
		return gjson.Get(req.Body, name).String()
	case "form":
		form, _ := url.ParseQuery(req.Body) // what cannot be read has no value
		return form.Get(name)
	}
	return req.Header.Get(name)
}

// Apply makes a change to anything but the whole URL.
func (req *Request) Apply(c Change) (err error) {
	text := jsonpath.Text(gjson.Parse(c.Value))
	switch c.Place {
	case "query":
		req.URL = new(*req.URL)
		req.URL.RawQuery = setField(req.URL.RawQuery, c.Name, text)
	case "form":
		if req.Body == "" || gjson.Valid(req.Body) {
			return fmt.Errorf("form.%s needs a row with a form: use query.%[1]s or json.%[1]s", c.Name)
		}
		req.Body = setField(req.Body, c.Name, text)
	case "json":
		if !gjson.Valid(req.Body) {
			return fmt.Errorf("json.%s needs a row with a JSON body: use query.%[1]s, or give the row one", c.Name)
		}
		req.Body, err = sjson.SetRaw(req.Body, c.Name, c.Value)
	case "header":
		if !httpguts.ValidHeaderFieldValue(text) {
			return fmt.Errorf("the value for the %s header has a control character in it", c.Name)
		}
		if req.Header = req.Header.Clone(); req.Header == nil {
			req.Header = http.Header{}
		}
		req.Header.Set(c.Name, text)
	}
	return err
}

// setField leaves the other fields of a query or a form as they are written.
func setField(encoded, name, value string) string {
	fields := strings.FieldsFunc(encoded, func(r rune) bool { return r == '&' })
	i := slices.IndexFunc(fields, func(field string) bool {
		written, _, _ := strings.Cut(field, "=")
		plain, _ := url.QueryUnescape(written)
		return plain == name
	})
	if i < 0 {
		return strings.Join(append(fields, strings.ReplaceAll(aswritten.QueryValue(name), "%24", "$")+"="+aswritten.QueryValue(value)), "&")
	}
	written, _, _ := strings.Cut(fields[i], "=")
	fields[i] = written + "=" + aswritten.QueryValue(value)
	return strings.Join(fields, "&")
}

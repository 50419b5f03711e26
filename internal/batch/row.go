package batch

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/heed/heed/internal/aswritten"
	"github.com/heed/heed/internal/input"
	"github.com/heed/heed/internal/jsonpath"
	"github.com/heed/heed/internal/upload"
)

const (
	jsonType = "application/json"
	formType = "application/x-www-form-urlencoded"

	maxID = 1024
)

// A row is one request of the input, checked.
type row struct {
	id     gjson.Result // a string or a number, as written; null if there is none
	method string
	url    *url.URL
	target string      // the URL as written
	header http.Header // nil if there is none
	names  []string    // of the headers, as written
	body   string
	// bodyType is the Content-Type that the way of writing the body implies.
	bodyType string
	cost     float64

	// The files that it sends, as the input names them and as [Batch.attach] finds them.
	bodyFile string
	form     []field
	upload   *upload.Body

	// extra has the fields that are no part of the request, and that --save uses.
	extra map[string]string

	// cell returns a column's text, if the row was made from a table.
	cell func(column string) string
}

// rowFields are the fields of a JSON row. custom_id is what OpenAI's batch files call the id.
var rowFields = [...]string{"id", "custom_id", "method", "url", "headers", "json", "body", "form", "body_file", "cost"}

// parseRow reads a JSON object or a bare URL. A relative URL is put under base.
// Errors quote no value but the id, since any other may be a credential.
// The object may also have the extra fields, named as [input.ColumnKey] writes them.
func parseRow(text []byte, base *url.URL, extra ...string) (r row, err error) {
	if len(text) == 0 || text[0] != '{' {
		r.method, r.target = http.MethodGet, string(text)
		r.url, err = parseBareURL(r.target, base)
		return r, err
	}
	f, err := r.splitFields(text, extra)
	if err != nil {
		return r, err
	}
	id, customID, method, target, headers, jsonBody, body, form, bodyFile, cost := f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7], f[8], f[9]
	if target.Type != gjson.String {
		return r, errors.New(`"url" is missing, or is not a string`)
	}
	r.target = target.Str
	if r.url, err = parseURL(r.target, base); err != nil {
		return r, err
	}
	hasBody := given(jsonBody) || given(body) || given(form)
	return r, cmp.Or(r.setID(id, customID), r.setMethod(method, hasBody || given(bodyFile)), r.setHeaders(headers),
		r.setBody(jsonBody, body, form), r.setBodyFile(bodyFile, hasBody), r.setCost(cost))
}

// splitFields returns an object's values in the order of rowFields. It uses
// gjson because a resumed job reads every row again before it can send.
func (r *row) splitFields(text []byte, extra []string) (values [len(rowFields)]gjson.Result, err error) {
	if !isJSON(text) {
		return values, syntaxError(text)
	}
	gjson.ParseBytes(text).ForEach(func(key, value gjson.Result) bool {
		switch i := slices.Index(rowFields[:], strings.ToLower(strings.TrimSpace(key.Str))); {
		case i < 0 && slices.Contains(extra, input.ColumnKey(key.Str)):
			if r.extra == nil {
				r.extra = map[string]string{}
			}
			r.extra[input.ColumnKey(key.Str)] = jsonpath.Scalar(value)
		case i < 0:
			err = fmt.Errorf("unknown field %.40q: a row may have %s", key.Str, strings.Join(rowFields[:], ", "))
		case values[i].Exists():
			err = fmt.Errorf("%q is given twice: remove one", rowFields[i])
		default:
			values[i] = value
		}
		return err == nil
	})
	return values, err
}

// isJSON checks short text with gjson, which is several times faster than
// encoding/json but would run out of stack on long text nested deeply.
func isJSON(text []byte) bool {
	if len(text) <= 8<<10 {
		return gjson.ValidBytes(text)
	}
	return json.Valid(text)
}

func syntaxError(text []byte) error {
	err := json.Unmarshal(text, new(struct{}))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = fmt.Errorf("%w, at byte %d", err, syntax.Offset)
	}
	return fmt.Errorf(`not valid JSON (%w): write one object a line, such as {"url":"https://example.com/"}`, err)
}

// given reports whether a field is there and is not null.
func given(value gjson.Result) bool { return value.Type != gjson.Null }

func isScalar(value gjson.Result) bool { return given(value) && value.Type != gjson.JSON }

// name returns the row's id as text, or "" if it has none.
func (r *row) name() string { return jsonpath.Text(r.id) }

func (r *row) hasNumericID() bool { return r.id.Type == gjson.Number }

// order returns a key that rows which change the same thing have in common, or "".
func (r *row) order(omit omitter) string {
	if r.method != http.MethodPut && r.method != http.MethodPatch && r.method != http.MethodDelete {
		return ""
	}
	return string(appendResource(nil, r.url, omit))
}

func (r *row) setID(id, customID gjson.Result) error {
	if r.id = id; given(customID) {
		if r.id = customID; given(id) {
			return errors.New(`both "id" and "custom_id" are given: remove one`)
		}
	}
	switch {
	case !given(r.id):
	case r.id.Type != gjson.String && r.id.Type != gjson.Number:
		return errors.New("the id must be a string or a number")
	case strings.TrimSpace(r.name()) == "":
		return errors.New("the id is empty: give the row one of its own, or leave the field out")
	case len(r.name()) > maxID:
		return fmt.Errorf("the id is longer than the limit of %d bytes: shorten it", maxID)
	}
	return nil
}

func (r *row) setMethod(method gjson.Result, hasBody bool) (err error) {
	if given(method) && method.Type != gjson.String {
		return errors.New(`"method" must be a string, such as "GET" or "POST"`)
	}
	r.method, err = ParseMethod(method.Str, hasBody)
	return err
}

// ParseMethod reads a method in any case. None means GET, or POST with a body.
func ParseMethod(text string, hasBody bool) (string, error) {
	switch method := strings.ToUpper(strings.TrimSpace(text)); {
	case method == "" && hasBody:
		return http.MethodPost, nil
	case method == "":
		return http.MethodGet, nil
	case strings.Trim(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-") != "", method == http.MethodConnect:
		return "", fmt.Errorf("%.20q is not a method that heed can send: use GET, POST, PUT, PATCH, DELETE or the like", text)
	default:
		return method, nil
	}
}

func (r *row) setHeaders(headers gjson.Result) (err error) {
	if !given(headers) {
		return nil
	}
	if !headers.IsObject() {
		return errors.New(`"headers" must be an object, such as {"Accept":"text/csv"}`)
	}
	r.header = http.Header{}
	return eachPair(headers, "header", func(name, value string) error {
		r.names = append(r.names, strings.TrimSpace(name))
		return aswritten.AddHeader(r.header, name, value)
	})
}

// eachPair visits an object's names and values. An array gives its name to
// each of its values, and null gives nothing.
func eachPair(object gjson.Result, kind string, visit func(name, value string) error) (err error) {
	object.ForEach(func(key, values gjson.Result) bool {
		one := func(_, value gjson.Result) bool {
			if isScalar(value) {
				err = visit(key.Str, jsonpath.Text(value))
			} else if given(value) {
				err = fmt.Errorf("%s %.40q must be a string, a number or a list of them", kind, key.Str)
			}
			return err == nil
		}
		if values.IsArray() {
			values.ForEach(one)
		} else {
			one(key, values)
		}
		return err == nil
	})
	return err
}

func (r *row) setBody(jsonBody, body, form gjson.Result) (err error) {
	switch {
	case given(jsonBody) && (given(body) || given(form)), given(body) && given(form):
		return errors.New(`more than one of "json", "body" and "form" is given: keep one`)
	case given(jsonBody):
		r.body, r.bodyType = jsonBody.Raw, jsonType
	case body.Type == gjson.String:
		r.body = body.Str
	case given(body):
		r.body, r.bodyType = body.Raw, jsonType
	case form.IsObject():
		var fields []string
		err = eachPair(form, "form field", func(name, value string) error {
			fields = append(fields, url.QueryEscape(name)+"="+url.QueryEscape(value))
			return nil
		})
		r.body, r.bodyType = strings.Join(fields, "&"), formType
	case given(form):
		return errors.New(`"form" must be an object, such as {"name":"Ada"}; text that is already encoded goes in "body"`)
	}
	return err
}

func (r *row) setBodyFile(path gjson.Result, hasBody bool) error {
	switch r.bodyFile = path.Str; {
	case !given(path):
	case hasBody:
		return errors.New(`both "body_file" and another body are given: keep one`)
	case r.bodyFile == "":
		return errors.New(`"body_file" must be a file's path, from the input's folder`)
	}
	return nil
}

func (r *row) setCost(cost gjson.Result) error {
	if given(cost) && (cost.Type != gjson.Number || cost.Num <= 0 || math.IsInf(cost.Num, 0)) {
		return errors.New(`"cost" must be a number above zero: the request's weight in tokens or points`)
	}
	r.cost = cost.Num
	return nil
}

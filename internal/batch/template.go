package batch

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/heed/heed/internal/aswritten"
	"github.com/heed/heed/internal/input"
	"github.com/heed/heed/internal/wire"
)

// TemplateText is a request with {column} wherever a table's cell goes.
type TemplateText struct {
	Method, URL string
	Header      http.Header
	JSON        string
	Form        []string // name=value
	Multipart   []string // name=value or name=@path
	// ID is the column that names each row. If it is nil, that is "id" where
	// there is one. If it is empty, rows have no id.
	ID *string
}

// A Template makes a request from each row of a table.
type Template struct {
	method   string
	url      pattern
	header   map[string][]pattern
	body     pattern
	bodyType string
	fields   []fieldTemplate // of a multipart form

	id         string
	idOptional bool

	// onlyModelCalls says that the rows are bodies, and that nobody has asked for them to be posted.
	onlyModelCalls bool
}

// requestColumn stands for a JSON row that is a request's body.
const requestColumn = "@request"

var errNoColumn = errors.New("the template uses no column, so every row would make the same request: put a {column} in --url, -H, --json-body or --form")

// ParseTemplate checks a template. It takes the headers that use a column out
// of text.Header, and leaves those that are the same for every row.
func ParseTemplate(text TemplateText) (t *Template, err error) {
	t = &Template{header: map[string][]pattern{}, id: "id", idOptional: true}
	if text.ID != nil {
		t.id, t.idOptional = strings.Trim(*text.ID, "{}"), false
	}
	if t.url, err = urlPattern(text.URL); err != nil {
		return nil, fmt.Errorf("--url: %w", err)
	}
	if err = cmp.Or(t.setHeaders(text.Header), t.setBody(text)); err != nil {
		return nil, err
	}
	bareBodies := len(t.columns()) == 0 && t.body == nil
	if bareBodies {
		t.body, t.bodyType, t.onlyModelCalls = pattern{{column: requestColumn, bare: true}}, jsonType, text.Method == ""
	}
	if t.method, err = ParseMethod(text.Method, t.body != nil); err != nil {
		return nil, fmt.Errorf("--method: %w", err)
	}
	if len(t.columns()) == 0 || bareBodies && (wire.Reads(t.method) || t.method == http.MethodDelete) {
		return nil, errNoColumn
	}
	return t, nil
}

func (t *Template) setHeaders(header http.Header) error {
	for name, values := range header {
		if !slices.ContainsFunc(values, holePattern.MatchString) {
			continue
		}
		for _, value := range values {
			p, err := headerPattern(name, value)
			if err != nil {
				return fmt.Errorf("-H %s: %w", name, err)
			}
			t.header[name] = append(t.header[name], p)
		}
		delete(header, name)
	}
	return nil
}

func (t *Template) setBody(text TemplateText) (err error) {
	switch {
	case text.JSON != "" && len(text.Form) > 0:
		return errors.New("both --json-body and --form are given: keep one")
	case len(text.Multipart) > 0 && (text.JSON != "" || len(text.Form) > 0):
		return errors.New("-F does not go with --json-body or --form: give every field with -F")
	case len(text.Multipart) > 0:
		return t.setFields(text.Multipart)
	case text.JSON != "":
		t.bodyType = jsonType
		if t.body, err = jsonPattern(text.JSON); err != nil {
			return fmt.Errorf("--json-body: %w", err)
		}
	case len(text.Form) > 0:
		t.bodyType = formType
		if t.body, err = formPattern(strings.Join(text.Form, "&")); err != nil {
			return fmt.Errorf("--form: %w", err)
		}
	}
	return nil
}

func (t *Template) columns() []string { return t.pieces().columns() }

// pieces returns those of all its patterns.
func (t *Template) pieces() pattern {
	all := slices.Concat(t.url, t.body)
	for _, patterns := range t.header {
		all = append(all, slices.Concat(patterns...)...)
	}
	return all
}

// A boundTemplate knows which cells an item's data holds, and in what order:
// the id's, and then the others that are used.
type boundTemplate struct {
	*Template
	names    []string       // as cellKey writes them
	position map[string]int // by name as the template writes it
	hasInner bool           // some cell is escaped twice
}

// cellSeparator is not valid UTF-8, so no cell has it.
const cellSeparator = "\xff"

// optionalMark begins the name of a column that an input need not have. No hole's name has a brace.
const optionalMark = "{"

// cellKey is the form in which a hole's name is compared. Case and spacing matter only in a path.
func cellKey(name string) string {
	if strings.Contains(name, ".") {
		return name
	}
	return input.ColumnKey(name)
}

func (t *Template) bind(check *Check, more ...string) *boundTemplate {
	bound := &boundTemplate{Template: t, position: map[string]int{}}
	bound.hasInner = slices.ContainsFunc(t.pieces(), func(p piece) bool { return p.inner })
	used := append(t.columns(), more...)
	if check != nil {
		used = append(used, check.url.columns()...)
	}
	for _, name := range used {
		key := cellKey(name)
		if !slices.Contains(bound.names, key) {
			bound.names = append(bound.names, key)
		}
		bound.position[name] = 1 + slices.Index(bound.names, key)
	}
	return bound
}

// required returns the columns that a table must have.
func (t *boundTemplate) required() []string {
	names := slices.DeleteFunc(slices.Clone(t.names), func(name string) bool { return strings.HasPrefix(name, optionalMark) })
	if t.idOptional || t.id == "" {
		return names
	}
	return append(names, t.id)
}

// A missingField is the name of a hole that a JSON row has nothing for.
type missingField string

func (name missingField) Error() string {
	return fmt.Sprintf("the template uses {%s}, and this object has no such field", string(name))
}

// dropsFile reports a write with no body, for a row that names a file as its body. In a result, which has "attempts", that file is a reply.
func (t *boundTemplate) dropsFile(cell func(name string) (string, bool, error)) bool {
	if t.body != nil || !slices.Contains([]string{http.MethodPut, http.MethodPost, http.MethodPatch}, t.method) {
		return false
	}
	file, _, _ := cell(cellKey("body_file")) // a bad cell names no file
	_, isResult, _ := cell("attempts")
	return strings.TrimSpace(file) != "" && !isResult
}

// pack returns an item's data from a row's cells.
func (t *boundTemplate) pack(cell func(name string) (text string, exists bool, err error)) ([]byte, error) {
	if t.dropsFile(cell) {
		return nil, errors.New(`with --url, "body_file" is not sent, so this write would be empty: give each row a "url" and a "method" in place of --url, or send a form with -F 'file=@{body_file}'`)
	}
	var data []byte
	if t.id != "" {
		id, exists, err := cell(cellKey(t.id))
		if err != nil {
			return nil, err
		}
		if exists || !t.idOptional {
			data = append([]byte{'#'}, strings.TrimSpace(strings.TrimPrefix(id, wholeMark))...) // the mark tells an empty id from none
		}
	}
	for _, name := range t.names {
		name, optional := strings.CutPrefix(name, optionalMark)
		text, exists, err := cell(name)
		if err != nil {
			return nil, err
		}
		if !exists && !optional {
			return nil, missingField(name)
		}
		data = append(append(data, cellSeparator...), text...)
	}
	return data, nil
}

// expand makes the row that an item's data stands for.
func (t *boundTemplate) expand(data string, base *url.URL, fill func(pattern, func(string) string) (string, error)) (r row, err error) {
	cells := strings.Split(data, cellSeparator)
	r = row{method: t.method, bodyType: t.bodyType, header: http.Header{}}
	marked := func(name string) string { return cells[t.position[name]] }
	r.cell = func(name string) string { return strings.TrimPrefix(marked(name), wholeMark) }
	if id, hasID := strings.CutPrefix(cells[0], "#"); hasID {
		if id == "" {
			return r, fmt.Errorf("column %q, which names each row, is empty: fill it in, name another with --id, or use none with --id=''", t.id)
		}
		if err := r.setID(gjson.Result{Type: gjson.String, Str: id}, gjson.Result{}); err != nil {
			return r, err
		}
	}
	for name, patterns := range t.header {
		for _, p := range patterns {
			value, err := fill(p, marked)
			if err != nil {
				return r, err
			}
			if err := aswritten.AddHeader(r.header, name, value); err != nil {
				return r, err
			}
		}
	}
	if r.body, err = fill(t.body, marked); err != nil {
		return r, err
	}
	if r.form, err = t.fillFields(marked); err != nil {
		return r, err
	}
	if r.target, err = fill(t.url, r.cell); err != nil {
		return r, err
	}
	r.url, err = parseURL(r.target, base)
	return r, err
}

package source

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/heed/heed/internal/input"
)

// MaxTitle is where the site cuts a title or an origin_url, in code points.
const MaxTitle = 190

// maxForm keeps a document well under the 32 MiB at which the site publishes it with no content.
const maxForm = 30 << 20

var errTooLarge = fmt.Errorf("it is larger than %d MiB, and the site would publish it with no content: split it, or link to its images", maxForm>>20)

// A Document is one row of a source, in the terms of the import API.
type Document struct {
	// Where the row stands. That is no part of what it says, so it is not marshalled.
	File  string `json:"-"`
	Line  int    `json:"-"` // zero for a whole file
	Label string `json:"-"` // a page's path within its folder
	// Root is the source's folder: the one given, or the file's own. It is empty for stdin.
	Root string `json:"-"`
	// Aliases are the addresses that the document had on the site that it comes from.
	Aliases []string `json:"-"`
	// Notices are what its owner should know, though it can be sent.
	Notices []string `json:"-"`
	// Custom names the fields in Form that are not the API's own.
	Custom []string `json:"-"`

	// ID is the row's own. If it is a number, it is in Form too.
	ID string `json:"id,omitempty"`
	// Form holds all the fields but the categories, which the site has to resolve.
	Form       url.Values `json:"form"`
	Categories []Category `json:"categories"`
	// Overwrite says that the row asks, with cover=1, to replace what is on the site.
	Overwrite bool `json:"overwrite,omitempty"`
	// Fault, unless empty, is why the document cannot be sent.
	Fault string `json:"fault,omitempty"`
}

// A Category is given by its id or its name. A number in a column that may hold either sets both.
type Category struct {
	ID   int64  `json:"id,omitempty"`
	Name string `json:"name,omitempty"`
}

// Title returns the title in full.
func (d *Document) Title() string { return d.Form.Get("title") }

// HasText reports whether the content is more than markup, such as a picture.
func (d *Document) HasText() bool { return plainText(d.Form.Get("content")) != "" }

// Where names the row for a message.
func (d *Document) Where() string {
	if d.Line == 0 {
		return d.File
	}
	return fmt.Sprintf("%s: line %d", d.File, d.Line)
}

// Digest returns a short key for a text, in characters that no collation confuses.
func Digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}

// A builder fills in a document, a field at a time.
type builder struct {
	*Document
	opts   *Options
	format Format
}

func build(r record, names *names, opts *Options) (*Document, error) {
	values, err := names.resolve(r.columns)
	if err != nil {
		return nil, err
	}
	if values["publish_time"].text == "" && r.date != "" && !hasDate(values["published"]) {
		values["publish_time"] = value{text: r.date}
	}
	for name, text := range opts.Defaults {
		if field, _ := fieldNamed(name); values[field].text == "" && text != "" {
			values[field], names.filled[field] = value{text: text}, true
		}
	}
	dropWeakerCategories(values)

	b := builder{&Document{File: r.file, Line: r.line, Label: r.label, Aliases: r.aliases, Notices: r.notices, Form: url.Values{}}, opts, cmp.Or(opts.Format, r.format)}
	var faults []string
	for _, field := range slices.SortedFunc(maps.Keys(values), marksLast) {
		set := setterOf(field)
		if set == nil {
			set = setCustom
		}
		if err := set(&b, field, values[field]); errors.As(err, new(flagError)) {
			return nil, fmt.Errorf("%s: %w", field, err)
		} else if err != nil {
			faults = append(faults, fmt.Sprintf("%s: %v", field, err))
		}
	}
	if r.line == 0 || values["cover"].text != "" { // in a row, "image" is more likely the model's own field
		b.findPicture(values)
	}
	if values["price"].text != "" && !names.priced {
		names.priced = true
		b.Notices = append(b.Notices, "price is in fen, so 199 shows as 1.99: for yuan, head the column 价格, or add --map price=price_yuan")
	}
	if opts.Draft || r.draft {
		b.Form.Set("draft", "true")
	}
	b.Fault = strings.Join(append(faults, missing(values, b.Form)...), "; ")
	return b.Document, nil
}

// marksLast is the order in which fields are set: a mark may ask whether there is a time.
func marksLast(a, b string) int {
	if isMark := markNamed(a) != nil; isMark != (markNamed(b) != nil) {
		if isMark {
			return 1
		}
		return -1
	}
	return strings.Compare(a, b)
}

// dropWeakerCategories keeps the one way of giving categories that the API would heed.
func dropWeakerCategories(values map[string]value) {
	given := false
	for _, field := range []string{"category_ids", "category_id", "category_title", "category"} {
		if given {
			delete(values, field)
		}
		given = given || values[field].text != ""
	}
}

// missing returns the faults of the document as a whole.
func missing(values map[string]value, form url.Values) (faults []string) {
	for _, field := range []string{"title", "content"} {
		if values[field].text == "" {
			faults = append(faults, "it has no "+field)
		}
	}
	size := 0
	for _, texts := range form {
		for _, text := range texts {
			size += len(text)
		}
	}
	if size > maxForm {
		faults = append(faults, errTooLarge.Error())
	}
	return faults
}

// customPrefix keeps a field's name from being understood.
const customPrefix = "\x00"

// setCustom sends a field under its name as written and in lower case, as the
// model has it one way or the other and the site ignores the one it doesn't know.
func setCustom(b *builder, name string, v value) error {
	name = strings.TrimPrefix(name, customPrefix)
	key := input.ColumnKey(name)
	if key == "token" {
		return nil // in the form, it would stand in for the real one
	}
	b.Form.Set(name, v.text)
	b.Form.Set(key, v.text)
	b.Custom = append(b.Custom, key)
	return nil
}

// Cut returns the first n code points of text.
func Cut(text string, n int) string {
	if utf8.RuneCountInString(text) <= n {
		return text
	}
	return string([]rune(text)[:n])
}

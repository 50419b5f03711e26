package source

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/heed/heed/internal/input"
)

// aliases are what spreadsheets and static site generators call the API's fields.
var aliases = map[string]string{
	"body": "content", "tags": "tag", "categories": "category", "slug": "url_token",
	"summary": "description", "excerpt": "description",
	"date": "publish_time", "publishdate": "publish_time", "publish_date": "publish_time", "pubdate": "publish_time",
	"published_at": "publish_time", "publishtime": "publish_time",

	"标题": "title", "内容": "content", "正文": "content", "分类": "category", "栏目": "category", "标签": "tag",
	"关键词": "keywords", "描述": "description", "简介": "description", "发布时间": "publish_time", "草稿": "draft",
}

// How strong a column's claim to a field is.
const (
	byAlias = iota + 1
	byName
	byMap
)

// names works out which field each column is.
type names struct {
	mapped map[string]string // by column key
	seen   map[string]bool   // column keys
	filled map[string]bool   // fields that some row has given
}

func newNames(mapping map[string]string) *names {
	n := &names{mapped: map[string]string{}, seen: map[string]bool{}, filled: map[string]bool{}}
	for name, field := range mapping {
		n.mapped[input.ColumnKey(name)] = field
	}
	return n
}

// expected lists the headings by which to find a table's header.
func (n *names) expected() []string {
	return slices.Concat([]string{"title", "content", "category"},
		slices.Sorted(maps.Keys(n.mapped)), slices.Sorted(maps.Keys(fields)), slices.Sorted(maps.Keys(aliases)))
}

// fieldNamed returns the field that a name stands for: itself, if it is a custom one.
func fieldNamed(name string) (field string, claim int) {
	key := strings.TrimSuffix(input.ColumnKey(name), "[]")
	if _, known := fields[key]; known {
		return key, byName
	}
	if field, ok := aliases[key]; ok {
		return field, byAlias
	}
	return name, byName
}

// resolve returns a record's values by field. Where two columns claim one field
// the stronger claim wins, and an alias that loses counts as a custom field.
func (n *names) resolve(columns []column) (map[string]value, error) {
	values, claims := map[string]value{}, map[string]int{}
	for _, claiming := range []int{byMap, byName, byAlias} {
		for _, c := range columns {
			field, claim := n.claim(c.name)
			if claim != claiming || field == "" {
				continue
			}
			if c.err != nil {
				return nil, c.err
			}
			n.filled[field] = true
			switch {
			case c.text == "":
			case claims[field] == 0:
				values[field], claims[field] = c.value, claim
			case claim == byAlias:
				values[c.name] = c.value
			case claim == claims[field]:
				return nil, fmt.Errorf("%s is given twice: remove one, or leave it out with --map %s=", field, c.name)
			}
		}
	}
	return values, nil
}

func (n *names) claim(column string) (field string, claim int) {
	key := input.ColumnKey(column)
	n.seen[key] = true
	field, mapped := n.mapped[key]
	if !mapped {
		return fieldNamed(strings.TrimSpace(column))
	}
	if named, claim := fieldNamed(field); claim == byName || field != key { // date=date keeps a custom field so named
		field = named
	}
	return field, byMap
}

// check refuses a source whose columns were not what the user meant, once all of it has been read.
func (n *names) check(path string) error {
	if len(n.seen) == 0 {
		return nil
	}
	seen := slices.Sorted(maps.Keys(n.seen))
	seen = seen[:min(len(seen), 30)]
	for _, key := range slices.Sorted(maps.Keys(n.mapped)) {
		if !n.seen[key] && n.mapped[key] != "" {
			return fmt.Errorf("%s has no column %q, only %.40q: --map takes COLUMN=FIELD", path, key, seen)
		}
	}
	for _, field := range []string{"title", "content"} {
		if !n.filled[field] {
			return fmt.Errorf("%s has no %s column, only %.40q: name it with --map COLUMN=%[2]s", path, field, seen)
		}
	}
	return nil
}

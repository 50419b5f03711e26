package source

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/width"

	"github.com/heed/heed/internal/input"
)

// aliases are what spreadsheets and static site generators call the API's fields.
var aliases = map[string]string{
	"body": "content", "tags": "tag", "categories": "category", "slug": "url_token",
	"summary": "description", "excerpt": "description",
	"publishdate": "publish_time", "publish_date": "publish_time", "pubdate": "publish_time",
	"published_at": "publish_time", "publishtime": "publish_time",

	"标题": "title", "内容": "content", "正文": "content", "分类": "category", "栏目": "category", "标签": "tag",
	"分类名称": "category", "栏目名称": "category", "分类id": "category_id", "栏目id": "category_id",
	"关键词": "keywords", "关键字": "keywords", "seo关键词": "keywords", "seo关键字": "keywords", "seo标题": "seo_title",
	"描述": "description", "简介": "description", "摘要": "description", "seo描述": "description",
	"发布时间": "publish_time", "发布日期": "publish_time", "发表时间": "publish_time",
	"缩略图": "logo", "封面": "logo", "封面图": "logo", "封面图片": "logo", "组图": "images",
	"浏览量": "views", "浏览数": "views", "浏览次数": "views", "阅读量": "views", "点击量": "views", "点击数": "views",
	"价格": "price_yuan", "价格(元)": "price_yuan", "售价": "price_yuan", "售价(元)": "price_yuan", "价格(分)": "price",
	"库存": "stock", "排序": "sort",
}

// looseAliases give way to those above: a post may be dated today, and be for next week.
var looseAliases = map[string]string{"date": "publish_time", "日期": "publish_time"}

// How strong a column's claim to a field is.
const (
	byLooseAlias = iota + 1
	byAlias
	byName
	byMap
)

// names works out which field each column is.
type names struct {
	mapped map[string]string // by column key
	seen   map[string]bool   // column keys
	filled map[string]bool   // fields that some row has given
	priced bool              // a row has had a price in fen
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
		slices.Sorted(maps.Keys(n.mapped)), slices.Sorted(maps.Keys(fields)), slices.Sorted(maps.Keys(aliases)),
		slices.Sorted(maps.Keys(looseAliases)), []string{"draft", "草稿", "status", "状态"})
}

// fieldNamed returns the field that a name stands for: itself, if it is a custom one.
func fieldNamed(name string) (field string, claim int) {
	key := strings.TrimSuffix(input.ColumnKey(name), "[]")
	if setterOf(key) != nil {
		return key, byName
	}
	if !isASCII(key) {
		key = headingNoise.ReplaceAllString(width.Fold.String(key), "")
	}
	switch {
	case markNamed(key) != nil:
		return key, byName
	case aliases[key] != "":
		return aliases[key], byAlias
	case looseAliases[key] != "":
		return looseAliases[key], byLooseAlias
	}
	return name, byName
}

// headingNoise is what a Chinese heading has beside its name, as in "文章标题（必填）" and "SEO 标题".
var headingNoise = regexp.MustCompile(`^(文章|文档)|[_*:?]|\((必填|选填|可选)\)`)

// resolve returns a record's values by field. Where two columns claim one field
// the stronger claim wins, and an alias that loses counts as a custom field.
func (n *names) resolve(columns []column) (map[string]value, error) {
	values, claims := map[string]value{}, map[string]int{}
	for _, claiming := range []int{byMap, byName, byAlias, byLooseAlias} {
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
			case claim <= byAlias:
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
	named, claim := fieldNamed(field)
	switch {
	case field != key:
		field = named
	case markNamed(key) != nil && key != "draft": // status=status keeps a custom field so named
		field = customPrefix + field
	case claim == byName: // and so does date=date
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

package source

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// items returns a list's items, or those of a text that is a JSON array, or else the text split at sep.
func (v value) items(sep *regexp.Regexp) (items []string) {
	list := v.list
	if list == nil && strings.HasPrefix(v.text, "[") && gjson.Valid(v.text) {
		list = jsonValue(gjson.Parse(v.text)).list
	} else if list == nil {
		list = sep.Split(v.text, -1)
	}
	for _, item := range list {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// nested returns the items of a list within a list, or else the item itself.
func nested(item string) []string {
	if strings.HasPrefix(item, "[") && gjson.Valid(item) {
		return value{text: item}.items(lineBreak)
	}
	return []string{item}
}

var (
	listSeparator = regexp.MustCompile(`[,，;；、|\n]`)
	lineBreak     = regexp.MustCompile(`\n`)
	// A separator counts only before the next address, since an address may contain one.
	nextImage = regexp.MustCompile(`[\s,，;；|]+(https?://|/)`)
	nextFile  = regexp.MustCompile(`(?i)(\.(?:jpe?g|png|gif|webp|avif|bmp|svg))(?:[,，;；|]\s*|\s+)`)
)

func setTags(b *builder, field string, v value) error {
	var tags []string
	for _, item := range v.items(listSeparator) {
		tags = append(tags, nested(item)...)
	}
	for _, tag := range tags {
		if strings.ContainsAny(tag, ",，") && len(tags) > 1 {
			return fmt.Errorf("the site would split %.40q at its comma: remove the comma", tag)
		}
	}
	b.Form.Set(field, strings.Join(tags, ","))
	return nil
}

func setImages(b *builder, _ string, v value) error {
	if !strings.HasPrefix(v.text, "[") {
		v.text = nextImage.ReplaceAllString(v.text, "\n$1")
		v.text = nextFile.ReplaceAllString(v.text, "$1\n")
	}
	for _, image := range v.items(lineBreak) {
		if !isImage(image) {
			return fmt.Errorf("%.60q is neither a URL nor an image's file: give its address, or its path from the source's folder", image)
		}
		b.Form.Add("images[]", image)
	}
	return nil
}

var imageAddress = regexp.MustCompile(`(?i)^(https?://|/|uploads/)|\.(jpe?g|png|gif|webp|avif|bmp|svg)$`)

func isImage(text string) bool { return imageAddress.MatchString(text) }

func setCategories(b *builder, field string, v value) error {
	sep := listSeparator
	if field == "category_title" || field == "category" && strings.ContainsFunc(v.text, isPartOfName) {
		sep = lineBreak // a name may contain a comma
	}
	for _, item := range v.items(sep) {
		item = strings.Join(nested(item), "/") // Hexo's [Parent, Child]
		id, err := parseInteger(item)
		switch {
		case item == "":
		case field == "category_title":
			b.Categories = append(b.Categories, Category{Name: item})
		case field == "category" || err != nil:
			b.Categories = append(b.Categories, Category{id, item})
		case id > 0:
			b.Categories = append(b.Categories, Category{ID: id})
		}
	}
	return nil
}

func isPartOfName(r rune) bool { return !strings.ContainsRune("0123456789 ,;|", r) }

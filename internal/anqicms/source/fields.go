package source

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"golang.org/x/text/width"

	"github.com/heed/heed/internal/input"
)

// A setter puts a value that is not empty into a document, or says why it can't.
type setter func(b *builder, field string, v value) error

// fields are the API's own, with "category" for an id or a name, and "price_yuan"
// for a price as people write it. Those that make a draft are in [marks].
var fields = map[string]setter{
	"title": setLookedUp, "origin_url": setOrigin, "content": setContent, "id": setID, "cover": setCover,
	"publish_time": setTime, "price": setFen, "price_yuan": setYuan,
	"category": setCategories, "category_id": setCategories, "category_ids": setCategories, "category_title": setCategories,
	"tag": setTags, "flag": setTags, "images": setImages,
	"keywords": upTo(250), "seo_title": upTo(250), "template": upTo(250), "canonical_url": upTo(250), "fixed_link": upTo(190),
	"description": cutTo(1000), "url_token": cutTo(190), "logo": setText,
	"parent_id": setInteger, "module_id": setInteger, "stock": setCount,
	"read_level": setInteger, "sort": setInteger, "views": setCount,
}

// setterOf returns nil for a custom field.
func setterOf(field string) setter {
	if markNamed(field) != nil {
		return setMark
	}
	return fields[field]
}

func setText(b *builder, field string, v value) error {
	if v.list != nil {
		v.text = strings.Join(v.list, ",")
	}
	b.Form.Set(field, v.text)
	return nil
}

// cutTo is for what the site cuts too, but not when it reserves an id: its database then refuses the document.
func cutTo(limit int) setter {
	return func(b *builder, field string, v value) error {
		err := setText(b, field, v)
		b.Form.Set(field, Cut(b.Form.Get(field), limit))
		return err
	}
}

func upTo(limit int) setter {
	return func(b *builder, field string, v value) error {
		err := setText(b, field, v)
		if n := utf8.RuneCountInString(b.Form.Get(field)); n > limit {
			return fmt.Errorf("%d characters, and the site holds %d: shorten it", n, limit)
		}
		return err
	}
}

// setLookedUp sets a field by which the site looks documents up.
func setLookedUp(b *builder, field string, v value) error {
	b.Form.Set(field, v.text)
	if strings.Contains(v.text, `\`) {
		return errors.New("it has a backslash, which reaches the site's SQL unescaped and defeats its duplicate check: remove it, or write ＼")
	}
	return nil
}

// setOrigin shortens a long origin_url itself. The site would cut it and then
// never find it again, and two that differ only at the end would become one.
func setOrigin(b *builder, field string, v value) error {
	err := setLookedUp(b, field, v)
	if utf8.RuneCountInString(v.text) > MaxTitle {
		tail := "#" + Digest(v.text)
		b.Form.Set(field, Cut(v.text, MaxTitle-len(tail))+tail)
	}
	return err
}

func setContent(b *builder, field string, v value) error {
	if v.list != nil {
		v.text = strings.Join(v.list, "\n\n")
	}
	content, err := b.format.toHTML(v.text)
	b.noteTags(content)
	b.Form.Set(field, content)
	return err
}

var (
	wholeNumber = regexp.MustCompile(`^\+?(\d+)([.,]00?)?$`)
	numberLike  = regexp.MustCompile(`^[-+]?\d[\d.,' ]*([eE][-+]?\d+)?$`)
)

func parseInteger(text string) (int64, error) {
	if m := wholeNumber.FindStringSubmatch(width.Fold.String(text)); m != nil {
		if n, err := strconv.ParseInt(m[1], 10, 64); err == nil {
			return n, nil
		}
	}
	return 0, fmt.Errorf("the site would read %.40q as 0: write a whole number, in digits only", text)
}

func setInteger(b *builder, field string, v value) error {
	n, err := parseInteger(v.text)
	b.Form.Set(field, strconv.FormatInt(n, 10))
	return err
}

var grouped = regexp.MustCompile(`^\d{1,3}([,\p{Zs}]\d{3})+$`)

// setCount takes 1,200 too, since a count has no fraction.
func setCount(b *builder, field string, v value) error {
	if grouped.MatchString(v.text) {
		v.text = strings.Join(strings.Fields(strings.ReplaceAll(v.text, ",", "")), "")
	}
	return setInteger(b, field, v)
}

func setFen(b *builder, field string, v value) error {
	if setInteger(b, field, v) != nil {
		return fmt.Errorf("%.40q is not a whole number of fen, so the site would read it as 0: write 1990 for 19.90 yuan, or head the column 价格 or price_yuan", v.text)
	}
	return nil
}

var yuan = regexp.MustCompile(`^(?i:¥|rmb|cny)? ?(\d{1,15}|\d{1,3}(?:[, ]\d{3}){1,4})(?:[.,](\d\d?)|\.(\d\d)00+)? ?元?$`)

func setYuan(b *builder, _ string, v value) error {
	m := yuan.FindStringSubmatch(strings.Join(strings.Fields(width.Fold.String(v.text)), " "))
	if m == nil {
		return fmt.Errorf("%.40q is not a price in yuan: write it like 19.90, or leave it empty", v.text)
	}
	if !b.Form.Has("price") {
		fen, _ := strconv.ParseInt(strings.NewReplacer(",", "", " ", "").Replace(m[1])+(m[2] + m[3] + "00")[:2], 10, 64)
		b.Form.Set("price", strconv.FormatInt(fen, 10))
	}
	return nil
}

// setID lets a number be the document's id on the site. Any other id only names the row.
func setID(b *builder, field string, v value) error {
	if !numberLike.MatchString(width.Fold.String(v.text)) {
		b.ID = v.text
		return nil
	}
	n, err := parseInteger(v.text)
	if n > 0 {
		b.ID = strconv.FormatInt(n, 10)
		b.Form.Set(field, b.ID)
	}
	return err
}

// setCover tells the API's cover, which is about duplicates, from front matter's, which is a picture.
func setCover(b *builder, _ string, v value) error {
	switch {
	case among(v.text, yesWords):
		b.Overwrite = true
	case among(v.text, noWords):
	case numberLike.MatchString(v.text):
		return errors.New("2 and 3 ask for a second copy, which a rerun could not tell from a third: write 0 to keep what is on the site, or 1 to overwrite it")
	}
	return nil
}

// pictureNames are what themes call a post's picture in front matter, the likeliest first.
var pictureNames = strings.Fields("cover thumbnail cover_image featured_image featuredimage feature_image index_img image banner banner_img")

// findPicture gives a document that has no logo its picture, which may be an object with the address in it.
func (b *builder) findPicture(values map[string]value) {
	for _, name := range pictureNames {
		for field, v := range values {
			if b.Form.Has("logo") || input.ColumnKey(field) != name {
				continue
			}
			if strings.HasPrefix(v.text, "{") {
				v.text = gjson.Get(v.text, "[image,path,src,url].0").Str
			}
			if isImage(v.text) {
				b.Form.Set("logo", v.text)
				b.Custom = slices.DeleteFunc(b.Custom, func(custom string) bool { return custom == name })
			}
		}
	}
}

func setTime(b *builder, field string, v value) error {
	t, err := parseTime(v.text, b.opts.Zone, b.opts.DateOrder)
	b.Form.Set(field, t)
	return err
}

package source

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/width"
)

// A setter puts a value that is not empty into a document, or says why it can't.
type setter func(b *builder, field string, v value) error

// fields are the API's own, with "category" for an id or a name, and with
// "published" and "status", by which other systems mark a draft.
var fields = map[string]setter{
	"title": setLookedUp, "origin_url": setOrigin, "content": setContent, "id": setID, "cover": setCover,
	"draft": setDraft, "published": setPublished, "status": setStatus, "publish_time": setTime,
	"category": setCategories, "category_id": setCategories, "category_ids": setCategories, "category_title": setCategories,
	"tag": setTags, "flag": setTags, "images": setImages,
	"keywords": upTo(250), "seo_title": upTo(250), "template": upTo(250), "canonical_url": upTo(250), "fixed_link": upTo(190),
	"description": cutTo(1000), "url_token": cutTo(190), "logo": setText,
	"parent_id": setInteger, "module_id": setInteger, "price": setInteger, "stock": setInteger,
	"read_level": setInteger, "sort": setInteger, "views": setInteger,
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

var (
	yesWords   = []string{"true", "1", "1.0", "yes", "y", "t", "on", "x", "✓", "是", "真", "да", "истина", "wahr", "ja", "vrai", "oui"}
	noWords    = []string{"false", "0", "0.0", "no", "n", "f", "off", "否", "假", "нет", "ложь", "falsch", "nein", "faux", "non"}
	draftWords = []string{"draft", "private", "pending", "unpublished", "hidden", "trash", "草稿", "未发布"}
	liveWords  = []string{"publish", "published", "public", "live", "future", "发布", "已发布"}
)

func among(text string, lists ...[]string) bool {
	return slices.Contains(slices.Concat(lists...), strings.ToLower(text))
}

func setDraft(b *builder, _ string, v value) error {
	switch {
	case among(v.text, yesWords, draftWords):
		b.Form.Set("draft", "true")
	case !among(v.text, noWords, liveWords):
		return fmt.Errorf("%.40q is neither yes nor no, and the site would publish the document: write true or false", v.text)
	}
	return nil
}

func setPublished(b *builder, field string, v value) error {
	if among(v.text, noWords) {
		b.Form.Set("draft", "true")
	}
	return setCustom(b, field, v)
}

func setStatus(b *builder, field string, v value) error {
	if among(v.text, draftWords) {
		b.Form.Set("draft", "true")
	}
	return setCustom(b, field, v)
}

// setCover tells the API's cover, which is about duplicates, from front matter's, which is a picture.
func setCover(b *builder, _ string, v value) error {
	switch {
	case among(v.text, yesWords):
		b.Overwrite = true
	case among(v.text, noWords):
	case isImage(v.text):
		b.Form.Set("logo", v.text) // a logo column is set later, and wins
	case numberLike.MatchString(v.text):
		return errors.New("2 and 3 ask for a second copy, which a rerun could not tell from a third: write 0 to keep what is on the site, or 1 to overwrite it")
	}
	return nil
}

func setTime(b *builder, field string, v value) error {
	t, err := parseTime(v.text, b.opts.Zone, b.opts.DateOrder)
	b.Form.Set(field, t)
	return err
}

package anqicms

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/gosimple/unidecode"
	"github.com/tidwall/gjson"

	"github.com/heed/heed/internal/anqicms/source"
)

// The site's overwrite replaces a whole document, so an update has to send back all that it is to keep.

// plainFields are shown by the check just as they were sent, and emptied by a write that leaves them out.
var plainFields = strings.Fields("title seo_title keywords template canonical_url fixed_link price stock read_level sort parent_id")

// keptFields are all those that an update can leave as the site has them.
var keptFields = append(strings.Fields("description images[] category_ids[] url_token draft publish_time views"), plainFields...)

// endlessStock is what the database makes of a new document's stock of 0.
const endlessStock = "9999999"

func readPlain(data []byte) url.Values {
	fields := url.Values{}
	for _, name := range plainFields {
		if v := gjson.GetBytes(data, name); v.String() != "" && v.Raw != "0" {
			fields.Set(name, v.String())
		}
	}
	return fields
}

func kept(form url.Values) url.Values {
	fields := maps.Clone(form)
	maps.DeleteFunc(fields, func(name string, _ []string) bool { return !slices.Contains(keptFields, name) })
	return fields
}

// merge returns the form that gives the document what has changed in the row
// since r was recorded, and leaves it the rest.
func merge(row url.Values, r *record, found *stored) url.Values {
	site := maps.Clone(found.plain)
	site["url_token"] = []string{found.Slug}
	if found.state() == draft {
		site.Set("draft", "true")
	}
	if !r.derivedDescription(found) {
		site.Set("description", *found.Description)
	}
	if site["images[]"] = found.Images; r.derivedImages(found) {
		site.Del("images[]")
	}
	site["category_ids[]"] = row["category_ids[]"]
	if id := strconv.FormatInt(found.Category, 10); found.Category != 0 && id != row.Get("category_ids[]") {
		site["category_ids[]"] = append([]string{id}, slices.DeleteFunc(slices.Clone(row["category_ids[]"][1:]), func(other string) bool { return other == id })...)
	}

	form := maps.Clone(row)
	for _, name := range keptFields {
		// Only a slug that the owner has changed to another may move the page.
		if slices.Equal(row[name], r.Given[name]) || name == "url_token" && (r.Found || !row.Has(name)) {
			if form[name] = site[name]; len(site[name]) == 0 {
				delete(form, name)
			}
		}
	}
	return form
}

// obstacle says what an update would lose, if anything. With force, that may be an editor's text.
func obstacle(r *record, found *stored, force bool) error {
	switch {
	case found.Password != "":
		return errors.New("not updated: the page has a password, which the site's API would remove. Edit it in the admin panel, or lift the password there and add --retry-failed")
	case found.state() == binned:
		return errors.New("not updated: the page is in the recycle bin, and the site's API would take it out. Restore it in the admin panel and add --retry-failed, or remove the row")
	case !force && r.savedSince(found) && !r.showsEdit(found):
		return fmt.Errorf("not updated: an editor has saved document %d, and the site's API can neither show nor keep a change to its text, tags, flags or custom fields. "+
			"Copy the change into the source, then add --overwrite --again", found.ID)
	}
	return nil
}

// savedSince reports whether the document has been saved after heed's last write.
func (r *record) savedSince(found *stored) bool { return !r.Found && found.Updated > r.Until }

func (r *record) isUntouched(found *stored) bool { return !r.Found && found.Updated <= r.Until }

// differs reports a change that only a person can have made.
func (r *record) differs(found *stored) bool {
	return found.Password != "" || found.state() == binned || slices.ContainsFunc(plainFields, func(name string) bool {
		has := found.plain.Get(name)
		return has != "" && has != strings.TrimSpace(r.Sent.Get(name)) && (name != "stock" || has != endlessStock)
	})
}

// showsEdit reports whether anything that the check shows is not as heed left it.
func (r *record) showsEdit(found *stored) bool {
	description := r.derivedDescription(found) || *found.Description == r.Sent.Get("description")
	images := r.derivedImages(found) || slices.EqualFunc(found.Images, r.Sent["images[]"], isSameImage)
	emptied := slices.ContainsFunc(plainFields, func(name string) bool {
		return !found.plain.Has(name) && r.Sent.Has(name) && r.Sent.Get(name) != "0"
	})
	return r.differs(found) || emptied || !description || !images || found.state() != r.State || found.Link != r.Link ||
		strconv.FormatInt(found.Category, 10) != r.Sent.Get("category_ids[]")
}

// derivedDescription reports one that the site took from the old text, and should take from the new.
func (r *record) derivedDescription(found *stored) bool {
	if found.Description == nil || *found.Description == "" {
		return true
	}
	has := lead(*found.Description)
	return !r.Sent.Has("description") && (r.isUntouched(found) || r.Lead != "" && strings.HasPrefix(r.Lead, has) && len(has) >= min(len(r.Lead), 100))
}

func (r *record) derivedImages(found *stored) bool {
	return len(found.Images) == 0 || len(found.Images) == 1 && !r.Sent.Has("images[]") && (r.isUntouched(found) || isSameImage(found.Images[0], r.Picture))
}

// isSameImage allows for the host that the site puts before a path.
func isSameImage(shown, sent string) bool { return sent != "" && strings.HasSuffix(shown, sent) }

var (
	markup     = regexp.MustCompile(`(?s)<style.+?</style>|<script.+?</script>|<[^>]+>|&(nb|en|em)sp;`)
	firstImage = regexp.MustCompile(`(?i)<img.*?src=["'](.+?)["']`)
	notInSlug  = regexp.MustCompile(`[^a-z0-9]+`)
)

// lead returns the first letters and digits of a text, more than the site takes for a description.
func lead(content string) string {
	return source.Cut(strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return -1
	}, markup.ReplaceAllString(content[:min(len(content), 64<<10)], "")), 260)
}

func picture(content string) string {
	if m := firstImage.FindStringSubmatch(content); m != nil && !strings.HasPrefix(m[1], "data:") {
		return m[1]
	}
	return ""
}

// slug spells a title in Latin letters. The site would do so too, but it makes
// sure that no other page has a slug only if it is given one.
func slug(title string) string {
	spelt := notInSlug.ReplaceAllString(strings.ToLower(unidecode.Unidecode(title)), "-")
	if spelt = strings.Trim(source.Cut(spelt, 100), "-"); spelt == "" {
		return source.Digest(title)[:8]
	}
	return spelt
}

package anqitest

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

const (
	msgMiss      = "文档不存在"
	msgSameTitle = "文档标题重复，不允许重复导入"
)

// The values of [Document.Status].
const (
	Draft     = 0
	Published = 1
	Planned   = 2
	Binned    = 99
	// Halfway is Published in the table of drafts, which is how the site shows it. Its page is a 404.
	Halfway = -1
)

// A Stage is how far an import has got.
type Stage int

// The stages at which a restart has been seen to leave one.
const (
	Whole Stage = iota
	AmongDrafts
	BeforeContent
	BeforeTags
)

// A Document is one that the site holds.
type Document struct {
	ID          int64    `json:"id"`
	Title       string   `json:"title"`
	Keywords    string   `json:"keywords"`
	Description string   `json:"description"`
	Model       int64    `json:"module_id"`
	Category    int64    `json:"category_id"`
	Images      []string `json:"images"`
	Origin      string   `json:"origin_url"`
	Updated     int64    `json:"updated_time"`
	Created     int64    `json:"created_time"`
	Slug        string   `json:"url_token"`
	SEOTitle    string   `json:"seo_title"`
	Password    string   `json:"password"`
	Price       int64    `json:"price"`
	Stock       int64    `json:"stock"`

	Status  int        `json:"-"`
	Content string     `json:"-"`
	Tags    []string   `json:"-"`
	Form    url.Values `json:"-"` // as it was last sent

	collatedTitle, collatedOrigin string
}

// SetTitle changes the title, and what the database compares in its place.
func (d *Document) SetTitle(title string) { d.Title, d.collatedTitle = title, collate(title) }

// collate imitates utf8mb4_general_ci.
func collate(text string) string {
	var key []rune
	for _, r := range norm.NFD.String(strings.TrimRight(text, " ")) {
		if !unicode.Is(unicode.Mn, r) {
			key = append(key, min(unicode.ToLower(r), 0xFFFD))
		}
	}
	return string(key)
}

func (s *Site) first(match func(*Document) bool) *Document {
	if i := slices.IndexFunc(s.docs, match); i >= 0 {
		return s.docs[i]
	}
	return nil
}

func (s *Site) byID(id int64) *Document { return s.first(func(d *Document) bool { return d.ID == id }) }

// byTitle misses a published title with a backslash, which the real lookup does not escape.
func (s *Site) byTitle(title string) *Document {
	key := collate(title)
	return s.first(func(d *Document) bool {
		return d.collatedTitle == key && (d.Status != Published || !strings.Contains(title, `\`))
	})
}

func (s *Site) byOrigin(origin string, drafts bool) *Document {
	key := collate(origin)
	return s.first(func(d *Document) bool {
		return key != "" && d.collatedOrigin == key && (drafts || d.Status == Published)
	})
}

func (s *Site) check(query url.Values) answer {
	s.mu.Lock()
	defer s.mu.Unlock()
	slug := query.Get("url_token")
	doc := cmp.Or(s.byID(integer(query.Get("id"))), s.byTitle(query.Get("title")),
		s.first(func(d *Document) bool { return slug != "" && d.Status == Published && d.Slug == slug }),
		s.byOrigin(query.Get("origin_url"), true))
	if doc == nil || s.Blind != nil && s.Blind(query) {
		return failure(msgMiss)
	}
	hit := struct {
		Document
		Link   string `json:"link"`
		Status *int   `json:"status,omitempty"`
	}{Document: *doc, Link: s.link(doc)}
	if doc.Status != Published {
		hit.Status = new(max(doc.Status, -doc.Status))
	}
	return answer{Data: hit}
}

// importDocument takes the lock twice, so that two imports can race as they really do.
func (s *Site) importDocument(form url.Values) answer {
	for name, values := range form {
		form[name][0] = strings.TrimSpace(values[0])
	}
	s.mu.Lock()
	p, msg := s.admit(form)
	p.knownTags = s.tags
	s.mu.Unlock()
	if msg != "" {
		return failure(msg)
	}
	if s.BeforeWrite != nil {
		s.BeforeWrite(form)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.save(form, p)
}

// A place is where an import will be written.
type place struct {
	category Category
	id       int64 // zero for the next automatic one
	reserve  bool  // the id is explicit, and was free

	knownTags []string // when the import began
}

func (s *Site) admit(form url.Values) (p place, refusal string) {
	var ok bool
	switch p.category, ok = s.category(form); {
	case !ok:
		return p, "请选择一个栏目"
	case form.Get("title") == "":
		return p, "请填写文章标题"
	case form.Get("content") == "":
		return p, "请填写文章内容"
	}
	var taken *Document
	if id := integer(form.Get("id")); id > 0 {
		if taken, refusal = s.byID(id), "文档ID重复，不允许重复导入"; taken == nil {
			p.id, p.reserve = id, true
		}
	} else if taken, refusal = s.byTitle(form.Get("title")), msgSameTitle; taken == nil {
		taken, refusal = s.byOrigin(form.Get("origin_url"), false), "文档重复，不允许重复导入"
	}
	switch cover := form.Get("cover"); {
	case taken == nil, integer(cover) > 1:
	case cover == "1", cover == "true":
		p.id = taken.ID
	default:
		return p, refusal
	}
	return p, ""
}

func (s *Site) category(form url.Values) (Category, bool) {
	id, title := integer(cmp.Or(form.Get("category_ids[]"), form.Get("category_id"))), form.Get("category_title")
	i := slices.IndexFunc(s.Categories, func(c Category) bool { return c.ID == id || id == 0 && c.Title == title })
	if i < 0 && id == 0 && title != "" {
		i = len(s.Categories)
		s.Categories = append(s.Categories, Category{ID: int64(i + 1), Title: title, Model: 1})
	}
	if i < 0 {
		return Category{}, false
	}
	return s.Categories[i], true
}

var (
	tags       = regexp.MustCompile(`<[^>]*>`)
	firstImage = regexp.MustCompile(`<img[^>]* src="([^"]+)"`)
)

// save uses no transaction: each failure leaves what came before it.
func (s *Site) save(form url.Values, p place) answer {
	if p.reserve {
		// Nothing has been cut yet, and the database refuses what does not fit.
		if title := form.Get("title"); s.byID(p.id) != nil || first190(title) != title || utf8.RuneCountInString(form.Get("description")) > 1000 {
			return failure("导入文章失败")
		}
		s.store(p, form).Status = Draft
	}
	if p.category.Model == 2 && form.Get("sku") == "" {
		return failure("SKU必填")
	}
	isNew, slug, stage := p.id == 0, s.slug(form, p.id), Whole
	if s.Crash != nil {
		stage = s.Crash(form)
	}
	if isNew {
		p.id = s.NextID
		s.NextID++
	}
	if utf8.RuneCountInString(form.Get("keywords")) > 250 {
		return failure("Error 1406 (22001): Data too long for column 'keywords' at row 1")
	}
	doc, content := s.store(p, form), form.Get("content")
	text := []rune(tags.ReplaceAllString(content[:min(len(content), 4000)], ""))
	doc.Description = cmp.Or(doc.Description, string(text[:min(len(text), 250)]))
	doc.Images = slices.Concat(form["images[]"], form["logo"])
	if m := firstImage.FindStringSubmatch(content); m != nil && doc.Images == nil {
		doc.Images = m[1:]
	}
	doc.Slug, doc.Status = slug, Published
	if at, err := time.ParseInLocation(time.DateTime, form.Get("publish_time"), time.Local); err == nil {
		doc.Created = at.Unix()
	}
	if doc.Created > time.Now().Unix() {
		doc.Status = Planned
	}
	if draft, _ := strconv.ParseBool(form.Get("draft")); draft {
		doc.Status = Draft
	}
	if len(content) > s.MaxContent {
		return failure("Error 1153 (08S01): Got a packet bigger than 'max_allowed_packet' bytes")
	}
	if stage == AmongDrafts && doc.Status == Published {
		doc.Status = Halfway
	}
	if stage == AmongDrafts || stage == BeforeContent {
		return answer{}
	}
	if doc.Content = content; stage == BeforeTags {
		return answer{}
	}
	doc.Tags = strings.FieldsFunc(form.Get("tag"), func(r rune) bool { return r == ',' || r == '，' })
	for _, tag := range doc.Tags {
		if !slices.Contains(p.knownTags, tag) {
			s.tags = append(s.tags, tag)
		}
	}
	if isNew && doc.Status == Published {
		s.addToSitemap(doc)
	}
	return answer{Data: map[string]any{"id": doc.ID, "url": s.link(doc)}, Msg: "发布成功"}
}

// store writes a document's main row, over any that has its id.
func (s *Site) store(p place, form url.Values) *Document {
	doc := s.byID(p.id)
	if doc == nil {
		doc = &Document{ID: p.id, Created: time.Now().Unix()}
		s.docs = append(s.docs, doc)
	}
	title := form.Get("title")
	if cut := first190(title); cut != title {
		if title = cut; strings.Count(cut, " ") >= 2 {
			title = cut[:strings.LastIndexByte(cut, ' ')]
		}
	}
	doc.SetTitle(title)
	doc.Origin = cmp.Or(first190(form.Get("origin_url")), doc.Origin)
	doc.collatedOrigin = collate(doc.Origin)
	doc.Keywords, doc.Description, doc.Form = form.Get("keywords"), form.Get("description"), form
	doc.SEOTitle, doc.Password, doc.Price, doc.Stock = form.Get("seo_title"), "", integer(form.Get("price")), cmp.Or(integer(form.Get("stock")), 9999999)
	doc.Model, doc.Category, doc.Updated = p.category.Model, p.category.ID, time.Now().Unix()
	return doc
}

func first190(text string) string {
	runes := []rune(text)
	return string(runes[:min(len(runes), 190)])
}

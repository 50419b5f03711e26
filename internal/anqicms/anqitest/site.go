// Package anqitest is a stand-in for an AnQiCMS 3.5.8 site, faults included.
// Its test holds it to exchanges recorded from the real one.
package anqitest

import (
	"encoding/json"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Token is the site's import token.
const Token = "example-import-token"

// A Category holds documents of one model. Those of model 2 require the custom field "sku".
type Category struct {
	ID     int64  `json:"id"`
	Parent int64  `json:"parent_id"`
	Title  string `json:"title"`
	Model  int64  `json:"-"`
}

// A Site is an [http.Handler]. Change its fields only while no request is in flight.
type Site struct {
	NotInstalled bool
	Categories   []Category
	// NextID is the next automatic id. Like the real counter, it knows nothing of explicit ones.
	NextID int64
	// MaxContent is the size in bytes above which the content is lost after the document is published.
	MaxContent int
	// Limiter turns on the limiter with its default numbers, and its ban on an empty User-Agent.
	Limiter bool
	// BeforeWrite, unless nil, runs between an import's duplicate check and its write.
	BeforeWrite func(form url.Values)
	// Crash, unless nil, says how far an import gets. The reply to one that is cut short means nothing.
	Crash func(form url.Values) Stage
	// Blind, unless nil, says whether the database fails an existence check, which the site reports as a miss.
	Blind func(query url.Values) bool
	// AutoSitemap adds each new page to the sitemap. NamedPages puts slugs in addresses, in place of ids.
	AutoSitemap, NamedPages bool

	mu     sync.Mutex
	docs   []*Document
	visits map[netip.Addr][]int64 // the minute of each request
	banned map[netip.Addr]time.Time

	tags        []string
	sitemap     []string
	sitemapBusy time.Time
	files       map[string][]byte
	uploads     int
}

// New returns a site with no documents and the categories News (1), News/Local (2) and Goods (3).
func New() *Site {
	return &Site{
		Categories: []Category{{1, 0, "News", 1}, {2, 1, "Local", 1}, {3, 0, "Goods", 2}},
		NextID:     1, MaxContent: 32 << 20,
		visits: map[netip.Addr][]int64{}, banned: map[netip.Addr]time.Time{}, files: map[string][]byte{},
	}
}

// Documents returns a copy of what the site holds, oldest first.
func (s *Site) Documents() (docs []Document) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, doc := range s.docs {
		docs = append(docs, *doc)
	}
	return docs
}

// Tags returns the site's tags, among which one may be twice.
func (s *Site) Tags() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.tags)
}

// Edit changes a document, as an administrator might.
func (s *Site) Edit(id int64, change func(*Document)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	doc := s.byID(id)
	doc.Updated = time.Now().Unix()
	change(doc)
}

// An answer is the JSON of a reply.
type answer struct {
	Code int    `json:"code"`
	Data any    `json:"data,omitempty"`
	Msg  string `json:"msg,omitempty"`
}

func failure(msg string) answer { return answer{Code: -1, Msg: msg} }

var translations = map[string]map[string]string{
	"en-US": {msgSameTitle: "Document title is repeated, duplicate import is not allowed", msgMiss: "Document does not exist"},
	"zh-TW": {msgSameTitle: "文件標題重複，不允許重複匯入"},
}

func (s *Site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.NotInstalled {
		w.Header().Set("Location", "/install")
		w.WriteHeader(http.StatusFound)
		return
	}
	if status, text := s.limit(r); status != 0 {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, text)
		return
	}
	_ = r.ParseMultipartForm(64 << 20) // JSON, and a urlencoded body of over 10 MiB, go unread
	prefix, route, found := strings.Cut(r.URL.Path, "/api/import/")
	if before, ok := strings.CutSuffix(r.URL.Path, "/attachment/upload"); ok {
		prefix, route, found = before, "upload", true
	}
	var a answer
	switch {
	case !found || strings.Count(prefix, "/") > 1 || !slices.Contains([]string{"archive", "categories", "sitemap", "upload"}, route):
		http.Error(w, "<html>404</html>", http.StatusNotFound)
		return
	case r.FormValue("token") != Token:
		a = failure("Token错误")
	case route == "categories":
		a = s.listCategories(r.Form)
	case route == "sitemap":
		a = s.rebuildSitemap(r.Form)
	case route == "upload":
		a = s.upload(r)
	case r.Method == http.MethodGet:
		a = s.check(r.Form)
	default:
		a = s.importDocument(r.PostForm)
	}
	if translated, ok := translations[r.Header.Get("Accept-Language")][a.Msg]; ok {
		a.Msg = translated
	}
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	_ = json.NewEncoder(w).Encode(a) // the client may have hung up, which cancels nothing
}

// limit returns the limiter's reply, or zero to let the request through.
func (s *Site) limit(r *http.Request) (status int, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	client, _ := netip.ParseAddrPort(r.RemoteAddr)
	addr, now := client.Addr(), time.Now()
	switch {
	case !s.Limiter || addr.IsLoopback() || addr.IsPrivate():
		return 0, ""
	case r.UserAgent() == "":
		return http.StatusOK, ""
	case now.Before(s.banned[addr]):
		return http.StatusForbidden, "Your IP is blocked."
	}
	minute := now.Unix() / 60
	s.visits[addr] = append(slices.DeleteFunc(s.visits[addr], func(m int64) bool { return m <= minute-5 }), minute)
	if len(s.visits[addr]) > 100 {
		s.banned[addr] = now.Add(time.Hour)
		return http.StatusTooManyRequests, "Too many requests from this IP."
	}
	return 0, ""
}

func (s *Site) listCategories(form url.Values) answer {
	s.mu.Lock()
	defer s.mu.Unlock()
	model := integer(form.Get("module_id"))
	if model > 2 {
		return failure("未定义模型")
	}
	var list []Category
	for _, c := range s.Categories {
		if (model == 0 || c.Model == model) && (form.Get("show_type") != "1" || c.Parent == 0) {
			list = append(list, c)
		}
	}
	return answer{200, list, "获取成功"}
}

// integer reads anything but a whole number as zero.
func integer(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

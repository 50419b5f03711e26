package anqitest

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"image"
	_ "image/png" // the one kind that tests upload
	"io"
	"maps"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gosimple/unidecode"
)

// Base is the address that the site believes it has.
const Base = "http://www.example.com"

// sitemapLag is how long the site takes, in the background, to add a page to its sitemap.
const sitemapLag = 200 * time.Millisecond

func (s *Site) link(d *Document) string {
	name := fmt.Sprint(d.ID)
	if s.NamedPages {
		name = d.Slug
	}
	return fmt.Sprintf("%s/%s/%s.html", Base, map[int64]string{1: "news", 2: "product"}[d.Model], name)
}

var notInSlug = regexp.MustCompile(`[^a-z0-9]+`)

// slug keeps clear of other documents' only if it is given one, or the document has its id already.
func (s *Site) slug(form url.Values, id int64) string {
	taken := func(slug string) bool {
		return s.first(func(d *Document) bool { return d.Slug == slug && d.ID != id }) != nil
	}
	given := form.Get("url_token")
	base := strings.Trim(notInSlug.ReplaceAllString(strings.ToLower(cmp.Or(given, unidecode.Unidecode(form.Get("title")))), "-"), "-")
	slug := base
	for n := 1; (given != "" || id != 0) && taken(slug); n++ {
		slug = fmt.Sprint(base, "-", n)
	}
	return slug
}

// Sitemap returns the addresses of the documents that the sitemap lists.
func (s *Site) Sitemap() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.sitemap)
}

// addToSitemap reads an empty file if the last update is still writing it.
func (s *Site) addToSitemap(d *Document) {
	if !s.AutoSitemap {
		return
	}
	if time.Now().Before(s.sitemapBusy) {
		s.sitemap = nil
	}
	s.sitemap, s.sitemapBusy = append(s.sitemap, s.link(d)), time.Now().Add(sitemapLag)
}

// rebuildSitemap is undone by an update that is still under way.
func (s *Site) rebuildSitemap(form url.Values) answer {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !time.Now().Before(s.sitemapBusy) {
		s.sitemap = nil
		for _, d := range s.docs {
			if d.Status == Published {
				s.sitemap = append(s.sitemap, s.link(d))
			}
		}
	}
	if form.Get("async") == "1" {
		return answer{Msg: "已提交后台处理，请稍后查看结果"}
	}
	return answer{Msg: "Sitemap已更新", Data: json.RawMessage(fmt.Sprintf(`{"auto_build":%d,"type":"txt","updated_time":0,`+
		`"sitemap_url":"http://www.example.com/sitemap.txt","exclude_tag":false,`+
		`"exclude_module_ids":null,"exclude_category_ids":null,"exclude_page_ids":null}`, map[bool]int{true: 1}[s.AutoSitemap]))}
}

// Files returns what has been uploaded, by its address, and how many uploads there were.
func (s *Site) Files() (files map[string][]byte, uploads int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.files), s.uploads
}

// upload names a picture after its bytes. Any other file keeps its name, and replaces one that has it.
func (s *Site) upload(r *http.Request) answer {
	file, info, err := r.FormFile("file")
	if err != nil {
		return failure(err.Error())
	}
	defer file.Close()
	data, _ := io.ReadAll(file)
	name := info.Filename
	if path.Ext(name) == ".png" {
		if _, _, err := image.Decode(bytes.NewReader(data)); err != nil {
			return failure(err.Error())
		}
		name = fmt.Sprintf("%.8x.png", sha256.Sum256(data))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	address := Base + "/uploads/" + name
	s.files[address] = data
	s.uploads++
	return answer{Data: map[string]any{"logo": address}}
}

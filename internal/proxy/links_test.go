package proxy

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestCookiesGoBackToTheirOwnUpstream(t *testing.T) {
	t.Parallel()
	up := newAPI(t, func(w http.ResponseWriter, r *http.Request, _ int64) {
		w.Header().Set("Set-Cookie", r.Header.Get("Give"))
	})
	s := start(t, up.URL, Config{Upstreams: []Upstream{upstream(t, "shop", up.URL+"/v2")}})
	for given, want := range map[string]string{
		"s=1":                                    "s=1",
		"path=1; Domain=.a.test; path=/; Secure": "path=1; Path=/shop; Secure",
		"s=1; Path=/v2/":                         "s=1; Path=/shop",
		"s=1; Path=/v2/cart":                     "s=1; Path=/shop/cart",
		"s=1; Path=/v22":                         "s=1; Path=/_heed/",
	} {
		s.get(t, "/shop/a", "Give", given).wantHeader(t, "Set-Cookie", want)
	}
	s.get(t, "/a", "Give", "s=1; Path=/").wantHeader(t, "Set-Cookie", "s=1; Path=/")
	s.get(t, "/a", "Give", "s=1; Path=/b").wantHeader(t, "Set-Cookie", "s=1; Path=/b")
}

func TestAVersionIsNotDoubled(t *testing.T) {
	t.Parallel()
	up := newAPI(t, func(w http.ResponseWriter, r *http.Request, _ int64) {
		w.Header().Set("Location", r.Header.Get("To"))
		w.Header().Set("Set-Cookie", "s=1; Path=/openai/v1/files")
		fmt.Fprintf(w, "(%s)", r.URL.Path)
	})
	s := start(t, up.URL+"/openai/v1", Config{Upstreams: []Upstream{upstream(t, "ai", up.URL+"/openai/v1/")}})
	for _, place := range []string{"", "/v1", "/openai/v1", "/ai", "/ai/v1"} {
		r := s.get(t, place+"/files", "To", "/openai/v1/files/1")
		r.want(t, 200, "(/openai/v1/files)")
		r.wantHeader(t, "Location", s.url+place+"/files/1")
		r.wantHeader(t, "Set-Cookie", "s=1; Path="+place+"/files")
	}
	s.get(t, "/v10/files").want(t, 200, "(/openai/v1/v10/files)")
	link := s.get(t, "/files", "To", "/openai/v1/v1/odd").Header.Get("Location")
	s.get(t, strings.TrimPrefix(link, s.url)).want(t, 200, "(/openai/v1/v1/odd)")
}

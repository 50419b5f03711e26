package proxy

import (
	"net/http"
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

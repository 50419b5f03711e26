package batch

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/heed/heed/internal/testenv"
)

// stored returns the results, and the ledger after them.
func (r *runner) stored() string {
	results, err := os.ReadFile(r.Results)
	testenv.Must(r.t, err)
	ledger, err := os.ReadFile(r.Results + ".ledger")
	testenv.Must(r.t, err)
	return string(results) + string(ledger)
}

func TestWhatResultsHide(t *testing.T) {
	const value, other = "a1b2c3d4e5f6a7b8c9", "f6e5d4c3b2a1f0e9d8"
	for name, c := range map[string]struct {
		rows   string
		hidden bool
	}{
		"in every row":          {"/a?key=VALUE /b?key=VALUE", true},
		"in most rows":          {"/a?key=VALUE /b?key=VALUE /health", true},
		"beside data":           {"/?key=VALUE&appid=1 /?key=VALUE&appid=2", true},
		"in every path":         {"/v3/VALUE?a /v3/VALUE?b", true},
		"a known shape":         {"/?token=xoxb-VALUE&api_key=x /?token=" + other, true},
		"a known path":          {"/bot123456:VALUEabcd/getMe /other /more", true},
		"a signature":           {"/?sig=VALUE /?sig=" + other, true},
		"changing":              {"/?key=VALUE /?key=" + other, false},
		"beside a credential":   {"/a?key=VALUE&api_key=x /b?key=VALUE&api_key=x", false},
		"in one row of several": {"/?token=VALUE /a /b", false},
		"a record's id":         {"/orders/VALUE/a /orders/VALUE/b", false},
		"the end of one path":   {"/commit/VALUE", false},
	} {
		r := newRunner(t)
		r.opts.Base = mustURL(t, "http://a.test")
		r.serve = func(req *http.Request, reply *http.Response) {
			reply.Body = io.NopCloser(strings.NewReader(fmt.Sprintf(`{"self":%q}`, req.URL)))
		}
		_, err := r.try(strings.NewReplacer(" ", "\n", "VALUE", value).Replace(c.rows))
		testenv.Must(t, err)
		if text := r.stored(); strings.Contains(text, value) == c.hidden || strings.Contains(text, "redacted") && !c.hidden {
			t.Errorf("%s: hidden should be %v", name, c.hidden)
		}
	}
}

func TestNextLinkIsFollowedAsWritten(t *testing.T) {
	for name, c := range map[string]struct{ row, link, want string }{
		"a session":          {row: "/s", link: "/s?session_id=abc12345xyz&&page=PAGE"},
		"a token handed out": {row: "/s", link: "/s?access_token=handed-out-1&page=PAGE"},
		"a cursor":           {row: "/s?token=start&api_key=TOKEN", link: "/s?api_key=TOKEN&page=PAGE"},
		"another name":       {row: "/s?api_key=TOKEN", link: "/s?k=TOKEN&api_key=TOKEN&page=PAGE"},
		"within a value":     {row: `{"url":"/s","headers":{"X-Api-Key":"TOKEN"}}`, link: "/s?from=a%3ATOKEN&page=PAGE"},
		"in the path":        {row: "/bot123456:TOKENabc/s", link: "/bot123456:TOKENabc/s?page=PAGE"},
		"left out":           {row: "/s?api_key=TOKEN", link: "/s?page=PAGE", want: "/s?page=PAGE&api_key=TOKEN"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRunner(t)
			r.opts.Base, r.opts.Paging.Known, r.SameRows, r.Limit = mustURL(t, "http://a.test"), true, true, 1
			for page, token := range []string{oldToken, oldToken, newToken} {
				fill := func(text string, page int) string {
					return strings.NewReplacer("TOKEN", token, "PAGE", fmt.Sprint(page)).Replace(text)
				}
				r.serve = func(_ *http.Request, reply *http.Response) {
					reply.Header.Set("Link", "<"+fill(c.link, page+1)+`>; rel="next"`)
				}
				_, err := r.try(fill(c.row, 0))
				if want := fill(cmp.Or(c.want, c.link), page); err != nil || len(r.sent) != 1 || page > 0 && r.sent[0] != want {
					t.Fatalf("sent %q with error %v, want %q", r.sent, err, want)
				}
				if strings.Contains(r.stored(), token) {
					t.Error("the token was stored")
				}
			}
		})
	}
}

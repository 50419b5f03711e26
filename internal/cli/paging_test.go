//go:build unix

package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/heed/heed/internal/testenv"
)

const listed = 95

// pageAfter returns ten records as JSON, and the cursor of the next page or "". A cursor is the last record's id.
func pageAfter(cursor string) (records, next string) {
	first := 0
	if n, err := strconv.Atoi(cursor); err == nil {
		first = n + 1
	}
	var all []string
	for n := first; n < min(first+10, listed); n++ {
		all = append(all, fmt.Sprintf(`{"id":"%d","created":%d}`, n, 1000+n))
	}
	if first+10 < listed {
		next = strconv.Itoa(first + 9)
	}
	return "[" + strings.Join(all, ",") + "]", next
}

// serveListings stands in for Stripe, Slack, Notion and GitHub's GraphQL, after their documentation.
func serveListings(w http.ResponseWriter, r *http.Request, _ int) {
	body, _ := io.ReadAll(r.Body)
	query := r.URL.Query()
	records, next := pageAfter(query.Get("starting_after") + query.Get("cursor") +
		gjson.GetBytes(body, "start_cursor").Str + gjson.GetBytes(body, "variables.endCursor").Str)
	var reply string
	switch path := r.URL.Path; {
	case path == "/v1/customers":
		reply = fmt.Sprintf(`{"object":"list","url":"/v1/customers","has_more":%v,"data":%s}`, next != "", records)
	case strings.HasSuffix(path, "/payment_methods"):
		reply = `{"object":"list","has_more":false,"data":[]}`
	case path == "/api/users.list":
		reply = fmt.Sprintf(`{"ok":true,"members":%s,"response_metadata":{"next_cursor":%q}}`, records, next)
	case strings.HasSuffix(path, "/query"):
		reply = strings.Replace(fmt.Sprintf(`{"object":"list","results":%s,"next_cursor":%q,"has_more":%v}`, records, next, next != ""), `""`, "null", 1)
	case path == "/graphql":
		reply = fmt.Sprintf(`{"data":{"repository":{"issues":{"nodes":%s,"pageInfo":{"hasNextPage":%v,"endCursor":%q}}}}}`, records, next != "", next)
	}
	answerJSON(w, http.StatusOK, reply)
}

// wantEveryRecordOnce reads the records at path in the bodies of the results.
func (d jobDir) wantEveryRecordOnce(results, path string) {
	d.Helper()
	var got, want []string
	for _, r := range d.results(results) {
		for _, id := range gjson.GetBytes(r.Body, path+".#.id").Array() {
			got = append(got, id.String())
		}
	}
	for n := range listed {
		want = append(want, strconv.Itoa(n))
	}
	if !slices.Equal(got, want) {
		d.Errorf("%s has the records %v", results, got)
	}
}

func TestTheRecipesExportEveryRecord(t *testing.T) {
	text, err := os.ReadFile(filepath.Join(testenv.Root(), "docs/recipes/export-an-api.md"))
	testenv.Must(t, err)
	reader := newDocsReader(t)
	for _, block := range fencedBlock.FindAllStringSubmatch(string(text), -1) {
		reader.follow(block[1], block[2])
	}
	for name, lines := range map[string]int{
		"customers.csv": listed + 1, "users.csv": listed + 1, "pages.csv": listed + 1, "issues.csv": listed + 1, "methods.jsonl": listed, "all-customers.jsonl": listed,
	} {
		if got := strings.Count(string(reader.read(name)), "\n"); got != lines {
			t.Errorf("%s has %d lines, want %d", name, got, lines)
		}
	}
}

func TestPagingThroughDjangoRESTFramework(t *testing.T) {
	d := newJobDir(t)
	const python = "/usr/bin/python3" // the one that has Debian's packages
	if exec.CommandContext(t.Context(), python, "-c", "import rest_framework").Run() != nil {
		testenv.Skip(t, "python3-djangorestframework is not installed")
	}
	addr := testenv.FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	server := d.startProgram(python, filepath.Join(testenv.Root(), "internal/cli/testdata/drf.py"), port)
	d.until("Django has started", func() bool { return strings.Contains(string(d.read(server.log)), "listening") })
	for i, c := range [][]string{
		{"pages", "--paginate"}, {"offset", "--paginate"}, {"cursor", "--paginate"},
		{"pages", "--next", "query.page+=1"}, {"offset", "--next", "query.offset+={body.results.#}"}, {"cursor", "--next", "url={body.next}"},
	} {
		d.write("in.txt", "http://"+addr+"/"+c[0])
		d.start(append([]string{"run", "in.txt", "-o", fmt.Sprint(i)}, c[1:]...)...).exits(0, "10 done", "95 records in 10 pages")
		d.wantEveryRecordOnce(fmt.Sprint(i), "results")
	}
}

func TestAListingSurvivesKills(t *testing.T) {
	d := newJobDir(t)
	var victim atomic.Pointer[jobProcess]
	random := rand.New(rand.NewPCG(1, 2))
	var plan []int
	for range 1000 {
		plan = append(plan, random.IntN(5))
	}
	api := d.serve(func(w http.ResponseWriter, r *http.Request, nth int) {
		kill := func() {
			if p := victim.Swap(nil); p != nil {
				_ = p.Process.Kill()
			}
		}
		switch plan[nth] {
		case 0: // inside a page
			w.Header().Set("Content-Length", "1000")
			answerJSON(w, http.StatusOK, `{"results":[{"id":"stray"},`)
			w.(http.Flusher).Flush()
			kill()
			return
		case 1: // about when it is committed
			time.AfterFunc(time.Duration(nth%4)*time.Millisecond, kill)
		}
		serveListings(w, r, nth)
	})
	d.write("in.jsonl", `{"url":"`+api.URL+`/query","json":{"page_size":10}}`)
	kills := 0
	for ; kills < 200; kills++ {
		p := d.run("--paginate", "--repeatable")
		if victim.Store(p); p.Wait() == nil {
			break
		}
	}
	if d.wantEveryRecordOnce("out.jsonl", "results"); kills == 0 {
		t.Error("no run was killed")
	}
}

func TestAPostIsNotPagedUnlessItIsAQuery(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(serveListings)
	d.write("in.jsonl", `{"url":"`+api.URL+`/query","json":{}}`)
	d.run("--paginate").exits(1, "add --repeatable")
	d.wantSent(api, map[string]int{"POST /query": 1})
	d.run("--paginate", "--repeatable", "--retry-failed").exits(0, "paging by Notion")
	d.wantEveryRecordOnce("out.jsonl", "results")
}

func TestAListingThatCannotGoOnIsNoSuccess(t *testing.T) {
	d := newJobDir(t)
	var expired atomic.Bool
	api := d.serve(func(w http.ResponseWriter, r *http.Request, _ int) {
		records, next := pageAfter(r.FormValue("from"))
		if expired.Load() && r.FormValue("from") != "" {
			answerJSON(w, http.StatusBadRequest, `{"error":{"message":"bad bookmark"}}`)
			return
		}
		answerJSON(w, http.StatusOK, fmt.Sprintf(`{"rows":%s,"has_more":%v,"meta":{"bookmark":%q}}`, records, next != "", next))
	})
	d.write("in.jsonl", api.URL)
	d.start("run", "in.jsonl", "-o", "plain").exits(0, "1 reply had a next page")
	d.run("--paginate").exits(1, "--next 'query.bookmark={body.meta.bookmark}'")
	d.run("--retry-failed", "--next", "query.from={body.meta.mark}").exits(1, `try one of ["body.meta.bookmark"]`)
	d.run("--retry-failed", "--next", "query.bookmark={body.meta.bookmark}").exits(1, "the same records as the one before")
	expired.Store(true)
	d.run("--again", "--next", "query.from={body.meta.bookmark}").exits(1, "bad bookmark", "--again starts the listing anew")
	expired.Store(false)
	d.run("--again", "--next", "query.from={body.meta.bookmark}").exits(0)
	d.wantEveryRecordOnce("out.jsonl", "rows")
}

func TestLargePagesAreFollowedWithoutKeepingTheirToken(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(func(w http.ResponseWriter, r *http.Request, _ int) {
		if r.FormValue("access_token") != "SECRET-of-the-page" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		page, _ := strconv.Atoi(r.FormValue("after"))
		next := fmt.Sprintf(`,"paging":{"next":"http://%s/feed?access_token=SECRET-of-the-page&after=%d"}`, r.Host, page+1)
		answerJSON(w, http.StatusOK, fmt.Sprintf(`{"data":[%q]%s}`, strings.Repeat("x", 1+page%2*2<<20), map[bool]string{true: next}[page < 3]))
	})
	d.write("in.jsonl", api.URL+"/feed?access_token=SECRET-of-the-page")
	d.run("--paginate").exits(0, "4 done")
	d.wantNoSecret("in.jsonl")
}

func TestSinceAdvancesOnlyAfterAWholeRound(t *testing.T) {
	d := newJobDir(t)
	var stock, broken atomic.Int64
	api := d.serve(func(w http.ResponseWriter, r *http.Request, _ int) {
		after, _ := strconv.Atoi(r.FormValue("after"))
		page, _ := strconv.Atoi(r.FormValue("page"))
		if page > 0 && broken.Load() > 0 {
			w.WriteHeader(http.StatusGone)
			return
		}
		items := []map[string]int{}
		for n := int(stock.Load()) - 10*page; n > after && len(items) < 10; n-- { // the newest first
			items = append(items, map[string]int{"n": n})
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"items": items})
	})
	d.write("in.jsonl", api.URL+"/list?page=0")
	var asked []string
	for _, night := range []struct{ stock, broken int64 }{{9, 0}, {9, 0}, {40, 1}, {100, 0}, {100, 0}} {
		stock.Store(night.stock)
		broken.Store(night.broken)
		before := len(api.got("GET /list"))
		d.run("--again", "--next", "query.page+=1", "--since", "query.after={n}").exits(int(night.broken))
		asked = append(asked, api.got("GET /list")[before].FormValue("after"))
	}
	if want := []string{"", "9", "9", "9", "100"}; !slices.Equal(asked, want) {
		t.Errorf("asked after %q, want %q", asked, want)
	}
	stock.Store(200)
	d.run("--again", "--since", "query.after={m}").exits(1, `no record has {m}`, `["n"]`)
}

func TestAcceptedJobsArePolled(t *testing.T) {
	d := newJobDir(t)
	var slowIsDone atomic.Bool
	api := d.serve(func(w http.ResponseWriter, r *http.Request, nth int) {
		name := r.URL.Path[strings.LastIndex(r.URL.Path, "/")+1:]
		switch {
		case r.Method == http.MethodPost && name == "lost":
			answerJSON(w, http.StatusAccepted, `{"job":"lost"}`)
		case r.Method == http.MethodPost:
			answerJSON(w, http.StatusAccepted, fmt.Sprintf(`{"id":%q,"status":"queued"}`, name))
		case name == "slow" && !slowIsDone.Load():
			w.Header().Set("Retry-After", "3")
			answerJSON(w, http.StatusOK, `{"status":"running"}`)
		case nth == 1:
			answerJSON(w, http.StatusOK, `{"status":"running"}`)
		case name == "bad":
			answerJSON(w, http.StatusOK, `{"status":"FAILED","error":{"message":"no such format"}}`)
		default:
			answerJSON(w, http.StatusOK, `{"status":"Succeeded"}`)
		}
	})
	d.write("in.jsonl", api.rows("POST slow", "POST good", "POST bad", "POST lost")...)
	flags := []string{"--poll", "/jobs/{body.id}", "--until", "body.status=succeeded", "--workers", "1"}
	d.run(append(flags, "--max-wait", "2.9s")...).exits(75, "has not ended yet", "no such format", `try one of ["body.job"]`)
	slowIsDone.Store(true)
	d.run(append(flags, "--retry-failed")...).exits(1)
	if r := d.wantStates("slow=done good=done bad=failed lost=failed"); string(r[0].Body) != `{"status":"Succeeded"}` || string(r[3].Body) != `{"job":"lost"}` {
		t.Errorf("got %+v", r)
	}
	d.wantSent(api, map[string]int{"POST /slow": 1, "POST /good": 1, "POST /bad": 1, "POST /lost": 1, "GET /jobs/slow": 2})
}

func TestASlipInPollIsMendedWithoutSendingTheWriteAgain(t *testing.T) {
	for slip, complaint := range map[string]string{"/jobs/{body.id}": `try one of ["body.job"]`, "/job/{body.job}": "404"} {
		t.Run(complaint, func(t *testing.T) {
			d := newJobDir(t)
			api := d.serve(func(w http.ResponseWriter, r *http.Request, _ int) {
				switch {
				case r.Method == http.MethodPost:
					answerJSON(w, http.StatusAccepted, `{"job":"j1"}`)
				case r.URL.Path == "/jobs/j1":
					answerJSON(w, http.StatusOK, `{"status":"succeeded"}`)
				default:
					w.WriteHeader(http.StatusNotFound)
				}
			})
			d.write("in.jsonl", api.rows("POST a")...)
			d.run("--poll", slip, "--until", "body.status=succeeded").exits(1, complaint, "--retry-failed")
			d.start("run", "in.jsonl", "-o", "other.jsonl").exits(2, "already given to the job")
			d.run("--poll", "/jobs/{body.job}", "--until", "body.status=succeeded", "--retry-failed").exits(0)
			d.wantStates("a=done")
			d.wantSent(api, map[string]int{"POST /a": 1, "GET /jobs/j1": 1})
		})
	}
}

func TestAnInnerListThatGoesOnFailsEveryRun(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(func(w http.ResponseWriter, _ *http.Request, _ int) {
		answerJSON(w, http.StatusOK, `{"data":{"issues":{"nodes":[{"labels":{"nodes":[1],"pageInfo":{"hasNextPage":true}}}],"pageInfo":{"hasNextPage":false}}}}`)
	})
	d.write("in.jsonl", `{"url":"`+api.URL+`/graphql","json":{"query":"query { issues { nodes { id } } }"}}`)
	for range 2 {
		d.run("--paginate").exits(1, "1 reply had records whose own lists go on")
	}
	d.wantSent(api, map[string]int{"POST /graphql": 1})
}

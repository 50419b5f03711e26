//go:build unix

package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/heed/heed/internal/anqicms/anqitest"
	"github.com/heed/heed/internal/push"
	"github.com/heed/heed/internal/push/pushtest"
	"github.com/heed/heed/internal/testenv"
)

var (
	indent = regexp.MustCompile(`(?m)^ +`)
	// scheduled finds the command in a crontab or a systemd unit.
	scheduled = regexp.MustCompile(`(?m)^(?:ExecStart=|(?:[\d*]+ ){5})(.*)$`)
	// goCommand finds the lines that build, test or measure the checkout.
	goCommand     = regexp.MustCompile(`(?m)^(cd \w+ && )?go .*\n`)
	tokenToFillIn = regexp.MustCompile(`(HEED_(BAIDU|ANQICMS)_TOKEN)=\S+`)
	hostInURL     = regexp.MustCompile(`://(?:[^@/\s]*@)?([^:/\s'"]+)`)
)

// TestCommandsInTheDocs runs each page from top to bottom, in a folder of its
// own, with stand-ins for the servers that it names.
func TestCommandsInTheDocs(t *testing.T) {
	for _, page := range manualPages(t) {
		if page == "docs/reference/install.md" {
			continue // internal/dist follows it
		}
		t.Run(page, func(t *testing.T) {
			text, reader := readPage(t, page), newDocsReader(t)
			if strings.Contains(text, demoAddr) {
				reader.followWithDemo(text)
				return
			}
			for _, block := range fencedBlock.FindAllStringSubmatch(text, -1) {
				reader.follow(block[1], indent.ReplaceAllString(block[2], ""))
			}
		})
	}
}

// A docsReader is a user who types what a page shows.
type docsReader struct {
	jobDir
	standIns *strings.Replacer
}

func newDocsReader(t *testing.T) docsReader {
	d := newJobDir(t)
	api := d.serve(func(w http.ResponseWriter, r *http.Request, _ int) {
		switch r.URL.Path {
		case "/users/17":
			w.Header().Set("Etag", `"1"`)
			fmt.Fprint(w, `{"email":"ada@example.test","tags":["new"]}`)
		case "/v1/chat/completions":
			fmt.Fprint(w, `{"choices":[{"message":{"content":"positive"}}],"usage":{"prompt_tokens":21,"completion_tokens":1}}`)
		case "/teams/1/users":
			fmt.Fprint(w, `{"data":[{"id":17,"owner":{"id":3},"repo":"ada/engine"}]}`)
		case "/sitemap.xml":
			fmt.Fprint(w, pushtest.Sitemap(3))
		}
	})
	cms := anqitest.New()
	cms.Categories = append(cms.Categories, anqitest.Category{ID: 4, Title: "新闻", Model: 1})
	site := d.serve(func(w http.ResponseWriter, r *http.Request, _ int) { cms.ServeHTTP(w, r) })
	engines, sidecar := pushtest.New(100).Listen(t), testenv.FreeAddr(t)

	d.write("requests.jsonl", api.rows("GET a")...)
	d.write("urls.txt", api.URL)
	d.write("posts.csv", "title,content", "A title,Some text")
	d.write("anqicms.token", anqitest.Token)
	for _, engine := range push.Engines {
		d.write(engine.Name+".token", pushtest.Token)
	}
	listings := d.serve(serveListings).URL
	crm, bank := d.serveSigningIn()
	return docsReader{d, strings.NewReplacer(
		"https://crm.example.com", crm, "https://login.example.com", crm, "https://bank.example.com", bank, "/run/secrets/", "",
		"https://api.stripe.com", listings, "https://slack.com", listings, "https://api.notion.com", listings, "https://api.github.com/graphql", listings+"/graphql",
		"https://shop.example.com", d.serve(serveShop()).URL,
		"https://files.example.com", d.serve(serveFiles).URL,
		"https://www.example.com/sitemap.xml", api.URL+"/sitemap.xml",
		"--site https://www.example.com", "--site $SITE --endpoint "+engines.URL,
		"https://www.example.com", site.URL, "http://127.0.0.1:8001", site.URL,
		"https://api.example.com", api.URL, "https://api.openai.com", api.URL,
		"api.example.com", api.Listener.Addr().String(),
		"127.0.0.1:8429", sidecar, ":8429", sidecar,
		"/usr/local/bin/", "", "$HOME/.config/heed/", "", "$HOME/", "", "/etc/heed/", "", "/var/lib/heed/", "",
		"/srv/posts", "posts.csv", "%i", "indexnow", "./legacy-sync", "true",
	)}
}

// serveShop takes orders and finds them by reference. It loses its replies to a2 and a4.
func serveShop() func(http.ResponseWriter, *http.Request, int) {
	var orders sync.Map
	return func(w http.ResponseWriter, r *http.Request, _ int) {
		w.Header().Set("Content-Type", "application/json")
		var order struct{ Ref string }
		if json.NewDecoder(r.Body).Decode(&order) == nil {
			orders.Store(order.Ref, true)
			if order.Ref == "a2" || order.Ref == "a4" {
				panic(http.ErrAbortHandler)
			}
			fmt.Fprintf(w, `{"ref":%q}`, order.Ref)
		} else if _, ok := orders.Load(r.FormValue("ref")); ok {
			fmt.Fprintf(w, `{"data":[{"ref":%q}]}`, r.FormValue("ref"))
		} else {
			fmt.Fprint(w, `{"data":[]}`)
		}
	}
}

// follow does what a block of the given language asks.
func (r docsReader) follow(language, block string) {
	switch language {
	case "csv":
		r.write("people.csv", block)
		r.write("posts.csv", block)
		r.write("reviews.csv", block)
	case "sh":
		if !testing.Short() { // the demo takes ten seconds
			block = strings.ReplaceAll(block, "go run ./cmd/heed ", "heed ")
		}
		r.shell(goCommand.ReplaceAllString(block, ""))
	case "console":
		command, want, _ := strings.Cut(strings.TrimPrefix(block, "$ "), "\n")
		r.start(command).exits(0, want)
	case "crontab", "ini":
		for _, line := range scheduled.FindAllStringSubmatch(block, -1) {
			r.start(line[1]).exits(0)
		}
	}
}

func (r docsReader) shell(script string) {
	first, rest, _ := strings.Cut(script, "\n")
	if !strings.Contains(first, "heed proxy") {
		r.start(script).exits(0)
		return
	}
	sidecar := r.start("exec env " + first)
	r.until("the sidecar has started", func() bool { return len(r.read(sidecar.log)) > 0 })
	r.start(rest).exits(0)
	if err := sidecar.Process.Signal(os.Interrupt); err != nil {
		r.Fatal(err)
	}
	sidecar.exits(0, "listening on")
}

// local turns a script to the stand-ins. It refuses one that names any other server.
func (r docsReader) local(script string) string {
	r.Helper()
	for _, program := range []string{"curl", "openssl"} {
		if strings.Contains(script, program) {
			testenv.Program(r, program)
		}
	}
	if redis := "redis://:password@redis.internal:6379"; strings.Contains(script, redis) {
		script = strings.ReplaceAll(script, redis, "'"+testenv.StartRedis(r.T).URL()+"?timeout=20s'")
	}
	script = tokenToFillIn.ReplaceAllString(r.standIns.Replace(script), "$1=$$$1")
	elsewhere := slices.ContainsFunc(hostInURL.FindAllStringSubmatch(script, -1), func(m []string) bool { return m[1] != "127.0.0.1" })
	if elsewhere || strings.Count(script, "heed push") != strings.Count(script, "--endpoint") {
		r.Fatalf("this needs a stand-in, or it would leave the machine:\n%s", script)
	}
	return script
}

// start runs a script against the stand-ins.
func (r docsReader) start(script string) *jobProcess {
	r.Helper()
	settings := fmt.Sprintf("export CRM_SECRET=client-SECRET CRM_REFRESH_TOKEN=refresh-SECRET-0 TOKEN=token STRIPE_KEY=token SLACK_TOKEN=token NOTION_TOKEN=token GITHUB_TOKEN=token JOB_COMPLETION_INDEX=1 SITE=%s HEED_BAIDU_TOKEN=%s HEED_INDEXNOW_KEY=%[2]s HEED_ANQICMS_TOKEN=%s\n",
		pushtest.Site, pushtest.Token, anqitest.Token)
	return r.startProgram(testenv.Program(r, "sh"), "-ec", settings+r.local(script))
}

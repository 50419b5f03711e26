package cli

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heed/heed/internal/testenv"
)

// noise returns n bytes that depend on the seed.
func noise(seed byte, n int) string {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return string(data)
}

// put writes a file's exact bytes, and its folders.
func (d jobDir) put(name, content string) {
	d.Helper()
	name = filepath.Join(d.path, name)
	testenv.Must(d, os.MkdirAll(filepath.Dir(name), 0o700))
	testenv.Must(d, os.WriteFile(name, []byte(content), 0o600))
}

// files returns the content of each regular file under a folder.
func (d jobDir) files(dir string) map[string]string {
	found := map[string]string{}
	_ = fs.WalkDir(os.DirFS(filepath.Join(d.path, dir)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			data, _ := os.ReadFile(filepath.Join(d.path, dir, name)) // a run may just have renamed it
			found[name] = string(data)
		}
		return nil
	})
	return found
}

func (d jobDir) wantFiles(dir string, want map[string]string) {
	d.Helper()
	if got := d.files(dir); !maps.Equal(got, want) {
		d.Fatalf("%s has %.40q, want %.40q", dir, got, want)
	}
}

// A cutWriter hangs up, or does what then says, after so many bytes of a body.
type cutWriter struct {
	http.ResponseWriter
	left int
	then func()
}

func (w *cutWriter) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p[:min(len(p), w.left)])
	if w.left -= n; n < len(p) {
		if _ = http.NewResponseController(w.ResponseWriter).Flush(); w.then != nil {
			w.then()
		}
		hangUp()
	}
	return n, err
}

// serveVersion answers as a file server does, with ranges.
func serveVersion(w http.ResponseWriter, r *http.Request, tag, content string) {
	if w.Header().Set("Content-Type", "application/zip"); tag != "" {
		w.Header().Set("Etag", tag)
	}
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
}

func rangesOf(requests []*http.Request) (ranges []string) {
	for _, r := range requests {
		ranges = append(ranges, cmp.Or(strings.TrimPrefix(r.Header.Get("Range"), "bytes="), "all"))
	}
	return ranges
}

// serveFiles stands in for the server of the recipes.
func serveFiles(w http.ResponseWriter, r *http.Request, _ int) {
	const content = "the bytes of a file"
	var sent io.Reader = r.Body
	switch r.Method {
	case http.MethodGet:
		if number := r.FormValue("number"); number != "" && r.Header["Range"] == nil {
			w.Header().Set("Content-Disposition", "attachment; filename=invoice-"+number+".pdf")
		}
		serveVersion(&cutWriter{ResponseWriter: w, left: 10}, r, `"1"`, content)
		return
	case http.MethodPost:
		if file, _, err := r.FormFile("file"); err == nil && r.FormValue("title") != "" {
			sent = file
		}
	}
	if got, _ := io.ReadAll(sent); string(got) != content {
		w.WriteHeader(http.StatusBadRequest)
	}
	fmt.Fprint(w, `{"id":1}`)
}

func TestSavedFilesHaveTheirNamesAndBytes(t *testing.T) {
	d := newJobDir(t)
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	fmt.Fprint(zipper, "a tar file")
	zipper.Close()
	const token = "the0token0of0this0job"
	bodies := map[string]string{
		"a/data.json": "{ \"n\":  1, \"echo\": \"" + token + "\" }\n", "b/报告 1.csv": "x,y\r\n", "b/index.html": "<p>", "empty": "",
		"a.tar.gz": zipped.String(), ".._.._escape": "no", "__/__/up": "no",
	}
	paths := map[string]string{"b/index.html": "b/", "b/报告 1.csv": "b/%E6%8A%A5%E5%91%8A%201.csv", ".._.._escape": "..%2F..%2Fescape", "__/__/up": "%2e%2e/%2e%2e/up"}
	api := d.serve(func(w http.ResponseWriter, r *http.Request, _ int) {
		if r.FormValue("name") == "a.tar.gz" {
			w.Header().Set("Content-Encoding", "gzip")
		}
		body, found := bodies[r.FormValue("name")]
		if !found {
			http.NotFound(w, r)
		}
		fmt.Fprint(w, body)
	})
	lines := []string{api.URL + "/a/data.json?name=a/data.json", api.URL + "/missing"}
	for name := range bodies {
		lines = append(lines, api.URL+"/"+cmp.Or(paths[name], name)+"?name="+strings.ReplaceAll(name, " ", "+"))
	}
	d.write("in.jsonl", lines...)
	d.run("--save", "top/files/{url.path}", "-H", "Authorization: Bearer "+token).exits(exitFailed, "8 done, 1 failed", "downloaded")
	d.wantFiles("top/files", bodies)
	if results := d.results("out.jsonl"); results[0].BodyFile != "top/files/a/data.json" || !bytes.Contains(results[1].Body, []byte("not found")) {
		t.Errorf("the results are %s", d.read("out.jsonl"))
	}
}

func TestSavedFilesAreNamedByColumnsAndServers(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(func(w http.ResponseWriter, r *http.Request, _ int) {
		w.Header().Set("Content-Disposition", `attachment; filename="../served`+r.URL.Path+`.txt"`)
		fmt.Fprint(w, r.URL.Path)
	})
	d.write("table.csv", "URL,Group Name,filename", api.URL+"/a,x/y,own.txt", api.URL+"/b,z,")
	d.write("cells.csv", "key,Group Name,filename", "a,x/y,own.txt", "b,z,")
	d.write("rows.jsonl", `{"url":"`+api.URL+`/a","group_name":"x/y","filename":"own.txt"}`, `{"url":"`+api.URL+`/b","group_name":"z"}`)
	for name, flags := range map[string][]string{"table.csv": nil, "rows.jsonl": nil, "cells.csv": {"--url", api.URL + "/{key}"}} {
		d.start(append([]string{"run", name, "-o", name + ".out", "--save", name + ".d/{group name}/{filename}"}, flags...)...).exits(0)
		d.wantFiles(name+".d", map[string]string{"x/y/own.txt": "/a", "z/b.txt": "/b"})
		if table := d.start("export", name+".out", "--input", name, "--field", "file=body_file").exits(0); !strings.Contains(table, "z/b.txt") {
			t.Errorf("%s came back as\n%s", name, table)
		}
	}
	for _, cell := range []string{"../up", `..\up`, "/abs", " "} {
		d.write("bad.csv", "url,name", api.URL+"/never,"+cell)
		d.start("run", "bad.csv", "--save", "d/{name}").exits(exitUsage, "bad.csv", "{name}")
	}
	d.wantSent(api, map[string]int{"GET /never": 0})
}

func TestSavingReplacesOnlyTheJobsOwnFiles(t *testing.T) {
	d := newJobDir(t)
	var round atomic.Int32
	api := d.serve(func(w http.ResponseWriter, r *http.Request, _ int) {
		if fmt.Fprint(w, r.URL.RawQuery); r.URL.Path != "/same" {
			fmt.Fprint(w, round.Load())
		}
	})
	d.put("d/mine", "m")
	d.put("d/same", "s")
	d.put("outside/kept", "k")
	testenv.Must(t, os.Symlink("../outside", filepath.Join(d.path, "d/link")))
	testenv.Must(t, os.Symlink("../outside/kept", filepath.Join(d.path, "d/alias")))
	var lines []string
	for _, path := range []string{"mine", "same?s", "twice?a", "twice?b", "link/new", "alias", "edited?e", "twice/below"} {
		lines = append(lines, api.URL+"/"+path)
	}
	d.write("in.jsonl", lines...)
	d.run("--save", "d/{url.path}", "--workers", "1", "--limit", "3").exits(exitFailed, "not as this job saved it")
	d.run("--save", "d/{url.path}").exits(exitFailed, "the file of line 3")
	d.wantStates("line-1=failed line-2=done line-3=done line-4=failed line-5=failed line-6=failed line-7=done line-8=failed")
	d.wantFiles("d", map[string]string{"mine": "m", "same": "s", "twice": "a0", "edited": "e0"})

	round.Add(1)
	d.put("d/edited", "by hand")
	d.write("in.jsonl", lines[6], api.URL+"/twice?renewed")
	d.run("--save", "d/{url.path}", "--again").exits(exitFailed)
	d.wantFiles("d", map[string]string{"mine": "m", "same": "s", "twice": "renewed1", "edited": "by hand"})
	d.wantFiles("outside", map[string]string{"kept": "k"})

	d.write("own.txt", api.URL+"/own.out")
	d.start("run", "own.txt", "-o", "own.out", "--save", "{filename}").exits(exitFailed, "the job's own files")
}

func TestAWritesReplyIsNeverLostToItsName(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(func(w http.ResponseWriter, _ *http.Request, _ int) {
		w.Header().Set("Content-Disposition", "attachment; filename=a")
		fmt.Fprint(w, "speech")
	})
	d.put("d/a", "mine")
	d.write("in.jsonl", api.rows("POST a")...)
	d.run("--save", "d/{id}").exits(exitFailed, "not sent")
	d.wantSent(api, map[string]int{"POST /a": 0})
	d.run("--save", "d/", "--retry-failed").exits(exitFailed, "another name")
	d.wantFiles("d", map[string]string{"a": "mine", filepath.Base(d.wantStates("a=done")[0].BodyFile): "speech"})
}

func TestABrokenDownloadGoesOn(t *testing.T) {
	old, whole := noise(1, 5000), noise(2, 5000)
	cut := func(w http.ResponseWriter, n int) http.ResponseWriter { return &cutWriter{ResponseWriter: w, left: n} }
	// afterOld breaks off in an older version first.
	afterOld := func(tag string, then http.HandlerFunc) func(http.ResponseWriter, *http.Request, int) {
		return func(w http.ResponseWriter, r *http.Request, nth int) {
			if nth == 1 {
				serveVersion(cut(w, 1000), r, tag, old)
			}
			then(w, r)
		}
	}
	for name, c := range map[string]struct {
		serve  func(http.ResponseWriter, *http.Request, int)
		ranges string
	}{
		"while it makes progress": {func(w http.ResponseWriter, r *http.Request, _ int) { serveVersion(cut(w, 1000), r, `"2"`, whole) }, "all 1000- 2000- 3000- 4000-"},
		"by its date": {func(w http.ResponseWriter, r *http.Request, _ int) {
			http.ServeContent(cut(w, 3000), r, "f.txt", time.Unix(1e9, 0), strings.NewReader(whole))
		}, "all 3000-"},
		"through errors": {func(w http.ResponseWriter, r *http.Request, nth int) {
			if nth%2 == 0 {
				hangUp()
			}
			serveVersion(cut(w, 1000), r, `"2"`, whole)
		}, "all 1000- 1000- 2000- 2000- 3000- 3000- 4000- 4000-"},
		"in the parts that the server chooses": {func(w http.ResponseWriter, r *http.Request, nth int) {
			r = r.Clone(r.Context())
			r.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", (nth-1)*1900, nth*2000-1))
			serveVersion(w, r, `"2"`, whole)
		}, "all 2000- 4000-"},
		"changed": {afterOld(`"1"`, func(w http.ResponseWriter, r *http.Request) { serveVersion(cut(w, 3000), r, `"2"`, whole) }), "all 1000- 3000-"},
		"changed, and If-Range is ignored": {afterOld(`"1"`, func(w http.ResponseWriter, r *http.Request) {
			r.Header.Del("If-Range")
			serveVersion(w, r, `"2"`, whole)
		}), "all 1000- all"},
		"with a range that is refused": {afterOld(`"1"`, func(w http.ResponseWriter, r *http.Request) {
			if r.Header["Range"] != nil {
				w.WriteHeader(http.StatusRequestedRangeNotSatisfiable)
				return
			}
			serveVersion(w, r, `"2"`, whole)
		}), "all 1000- all"},
		"with no ranges":    {afterOld(`"1"`, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, whole) }), "all 1000-"},
		"with a weak ETag":  {afterOld(`W/"1"`, func(w http.ResponseWriter, r *http.Request) { serveVersion(w, r, `W/"1"`, whole) }), "all all"},
		"with no validator": {afterOld("", func(w http.ResponseWriter, r *http.Request) { serveVersion(w, r, "", whole) }), "all all"},
	} {
		t.Run(name, func(t *testing.T) {
			d := newJobDir(t)
			api := d.serve(c.serve)
			d.write("in.jsonl", api.URL+"/f")
			d.run("--save", "d/").exits(0)
			d.wantFiles("d", map[string]string{"f": whole})
			if got := strings.Join(rangesOf(api.got("GET /f")), " "); got != c.ranges {
				t.Errorf("it asked for %s, want %s", got, c.ranges)
			}
		})
	}
}

func TestADownloadThatGetsNoFurtherFails(t *testing.T) {
	d := newJobDir(t)
	whole := noise(1, 5000)
	var mended atomic.Bool
	api := d.serve(func(w http.ResponseWriter, r *http.Request, nth int) {
		tag, left := `"1"`, 1000
		switch {
		case mended.Load():
			left = len(whole)
		case r.URL.Path == "/changing":
			tag = fmt.Sprintf(`"%d"`, (nth+1)/2)
		case nth > 1:
			left = 0
		}
		serveVersion(&cutWriter{ResponseWriter: w, left: left}, r, tag, whole)
	})
	d.write("in.jsonl", api.rows("GET stuck", "GET changing")...)
	d.run("--save", "d/").exits(exitFailed, "2 failed", "broke off")
	mended.Store(true)
	d.run("--save", "d/", "--retry-failed").exits(0)
	d.wantFiles("d", map[string]string{"stuck": whole, "changing": whole})
	if got := rangesOf(api.got("GET /stuck")); !slices.Equal(got, []string{"all", "1000-", "1000-", "1000-", "1000-"}) {
		t.Errorf("it asked for %s", got)
	}
}

func TestADownloadGoesOnAfterAKill(t *testing.T) {
	d := newJobDir(t)
	whole := noise(1, 5000)
	api := d.serve(func(w http.ResponseWriter, r *http.Request, _ int) {
		serveVersion(&cutWriter{w, 2000, func() { <-r.Context().Done() }}, r, `"1"`, whole)
	})
	d.write("in.jsonl", api.URL+"/f")
	for _, size := range []int{2000, 4000} {
		p := d.run("--save", "d/")
		d.until("a part has arrived", func() bool { return slices.Contains(slices.Collect(maps.Values(d.files("d"))), whole[:size]) })
		testenv.Must(t, p.Process.Kill())
		_ = p.Wait()
		if _, named := d.files("d")["f"]; named {
			t.Fatal("a part has the file's name")
		}
	}
	d.run("--save", "d/").exits(0)
	d.wantFiles("d", map[string]string{"f": whole})
	d.wantSent(api, map[string]int{"GET /f": 3})
}

func TestNginxServesTheRestUnlessTheFileHasChanged(t *testing.T) {
	d := newJobDir(t)
	nginx, err := testenv.RunNginx(testenv.Program(t, "nginx"), d.path, testenv.NginxLimit{PerSecond: 1000, Burst: 100, Status: 429})
	testenv.Must(t, err)
	defer nginx.Stop()
	target, err := url.Parse(nginx.URL)
	testenv.Must(t, err)
	whole := noise(2, 250_000)
	d.put("reply", noise(1, 300_000))
	api := d.serve(func(w http.ResponseWriter, r *http.Request, nth int) {
		if nth == 3 {
			d.put("reply", whole)
		}
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(&cutWriter{ResponseWriter: w, left: 100_000}, r)
	})
	d.write("in.jsonl", api.URL+"/f")
	d.run("--save", "d/").exits(0)
	d.wantFiles("d", map[string]string{"f": whole})
	if got := rangesOf(api.got("GET /f")); !slices.Equal(got, []string{"all", "100000-", "200000-", "100000-", "200000-"}) {
		t.Errorf("it asked for %s", got)
	}
}

func TestADownloadOutlastsItsSignedLink(t *testing.T) {
	d := newJobDir(t)
	whole := noise(1, 5000)
	store := d.serve(func(w http.ResponseWriter, r *http.Request, nth int) {
		if nth > 1 || r.Header.Get("Authorization") != "" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		serveVersion(&cutWriter{ResponseWriter: w, left: 2000}, r, `"1"`, whole)
	})
	api := d.serve(func(w http.ResponseWriter, r *http.Request, nth int) {
		if r.Header.Get("Authorization") != "" {
			http.Redirect(w, r, fmt.Sprint(store.URL, "/", nth, "/f.zip"), http.StatusFound)
		}
	})
	d.write("in.jsonl", api.URL+"/latest")
	d.run("--save", "d/", "-H", "Authorization: Bearer token").exits(0)
	d.wantFiles("d", map[string]string{"f.zip": whole})
}

func TestFormsArriveWholeAtEachAttempt(t *testing.T) {
	d := newJobDir(t)
	picture := noise(1, 2<<20)
	api := d.serve(func(w http.ResponseWriter, r *http.Request, nth int) {
		form, err := r.MultipartReader()
		if err != nil || r.ContentLength <= 0 {
			t.Errorf("the form has length %d: %v", r.ContentLength, err)
			return
		}
		var got []string
		for part, err := form.NextPart(); err == nil; part, err = form.NextPart() {
			content, _ := io.ReadAll(part)
			got = append(got, part.FormName(), part.FileName(), part.Header.Get("Content-Type"), string(content))
		}
		if want := []string{
			"title", "", "", "@a \"b\";type=c\nd", "file", "图 1.png", "image/png", picture,
			"meta", "", "application/json", `{"t":"@a \"b\";type=c\nd"}`, "terms", "7.txt", "text/x-terms", "terms",
		}; !slices.Equal(got, want) {
			t.Errorf("attempt %d had %.40q, want %.40q", nth, got, want)
		}
		if nth == 1 {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
	d.put("in/pics/图 1.png", picture)
	d.put("terms", "terms")
	d.write("in/rows.csv", "id,title,path", `7,"@a ""b"";type=c`, `d",pics\图 1.png`)
	d.start("run", "in/rows.csv", "--url", api.URL+"/f", "-H", "Content-Type: multipart/form-data", "-F", "title={title}", "-F", "file=@{path}",
		"-F", `meta={"t":"{title}"};type=application/json`, "-F", "terms=@terms;type=text/x-terms;filename={id}.txt").exits(0)
	d.wantSent(api, map[string]int{"POST /f": 2})
}

func TestABadPathStopsAllUploads(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(answerOK)
	d.put("private", "SECRET")
	d.put("in/sub/good", "good")
	testenv.Must(t, os.Symlink("../private", filepath.Join(d.path, "in/link")))
	for cell, cause := range map[string]string{
		"../private": "outside", `sub\..\..\private`: "outside", filepath.Join(d.path, "private"): "outside",
		"link": "cannot be read", "missing": "cannot be read", "sub": "is a folder",
	} {
		d.write("in/rows.csv", "url,body_file", api.URL+",sub/good", api.URL+","+cell)
		d.start("run", "in/rows.csv").exits(exitUsage, "line 3", cause)
		d.start("run", "in/rows.csv", "--url", api.URL, "-F", "f=@{body_file}").exits(exitUsage, "line 3", cause)
	}
	d.wantSent(api, map[string]int{"POST /": 0})
}

func TestAnUploadIsNeverSentWithoutItsFile(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(answerOK)
	d.put("a.txt", "a")
	d.write("rows.csv", "name,Body File", "a,a.txt")
	d.write("rows.jsonl", `{"name":"a","body_file":"a.txt"}`)
	for _, name := range []string{"rows.csv", "rows.jsonl"} {
		d.start("run", name, "-X", "PUT", "--url", api.URL+"/{name}").exits(exitUsage, `"body_file" is not sent`)
		d.start("run", name, "--url", api.URL+"/{name}").exits(0)
	}
	d.write("blank.csv", "method,url,body_file", "DELETE,"+api.URL+"/b,", "PUT,"+api.URL+"/a,")
	d.start("run", "blank.csv").exits(exitUsage, "line 3", "is empty")
	d.write("saved.jsonl", `{"id":"a","state":"done","attempts":1,"body_file":"a.txt"}`)
	d.start("run", "saved.jsonl", "-X", "POST", "--url", api.URL+"/{id}/seen").exits(0)
	d.wantSent(api, map[string]int{"PUT /a": 0, "GET /a": 2, "POST /a/seen": 1})
}

func TestARowIsKnownByItsFilesContent(t *testing.T) {
	d := newJobDir(t)
	api := d.serve(func(w http.ResponseWriter, r *http.Request, nth int) {
		if r.URL.Path == "/b" && nth == 1 {
			d.put("b.json", `{"later":true}`)
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		}
		w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
		_, _ = io.Copy(w, r.Body)
	})
	d.put("a.json", `{"n":1}`)
	d.put("b.json", `{}`)
	d.write("in.jsonl", `{"url":"`+api.URL+`/a","body_file":"a.json"}`, `{"id":"b","url":"`+api.URL+`/b","body_file":"b.json"}`)
	d.run().exits(exitFailed, "has changed since the run began")
	d.put("a.json", `{"n":1}`) // only its time changes
	d.run().exits(0)
	d.wantSent(api, map[string]int{"POST /a": 1, "POST /b": 2})
	d.put("a.json", `{"n":2}`)
	d.run().exits(0)
	if r := d.wantStates("line-1=done b=done"); string(r[0].Body) != `{"n":2}` || string(r[1].Body) != `{"later":true}` || r[0].Headers["Content-Type"] != "application/json" {
		t.Errorf("the results are %s", d.read("out.jsonl"))
	}
	d.put("b.json", `{"again":true}`)
	d.run().exits(exitUsage, `"b"`)
}

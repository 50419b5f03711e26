package fetch_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/heed/heed/internal/testenv"
)

// A run is what a command left behind.
type run struct {
	stdout, stderr string
	code           int
}

// command runs a program in dir, which is also its home, so that no settings or proxies reach it.
func command(t *testing.T, dir, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	cmd.Env = []string{"HEED_HOME=" + filepath.Join(dir, "home"), "CURL_HOME=" + dir, "HOME=" + dir, "SYSTEMROOT=" + os.Getenv("SYSTEMROOT")}
	return cmd
}

func finish(t *testing.T, cmd *exec.Cmd) run {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Error(err)
	}
	return run{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// echo describes each request. /status/N answers with that status, and a Location. ?pack= names a content coding.
func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if len(body) > 1000 {
		body = fmt.Appendf(nil, "%x", sha256.Sum256(body))
	}
	if agent := r.UserAgent(); strings.HasPrefix(agent, "curl/") || strings.HasPrefix(agent, "heed/") {
		r.Header.Set("User-Agent", "default")
	}
	if r.ContentLength == 0 {
		r.Header.Del("Content-Length")
	}
	if strings.HasPrefix(r.Header.Get("Accept-Encoding"), "deflate, gzip") { // all that this curl can unpack
		r.Header.Set("Accept-Encoding", "gzip")
	}
	if cookies := strings.Split(r.Header.Get("Cookie"), "; "); len(cookies) > 1 {
		r.Header.Set("Cookie", strings.Join(slices.Sorted(slices.Values(cookies)), "; "))
	}
	var text bytes.Buffer
	fmt.Fprintf(&text, "%s %s %s %v\n%q\n", r.Method, r.Host, r.RequestURI, r.TransferEncoding, body)
	_ = r.Header.WriteSubset(&text, map[string]bool{"Expect": true, "Proxy-Connection": true})

	for _, coding := range r.URL.Query()["pack"] {
		var packed bytes.Buffer
		packer := map[string]io.WriteCloser{"gzip": gzip.NewWriter(&packed), "deflate": zlib.NewWriter(&packed), "odd": gzip.NewWriter(&packed)}[coding]
		_, _ = text.WriteTo(packer)
		packer.Close()
		text = packed
		w.Header().Add("Content-Encoding", coding)
	}
	w.Header().Set("Content-Length", strconv.Itoa(text.Len()))
	w.Header().Set("Content-Type", "text/x-echo")
	w.Header()["Date"] = nil
	if status, err := strconv.Atoi(strings.TrimPrefix(r.URL.Path, "/status/")); err == nil {
		w.Header().Set("Location", "/next")
		w.WriteHeader(status)
	}
	_, _ = text.WriteTo(w)
}

func TestFlagsMeanWhatTheyMeanToCurl(t *testing.T) {
	t.Parallel()
	curl, heed := testenv.Program(t, "curl"), testenv.Heed(t)
	server := httptest.NewServer(http.HandlerFunc(echo))
	t.Cleanup(server.Close)
	host := server.Listener.Addr().String()

	// Arguments are separated by spaces, _ stands for a space, and ~ for the server's URL.
	for _, line := range []string{
		"~", "HOST/a/../b/./c%2Fd?q=1&q=%20#top", "-X DELETE ~", "-XPOST ~", "-A agent ~", "-A  ~",
		"-d a=1 -d b=2 ~", "-d  ~", "-d @lines ~", "-d @- ~", "-d @large ~", "-X PATCH -d a ~", "-X GET -d a ~", "-d -1 ~",
		"--data-binary @lines ~", "--data-binary @large ~", "--data-binary @- ~", "--data-raw @lines -d @lines --data-binary x ~",
		"--data-urlencode q=a_b&c/é --data-urlencode =x=y --data-urlencode a_b --data-urlencode f@lines --data-urlencode @lines ~",
		"-G -d a=1 --data-urlencode b=x_y ~/?c=2", "-I -G -d a=1 ~",
		`--json {"a": --json 1} ~`, "--json @lines ~", "--json {} -H content-type:text/json -H Accept: ~",
		"-T lines ~/files/", "-T large ~/name", "-T - ~/name", "-d a -H Transfer-Encoding:chunked ~",
		"-u name:pass:word ~", "-u name: ~", "http://name:p%40ss@HOST/", "-u a:b http://c:d@HOST/", "-u a:b -H Authorization:_Bearer_t ~",
		"-H Accept: -H User-Agent: ~", "-d a -H Content-Type: ~", "-H X-Empty; -H X-Two:1 -H x-two:_2,3 ~", "-H Host:_api.example ~", "-H @headers ~",
		"~/status/302", "-L ~/status/301", "-L -d a ~/status/301", "-L -d a ~/status/302", "-L -d a ~/status/303", "-L -d a ~/status/307",
		"-L --data-binary @- ~/status/308", "-L -X POST -d a ~/status/302", "-L -X PUT -d a ~/status/303", "-L --json {} ~/status/302",
		"-L -T lines ~/status/302", "-L -T lines ~/status/303", "-L -u a:b -H X-Key:1 ~/status/302", "-L --max-redirs 0 ~/status/302",
		"-i ~", "-I ~", "-iL ~/status/302", "-IL ~/status/303", "-i -o out ~", "-o out ~", "-o lines ~", "-o - ~", "-D - -o out ~", "-D out ~",
		"~/status/404", "-f ~/status/404", "-f -o out ~/status/404", "-f -o lines ~/status/404", "--fail-with-body ~/status/400", "-f ~/status/304",
		"-fsSL ~/status/302", "-fsSLo out ~/status/302", "-sm10 ~", "-m 9.5 ~",
		`-L -o out -w %{http_code}_%{num_redirects}_%{size_download}_%{content_type}_%{url_effective}_%header{content-type}%%\n ~/status/302`,
		`-f -w %{http_code} ~/status/403`, "-x HOST ~/proxied", "-x http://u:p@HOST -d a ~/proxied", "-x  ~",
		"--compressed ~", "--compressed -i -w %{size_download} ~/?pack=gzip", "--compressed -I ~/?pack=gzip", "--compressed ~/?pack=odd",
		"--compressed -H accept-encoding:gzip,_deflate ~/?pack=deflate", "--compressed -H Accept-Encoding: ~/?pack=gzip&pack=deflate",
		"-H Accept-Encoding:gzip -o out ~/?pack=gzip", "-w @format ~", "-w @- ~", "-G -d q=a#b -d c=1 ~", "-G -d q=a#b ~/?x=1#top", "-G -d &a& ~/?b&",
		"--url ~/a", "-g ~/?a[]={1}", "-sN --no-progress-meter --connect-timeout 2.5 --retry 2 --retry-delay 1 --retry-connrefused ~",
		"-b a=1 ~", "-b a=1;_b=2 -L ~/status/302", "-b a=1 -H Cookie:z=1 ~", "-b jar ~", "-b jar -b a=1 -L ~/status/302", "-b heard ~", "-b absent ~",
	} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			args := strings.Split(line, " ")
			for i, arg := range args {
				if !strings.HasPrefix(arg, "%") {
					args[i] = strings.NewReplacer("_", " ", "~", server.URL, "HOST", host).Replace(arg)
				}
			}
			if want, got := observe(t, curl, args), observe(t, heed, slices.Insert(args, 0, "fetch")); got != want {
				t.Errorf("heed fetch:\n%s\ncurl:\n%s", got, want)
			}
		})
	}
}

// observe describes all that a script would see of a command.
func observe(t *testing.T, program string, args []string) string {
	dir := t.TempDir()
	write(t, filepath.Join(dir, "lines"), "a=1\r\n&b=two words\n"+strings.Repeat("\n", 500))
	write(t, filepath.Join(dir, "large"), strings.Repeat("0123456789\n", 50_000))
	write(t, filepath.Join(dir, "headers"), "X-One: 1\r\n\r\nX-Two: 2\nAccept:\n")
	write(t, filepath.Join(dir, "format"), "status %{http_code}\r\n and\\n\n")
	write(t, filepath.Join(dir, "heard"), "HTTP/1.1 200 OK\r\nset-cookie: s=1; Path=/\r\nSet-Cookie: o=1; Domain=other.test\r\n")
	write(t, filepath.Join(dir, "jar"), strings.NewReplacer(" ", "\t", "@", "127.0.0.1").Replace(`# Netscape
@ FALSE / FALSE 0 plain {"a":1}
#HttpOnly_@ FALSE / FALSE 99999999999 hidden 1
@ FALSE /next FALSE 0 later 1
@ FALSE / FALSE 5 expired 1
@ FALSE / FALSE 0 empty
.other.test TRUE / FALSE 0 others 1
`))
	cmd := command(t, dir, program, args...)
	cmd.Stdin = strings.NewReader("from\nstdin\n")
	r := finish(t, cmd)
	out, err := os.ReadFile(filepath.Join(dir, "out"))
	lines, _ := os.ReadFile(filepath.Join(dir, "lines"))
	return fmt.Sprintf("failed: %v\nstdout: %s\nout (%v): %s\nlines: %s", r.code != 0, r.stdout, err == nil, out, bytes.TrimSpace(lines))
}

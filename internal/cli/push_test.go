package cli

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heed/heed/internal/push"
	"github.com/heed/heed/internal/push/pushtest"
	"github.com/heed/heed/internal/testenv"
)

// A pushUser runs heed push as a process, always against its own stand-in.
type pushUser struct {
	*testing.T
	*pushtest.Server
	engine, home string
	env          []string
}

func newPushUser(t *testing.T, engine string, daily int) *pushUser {
	t.Parallel()
	u := &pushUser{T: t, Server: pushtest.New(daily).Listen(t), engine: engine, home: t.TempDir()}
	u.env = []string{"HEED_HOME=" + u.home, "HEED_STORE=", "HEED_CONFIG=", "NO_PROXY=*"}
	for _, e := range push.Engines {
		u.env = append(u.env, e.Variable+"="+pushtest.Token)
	}
	return u
}

func (u *pushUser) command(stdin string, args ...string) *exec.Cmd {
	cmd := exec.Command("heed", append([]string{"push", u.engine, "--site", pushtest.Site, "--endpoint", u.URL}, args...)...)
	cmd.Env, cmd.Stdin = append(os.Environ(), u.env...), strings.NewReader(stdin)
	return cmd
}

// push runs the command to its end, checks its exit status, and returns all that it printed.
func (u *pushUser) push(want int, stdin string, args ...string) string {
	u.Helper()
	cmd := u.command(stdin, args...)
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != want || strings.Contains(string(output), pushtest.Token) {
		u.Fatalf("got %v, want exit status %d and no token:\n%s", err, want, output)
	}
	return string(output)
}

func (u *pushUser) says(output string, patterns ...string) {
	u.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(output) {
			u.Errorf("no %q in:\n%s", pattern, output)
		}
	}
}

func (u *pushUser) accepted(want ...string) {
	u.Helper()
	if got := u.State().Accepted; !slices.Equal(got, want) {
		u.Errorf("the engine accepted %q, want %q", got, want)
	}
}

func (u *pushUser) storedNoToken() {
	u.Helper()
	err := filepath.WalkDir(u.home, func(path string, _ fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); strings.Contains(string(data), pushtest.Token) {
			u.Errorf("%s holds the token", path)
		}
		return err
	})
	if err != nil {
		u.Error(err)
	}
}

func TestPushDefersAtTheQuota(t *testing.T) {
	for _, engine := range []string{"baidu", "bing"} {
		t.Run(engine, func(t *testing.T) {
			u := newPushUser(t, engine, 10)
			u.Change(func(s *pushtest.State) { s.Now = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC) })
			u.says(u.push(exitDeferred, pushtest.Sitemap(300)), "10 done", "290 pending", "daily quota", "batch")
			u.says(u.push(exitDeferred, pushtest.Sitemap(301)), "291 pending", `from \S+Z, run again`)
			if output := u.push(exitDeferred, "", "--quiet"); output != "" || u.State().Requests != 2 {
				t.Errorf("%d requests; --quiet printed %q", u.State().Requests, output)
			}
			u.accepted(pushtest.Pages(300, 291)...)
			u.storedNoToken()
		})
	}
}

func TestPushIsQuietWithNothingToDo(t *testing.T) {
	u := newPushUser(t, "indexnow", 0)
	pages := pushtest.Pages(1, 4)
	u.Change(func(s *pushtest.State) { s.Invalid = pages[3:] })
	u.env = append(u.env, "HEED_INDEXNOW_KEY=")
	u.says(u.push(exitOK, pushtest.Sitemap(1), "--mark-submitted"), "1 URL")
	u.says(u.push(exitOK, pushtest.Sitemap(3), "--dry-run"), "^"+pages[2]+"\n"+pages[1]+"\n")
	u.says(u.push(exitUsage, pushtest.Sitemap(3)), "HEED_INDEXNOW_KEY")

	key := filepath.Join(t.TempDir(), "key.txt")
	if err := os.WriteFile(key, []byte("\ufeff"+pushtest.Token+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	u.says(u.push(exitFailed, pushtest.Sitemap(4), "--token-file", key), "rejected by IndexNow: "+pages[3])
	if output := u.push(exitOK, pushtest.Sitemap(4), "--token-file", key); output != "" {
		t.Errorf("printed %q", output)
	}
	u.says(u.push(exitOK, "", "--rejected"), "^"+pages[3]+"\t422")
	u.accepted(pages[2], pages[1])
}

func TestPushKeepsTheQueueForABadToken(t *testing.T) {
	u := newPushUser(t, "baidu", 10)
	u.env = append(u.env, "HEED_BAIDU_TOKEN=wrong-token")
	u.says(u.push(exitPerson, pushtest.Sitemap(2)), "token is not valid", "HEED_BAIDU_TOKEN")
	u.env = u.env[:len(u.env)-1]
	u.push(exitOK, "")
	u.accepted(pushtest.Pages(2, 1)...)
}

func TestPushShowsNoTokenWhenTheEngineIsDown(t *testing.T) {
	u := newPushUser(t, "bing", 10)
	u.URL = "http://" + testenv.FreeAddr(t)
	u.says(u.push(exitDeferred, pushtest.Sitemap(2), "--max-wait", "0", "-v"), "2 pending")
	u.storedNoToken()
}

func TestPushRunsOnceAtATimeAndSurvivesAKill(t *testing.T) {
	u := newPushUser(t, "bing", 5000)
	arrived, killed := make(chan struct{}), make(chan struct{})
	u.Next(nil, nil, func(http.ResponseWriter, *http.Request, http.Handler) {
		close(arrived)
		<-killed
	})
	first := u.command(pushtest.Sitemap(1200))
	if err := first.Start(); err != nil {
		t.Fatal(err)
	}
	func() {
		defer close(killed)
		defer func() { _, _ = first.Process.Kill(), first.Wait() }()
		select {
		case <-arrived:
		case <-time.After(time.Minute):
			t.Fatal("the second batch never came")
		}
		u.says(u.push(exitRunning, ""), "already running")
	}()
	u.push(exitOK, "")
	u.accepted(pushtest.Pages(1200, 1)...)
}

func TestPushLinesInTheDocs(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("cron lines need a POSIX shell")
	}
	for _, page := range []string{"recipes/push-urls-from-cron.md", "zh/push.md"} {
		t.Run(page, func(t *testing.T) {
			u := newPushUser(t, "", 2)
			source := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, pushtest.Sitemap(3)) }))
			defer source.Close()
			doc, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", page))
			line := regexp.MustCompile(`(?m)^17 9 \* \* \* (.*)$`).FindSubmatch(doc)
			if line == nil {
				t.Fatalf("no cron line: %v", err)
			}
			tokens := t.TempDir()
			for _, e := range push.Engines {
				if err := os.WriteFile(filepath.Join(tokens, e.Name+".token"), []byte(pushtest.Token), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			script := strings.NewReplacer("/usr/local/bin/", "", "$HOME/.config/heed", tokens,
				"https://www.example.com/sitemap.xml --site https://www.example.com",
				source.URL+" --site "+pushtest.Site+" --endpoint "+u.URL).Replace(string(line[1]))
			if strings.Count(script, "heed push") != strings.Count(script, "--endpoint") {
				t.Fatalf("this would reach a real engine: %s", script)
			}
			cmd := exec.Command("sh", "-c", script)
			cmd.Env = append(os.Environ(), u.env...)
			if output, err := cmd.CombinedOutput(); err != nil || len(output) > 0 {
				t.Errorf("%v: %s", err, output)
			}
			// Baidu takes two and Bing none, and IndexNow still has its turn.
			u.accepted(append(pushtest.Pages(3, 2), pushtest.Pages(3, 1)...)...)
		})
	}
}

package proxy

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/heed/heed/internal/testenv"
)

// command runs a program with home as its only setting, so that no proxy of the user's is used.
func command(t *testing.T, home, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = []string{"HEED_HOME=" + home, "HOME=" + home, "PATH=" + os.Getenv("PATH"), "SYSTEMROOT=" + os.Getenv("SYSTEMROOT")}
	return cmd
}

// startProcess runs heed proxy until the test ends, and returns its URL.
func startProcess(t *testing.T, home string, args ...string) (string, *exec.Cmd) {
	t.Helper()
	cmd := command(t, home, testenv.Heed(t), append([]string{"proxy", "--listen", "127.0.0.1:0"}, args...)...)
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	first, _ := bufio.NewReader(stderr).ReadString('\n')
	go io.Copy(io.Discard, stderr)
	match := regexp.MustCompile(`listening on (http://[\d.:]+)`).FindStringSubmatch(first)
	if match == nil {
		t.Fatalf("heed proxy said %q", first)
	}
	return match[1], cmd
}

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// runBatch gives heed run one write, and returns its exit status and results.
func runBatch(t *testing.T, home, url string) (int, string) {
	dir := t.TempDir()
	input := writeFile(t, filepath.Join(dir, "in.jsonl"), `{"id":"a","method":"POST","url":"`+url+`","json":{}}`+"\n")
	cmd := command(t, home, testenv.Heed(t), "run", input, "-o", filepath.Join(dir, "out.jsonl"), "--max-wait", "0")
	said, _ := cmd.CombinedOutput()
	t.Logf("%s", said)
	results, _ := os.ReadFile(filepath.Join(dir, "out.jsonl"))
	return cmd.ProcessState.ExitCode(), string(results)
}

func TestRunOnTheSidecar(t *testing.T) {
	t.Parallel()
	lost, limited, home := newAPI(t, dropReply), newAPI(t, failWith(429, "", "Retry-After", "300")), t.TempDir()
	writeFile(t, filepath.Join(home, "heed.toml"), fmt.Sprintf("max_errors = 1\n[api.lost]\nurl = %q\n[api.down]\nurl = %q\n[api.limited]\nurl = %q\n",
		lost.URL, "http://"+testenv.FreeAddr(t), limited.URL))
	base, _ := startProcess(t, home)

	if code, results := runBatch(t, t.TempDir(), base+"/lost/items"); code != 3 || !strings.Contains(results, `"state":"uncertain"`) {
		t.Errorf("a lost reply: exit %d, %s", code, results)
	}
	for _, name := range []string{"down", "limited"} {
		if code, results := runBatch(t, t.TempDir(), base+"/"+name+"/items"); code != 75 || results != "" {
			t.Errorf("%s: exit %d, %s", name, code, results)
		}
	}
	if code, _ := runBatch(t, home, limited.URL); code != 75 {
		t.Errorf("the sidecar's pause did not hold a run that goes direct: exit %d", code)
	}
	lost.wantHits(t, 1)
	limited.wantHits(t, 1)
}

func TestProcessServesMetricsAndDrainsOnSIGTERM(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no SIGTERM")
	}
	finish, home := make(chan struct{}), t.TempDir()
	up := newAPI(t, func(w http.ResponseWriter, r *http.Request, n int64) {
		if n > 1 {
			<-finish
		}
		fmt.Fprint(w, r.Header.Get("X-Api-Key"))
	})
	writeFile(t, filepath.Join(home, "heed.toml"), fmt.Sprintf("[api.shop]\nurl = %q\nheaders = { X-Api-Key = \"held\" }\n", up.URL))
	url, cmd := startProcess(t, home, "--upstream", "shop", "--token-file", writeFile(t, filepath.Join(home, "token"), "sesame\r\n"))
	s := &sidecar{url: url}
	s.get(t, "/").want(t, http.StatusUnauthorized, headerToken)
	s.get(t, "/", headerToken, "sesame").want(t, http.StatusOK, "held")
	s.get(t, MetricsPath, headerToken, "sesame").want(t, http.StatusOK, "heed_")

	inFlight := make(chan reply)
	go func() { inFlight <- s.post(t, headerToken, "sesame") }()
	testenv.Eventually(t, 30*time.Second, "it is sent", func() bool { return up.hits.Load() == 2 })
	if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Error(err)
	}
	testenv.Eventually(t, 30*time.Second, "it stops listening", func() bool { return s.get(t, HealthPath).err != nil })
	close(finish)
	(<-inFlight).want(t, http.StatusOK, "held")
	if err := cmd.Wait(); err != nil {
		t.Error(err)
	}
}

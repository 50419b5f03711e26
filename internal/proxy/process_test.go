package proxy

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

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

// A chatAPI takes five writes and then announces a wait. It applies a write
// whose model ends in "lost", and loses the reply.
type chatAPI struct {
	mu                      sync.Mutex
	closedUntil             time.Time
	inWindow, pauses, early int
	applied                 map[string]int
}

func (c *chatAPI) admit(w http.ResponseWriter, model string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Now().Before(c.closedUntil) {
		c.early++
	} else if c.inWindow++; c.inWindow <= 5 {
		c.applied[model]++
		return true
	}
	c.closedUntil, c.inWindow = time.Now().Add(500*time.Millisecond), 0
	c.pauses++
	refuse(w, "0.5")
	return false
}

func (c *chatAPI) serve(w http.ResponseWriter, r *http.Request, _ int64) {
	var chat struct{ Model string }
	if err := json.NewDecoder(r.Body).Decode(&chat); err != nil || !c.admit(w, chat.Model) {
		return
	}
	if strings.HasSuffix(chat.Model, "lost") {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, word := range []string{"one ", "two"} {
		fmt.Fprintf(w, "data: {\"choices\":[{\"delta\":{\"content\":%q}}]}\n\n", word)
		flush(w)
	}
	fmt.Fprint(w, "data: [DONE]\n\n")
}

// streamChat leaves the SDK's own retries on.
func streamChat(t *testing.T, base, model string) string {
	client := openai.NewClient(option.WithBaseURL(base), option.WithAPIKey("shared"))
	stream := client.Chat.Completions.NewStreaming(t.Context(), openai.ChatCompletionNewParams{
		Model: model, Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("count")},
	})
	defer stream.Close()
	var text string
	for stream.Next() {
		text += stream.Current().Choices[0].Delta.Content
	}
	if failure, ok := errors.AsType[*openai.Error](stream.Err()); ok && failure.Code == "uncertain" {
		return strconv.Itoa(failure.StatusCode)
	}
	if stream.Err() != nil || text != "one two" {
		return fmt.Sprint(text, stream.Err())
	}
	return "200"
}

func TestRealClientsShareOneLimit(t *testing.T) {
	t.Parallel()
	curl, python, node := testenv.Program(t, "curl"), testenv.Program(t, "python3"), testenv.Program(t, "node")
	chat, home := &chatAPI{applied: map[string]int{}}, t.TempDir()
	// With one request at a time none is already on its way when a wait is
	// announced, so any that arrives during one is early.
	base, _ := startProcess(t, home, "--upstream", newAPI(t, chat.serve).URL, "--concurrency", "1")
	url := base + "/chat/completions"

	output := func(program string, args ...string) string {
		text, err := command(t, home, program, args...).CombinedOutput()
		if err != nil {
			t.Errorf("%s: %v", program, err)
		}
		return string(text)
	}
	each := func(send func(id string) string) func([]string) string {
		return func(ids []string) (statuses string) {
			for _, id := range ids {
				statuses += send(id) + "\n"
			}
			return statuses
		}
	}
	clients := map[string]func(ids []string) string{
		"curl": each(func(id string) string {
			return output(curl, "-so", os.DevNull, "-w", "%{http_code}", "-H", "Authorization: Bearer shared", "-d", `{"model":"`+id+`"}`, url)
		}),
		"python": func(ids []string) string {
			return output(python, append([]string{"testdata/client.py", url}, ids...)...)
		},
		"node": func(ids []string) string {
			return output(node, append([]string{"--no-warnings", "testdata/client.mjs", url}, ids...)...)
		},
		"openai": each(func(id string) string { return streamChat(t, base, id) }),
	}
	var wg sync.WaitGroup
	for name, send := range clients {
		wg.Go(func() {
			got := send([]string{name + "1", name + "2", name + "lost", name + "3", name + "4"})
			if got = strings.Join(strings.Fields(got), " "); got != "200 200 502 200 200" {
				t.Errorf("%s got %s", name, got)
			}
		})
	}
	wg.Wait()

	chat.mu.Lock()
	defer chat.mu.Unlock()
	if chat.early > 0 || chat.pauses < 3 || len(chat.applied) != 20 {
		t.Errorf("%d early requests in %d pauses, and %d writes applied", chat.early, chat.pauses, len(chat.applied))
	}
	for id, times := range chat.applied {
		if times != 1 {
			t.Errorf("%s was applied %d times", id, times)
		}
	}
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
	eventually(t, "it is sent", func() bool { return up.hits.Load() == 2 })
	if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Error(err)
	}
	eventually(t, "it stops listening", func() bool { return s.get(t, HealthPath).err != nil })
	close(finish)
	(<-inFlight).want(t, http.StatusOK, "held")
	if err := cmd.Wait(); err != nil {
		t.Error(err)
	}
}

// Package clients shows programs that know nothing of heed sharing one limited
// API through the sidecar. It is a module of its own to keep the SDK out of heed's.
package clients

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	"github.com/heed/heed/internal/testenv"
)

// command runs a program with none of the user's settings or proxies.
func command(t *testing.T, home, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = []string{"HEED_HOME=" + home, "HOME=" + home, "PATH=" + os.Getenv("PATH"), "SYSTEMROOT=" + os.Getenv("SYSTEMROOT")}
	return cmd
}

// startSidecar serves api behind heed proxy until the test ends, and returns the sidecar's URL.
func startSidecar(t *testing.T, home string, api http.Handler, flags ...string) string {
	upstream := httptest.NewServer(api)
	t.Cleanup(upstream.Close)
	return startSidecarFor(t, home, upstream.URL, flags...)
}

func startSidecarFor(t *testing.T, home, upstream string, flags ...string) string {
	heed, addr := testenv.Heed(t), testenv.FreeAddr(t)
	cmd := command(t, home, heed, append([]string{"proxy", "--upstream", upstream, "--listen", addr}, flags...)...)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	for start := time.Now(); time.Since(start) < 30*time.Second; time.Sleep(10 * time.Millisecond) {
		if conn, err := net.Dial("tcp", addr); err == nil {
			conn.Close()
			return "http://" + addr
		}
	}
	t.Fatal("heed proxy is not listening")
	return ""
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
	w.Header().Set("Retry-After", "0.5")
	w.WriteHeader(http.StatusTooManyRequests)
	return false
}

func (c *chatAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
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
		_ = http.NewResponseController(w).Flush()
	}
	fmt.Fprint(w, "data: [DONE]\n\n")
}

// streamChat leaves the SDK's own retries on. Joining a conversation makes the call a write.
func streamChat(t *testing.T, base, model string) string {
	client := openai.NewClient(option.WithBaseURL(base), option.WithAPIKey("shared"), option.WithJSONSet("conversation", "c1"))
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
	curl, python, node := testenv.Program(t, "curl"), testenv.Program(t, "python3"), testenv.Program(t, "node")
	chat, home := &chatAPI{applied: map[string]int{}}, t.TempDir()
	// With one request at a time none is already on its way when a wait is
	// announced, so any that arrives during one is early.
	base := startSidecar(t, home, chat, "--concurrency", "1")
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
			return output(python, append([]string{"client.py", url}, ids...)...)
		},
		"node": func(ids []string) string {
			return output(node, append([]string{"--no-warnings", "client.mjs", url}, ids...)...)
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

// An unchanged program has the SDK's own retries on, and a base URL that ends in /v1.
func TestTheSidecarLosesNoCallsToServerErrors(t *testing.T) {
	const callers, each = 10, 21
	var requests atomic.Int64
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if requests.Add(1)%10 == 0 || strings.HasPrefix(r.URL.Path, "/v1/v1/") {
			w.WriteHeader(http.StatusInternalServerError)
			fmt.Fprint(w, `{"error":{"message":"The server had an error while processing your request.","type":"server_error"}}`)
			return
		}
		fmt.Fprint(w, `{"id":"1"}`)
	})
	upstream := httptest.NewServer(mux)
	defer upstream.Close()

	succeeded := func(base string) int64 {
		client := openai.NewClient(option.WithBaseURL(base+"/v1"), option.WithAPIKey("shared"))
		var n atomic.Int64
		var wg sync.WaitGroup
		for range callers {
			wg.Go(func() {
				for i := range each {
					if askModel(t.Context(), &client, i) == nil {
						n.Add(1)
					}
				}
			})
		}
		wg.Wait()
		return n.Load()
	}
	direct, through := succeeded(upstream.URL), succeeded(startSidecarFor(t, t.TempDir(), upstream.URL+"/v1"))
	t.Logf("of %d calls, %d succeed directly and %d through the sidecar", callers*each, direct, through)
	// Either way a call fails if its every attempt happens to be a tenth one: 1 in 1,000 for the SDK's three, 1 in 10,000 for heed's four.
	if through < callers*each-1 {
		t.Fail()
	}
}

// askModel makes one of three kinds of call.
func askModel(ctx context.Context, client *openai.Client, kind int) (err error) {
	switch kind % 3 {
	case 0:
		_, err = client.Chat.Completions.New(ctx, openai.ChatCompletionNewParams{Model: "m", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("hi")}})
	case 1:
		_, err = client.Embeddings.New(ctx, openai.EmbeddingNewParams{Model: "m", Input: openai.EmbeddingNewParamsInputUnion{OfString: openai.String("hi")}})
	default:
		_, err = client.Responses.New(ctx, responses.ResponseNewParams{Model: "m", Input: responses.ResponseNewParamsInputUnion{OfString: openai.String("hi")}})
	}
	return err
}

package redisstore

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heed/heed/internal/testenv"
)

// These tests run the real command on several hosts, each a folder of its own.

type command struct {
	*exec.Cmd
	output bytes.Buffer
}

func startHeed(t *testing.T, dir, storeURL string, args ...string) *command {
	c := &command{Cmd: exec.CommandContext(t.Context(), testenv.Heed(t), args...)}
	c.Dir, c.Stdout, c.Stderr = dir, &c.output, &c.output
	c.Env = append(os.Environ(), "HEED_HOME="+filepath.Join(dir, "home"), "HEED_STORE="+storeURL)
	testenv.Must(t, c.Start())
	return c
}

func (c *command) wantExit(t *testing.T, code int) {
	t.Helper()
	if err := c.Wait(); c.ProcessState.ExitCode() != code {
		t.Fatalf("%q: %v, want exit status %d\n%s", c.Args[1:], err, code, &c.output)
	}
}

// hostWithRows returns a folder whose in.jsonl has n writes to url.
func hostWithRows(t *testing.T, url string, n int) string {
	var rows []byte
	for i := range n {
		rows = fmt.Appendf(rows, `{"id":"r%d","method":"POST","url":"%s/items?n=%[1]d"}`+"\n", i, url)
	}
	dir := t.TempDir()
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "in.jsonl"), rows, 0o600))
	return dir
}

func TestRunLockIsFleetWide(t *testing.T) {
	t.Parallel()
	redis, a := testenv.StartRedis(t), startAPI(t)
	url := redis.URL() + "?" + patient
	run := []string{"run", "in.jsonl", "--rate", "20/s"}
	const rows = 5000 // more than any of these runs gets through
	hostA, hostB := hostWithRows(t, a.URL, rows), hostWithRows(t, a.URL, rows)
	locked := func() bool { return redis.Do("keys", "{heed}:lock/*") != "" }

	first := startHeed(t, hostA, url, run...)
	testenv.Eventually(t, time.Minute, "the first run sends", func() bool { return a.requests.Load() > 0 })
	startHeed(t, hostB, url, run...).wantExit(t, 4)

	redis.Restart()
	testenv.Eventually(t, time.Minute, "the holder takes its lock again", locked)
	startHeed(t, hostB, url, run...).wantExit(t, 4)

	// The holder is cut off, and another takes over meanwhile.
	testenv.Suspend(t, first.Process)
	redis.Restart()
	second := startHeed(t, hostB, url, run...)
	testenv.Eventually(t, time.Minute, "the second run has the lock", locked)
	testenv.Continue(t, first.Process)
	first.wantExit(t, 75)
	if !strings.Contains(first.output.String(), "lock") {
		t.Errorf("the first run does not say that it lost the lock:\n%s", &first.output)
	}

	// A killed holder does not keep out its own host's next run.
	testenv.Must(t, second.Process.Kill())
	second.wantExit(t, -1)
	third := startHeed(t, hostB, url, append(run, "--limit", "1")...)
	if _ = third.Wait(); third.ProcessState.ExitCode() == 4 {
		t.Errorf("the killed run's lock still holds:\n%s", &third.output)
	}
}

func TestShardsFinishThroughARestart(t *testing.T) {
	t.Parallel()
	const rows, shards = 240, 3
	var writes [rows]atomic.Int32
	var total atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		n, _ := strconv.Atoi(r.FormValue("n"))
		writes[n].Add(1)
		total.Add(1)
	}))
	defer server.Close()
	redis := testenv.StartRedis(t)
	var runs []*command
	for i := range shards {
		runs = append(runs, startHeed(t, hostWithRows(t, server.URL, rows), redis.URL()+"?"+patient,
			"run", "in.jsonl", "--rate", "80/s", "--shard", fmt.Sprintf("%d/%d", i, shards)))
	}
	testenv.Eventually(t, time.Minute, "the runs are under way", func() bool { return total.Load() > rows/4 })
	redis.Kill()
	testenv.Eventually(t, time.Minute, "they go on without Redis", func() bool { return total.Load() > rows/2 })
	redis.Restart()
	for _, run := range runs {
		run.wantExit(t, 0)
	}
	for n := range writes {
		if times := writes[n].Load(); times != 1 {
			t.Errorf("row %d was written %d times", n, times)
		}
	}
}

func TestHostRemembersPausesBetweenCommands(t *testing.T) {
	t.Parallel()
	redis, a := testenv.StartRedis(t), startAPI(t)
	a.closed.Store(true)
	deferred := func(dir, path string) {
		t.Helper()
		startHeed(t, dir, redis.URL()+"?"+patient, "fetch", "--max-wait", "1m", a.URL+path).wantExit(t, 75)
	}
	refused, told := t.TempDir(), t.TempDir()
	deferred(refused, "/")
	deferred(told, "/")
	redis.Kill()
	deferred(refused, "/")
	deferred(told, "/")
	deferred(told, "/?api_key=new") // a pause that Redis never hears of
	deferred(told, "/?api_key=new")

	redis.Restart()
	deferred(told, "/")
	deferred(told, "/?api_key=new")
	deferred(t.TempDir(), "/")
	deferred(t.TempDir(), "/?api_key=new")
	if n := a.requests.Load(); n != 2 {
		t.Errorf("the API got %d requests, want one for each scope", n)
	}
}

func TestKeysExpireAndHoldNoSecrets(t *testing.T) {
	t.Parallel()
	redis, a := testenv.StartRedis(t, "requirepass MARK0"), startAPI(t)
	a.closed.Store(true)
	url, dir := "redis://:MARK0@"+redis.Addr+"?"+patient, t.TempDir()
	row := fmt.Sprintf(`{"method":"POST","url":"http://u:MARK1@%s/botMARK2/send?key=MARK3&q=MARK4","headers":{"X-Api-Key":"MARK5"},"body":"MARK6"}`,
		a.Listener.Addr())
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "in.jsonl"), []byte(row), 0o600))
	run := startHeed(t, dir, url, "run", "in.jsonl", "--max-wait", "1m")
	run.wantExit(t, 75)
	status := startHeed(t, t.TempDir(), url, "status")
	status.wantExit(t, 0)
	wrong := startHeed(t, dir, strings.Replace(url, "MARK0", "MARK7", 1), "run", "in.jsonl")
	wrong.wantExit(t, 2)

	seen := run.output.String() + status.output.String() + wrong.output.String()
	records, err := open(t, url).List(t.Context(), "")
	testenv.Must(t, err)
	for key, value := range records {
		seen += fmt.Sprintf("%s = %q\n", key, value)
		if ttl, _ := strconv.Atoi(redis.Do("-a", "MARK0", "ttl", "{heed}:"+key)); ttl <= 0 {
			t.Errorf("%s does not expire", key)
		}
	}
	if strings.Contains(seen, "MARK") || !strings.Contains(status.output.String(), a.URL) {
		t.Errorf("a secret shows, or the scope does not:\n%s", seen)
	}
}

func TestAFullServerStillHoldsItsPauses(t *testing.T) {
	redis := testenv.StartRedis(t)
	var hits atomic.Int64
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		hits.Add(1)
		w.Header().Set("Retry-After", "36000")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer api.Close()
	startHeed(t, t.TempDir(), redis.URL(), "fetch", api.URL).wantExit(t, 75)
	redis.Do("config", "set", "maxmemory", "1")
	startHeed(t, t.TempDir(), redis.URL(), "fetch", api.URL).wantExit(t, 75)
	if hits.Load() != 1 {
		t.Errorf("%d requests were sent, one of them into the pause", hits.Load())
	}
}

func TestWaitDoesNotPassAStoreThatItCannotRead(t *testing.T) {
	down := "redis://" + testenv.FreeAddr(t)
	startHeed(t, t.TempDir(), down, "wait", "http://127.0.0.1:1").wantExit(t, 75)
	startHeed(t, t.TempDir(), down, "wait", "http://127.0.0.1:1", "-u", "a:password").wantExit(t, 75)
}

package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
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

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/heed/heed/internal/testenv"
)

// observedAPI answers /status/N with that status, and with the headers in its
// query. /echo shows a request's key and query, and /count how many came before.
func observedAPI() *httptest.Server {
	var requests atomic.Int64
	mux := http.NewServeMux()
	mux.HandleFunc("/status/{code}", func(w http.ResponseWriter, r *http.Request) {
		for name, values := range r.URL.Query() {
			w.Header()[name] = values
		}
		code, _ := strconv.Atoi(r.PathValue("code"))
		w.WriteHeader(code)
		fmt.Fprint(w, `{"code":"busy"}`)
	})
	mux.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "key=%q query=%q\n", r.Header.Get("X-Api-Key"), r.URL.RawQuery)
	})
	mux.HandleFunc("/count", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, requests.Load()-1) })
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		mux.ServeHTTP(w, r)
	}))
}

// The scripts have two servers, $API and $OTHER, whose addresses are filled in in their files.
func TestObservingAndConfiguring(t *testing.T) {
	runScripts(t, "testdata/observe", func(env *testscript.Env) error {
		api, other := observedAPI(), observedAPI()
		env.Defer(api.Close)
		env.Defer(other.Close)
		env.Setenv("API", api.URL)
		env.Setenv("HOST", api.Listener.Addr().String())
		env.Setenv("OTHER", other.URL)
		addresses := strings.NewReplacer("$API", api.URL, "$OTHER", other.URL)
		return filepath.WalkDir(env.WorkDir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			text, err := os.ReadFile(path)
			return errors.Join(err, os.WriteFile(path, []byte(addresses.Replace(string(text))), 0o600))
		})
	})
}

// watch starts a command that runs until it is interrupted. await reads its
// output up to a line that has the given text.
func watch(t *testing.T, env []string, args ...string) (cmd *exec.Cmd, await func(string)) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	cmd = exec.CommandContext(ctx, testenv.Heed(t), args...)
	cmd.Env = append(os.Environ(), env...)
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { cancel(); _ = cmd.Wait() })
	lines := bufio.NewScanner(stdout)
	return cmd, func(text string) {
		t.Helper()
		for lines.Scan() {
			if strings.Contains(lines.Text(), text) {
				return
			}
		}
		t.Fatalf("heed %s never printed %q", args[0], text)
	}
}

func TestWatchingAnotherHostWait(t *testing.T) {
	redis, api := testenv.StartRedis(t), observedAPI()
	defer api.Close()
	store := "HEED_STORE=" + redis.URL() + "?timeout=20s"
	here, there := []string{store, "HEED_HOME=" + t.TempDir()}, []string{store, "HEED_HOME=" + t.TempDir()}

	status, awaitStatus := watch(t, here, "status", "--watch")
	log, awaitLog := watch(t, there, "log", "--follow")
	awaitStatus("Store:  redis://")
	fetch, _ := watch(t, there, "fetch", "--max-wait", "1h", api.URL+"/status/429?Retry-After=600")
	awaitLog("(Retry-After, from the server)")
	awaitStatus("(Retry-After, from the server)")
	awaitStatus(fmt.Sprintf("pid %d on ", fetch.Process.Pid))

	for cmd, want := range map[*exec.Cmd]int{status: exitOK, log: exitOK, fetch: exitDeferred} {
		if err := cmd.Process.Signal(os.Interrupt); err != nil {
			t.Fatal(err)
		}
		if err := cmd.Wait(); cmd.ProcessState.ExitCode() != want {
			t.Errorf("after Ctrl-C heed %s ended with %v, want status %d", cmd.Args[1], err, want)
		}
	}
}

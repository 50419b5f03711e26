package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/heed/heed/internal/testenv"
)

// A jobDir is a user's folder, in which the heed command runs as a real process.
type jobDir struct {
	*testing.T
	path string
}

func newJobDir(t *testing.T) jobDir {
	t.Parallel()
	return jobDir{t, t.TempDir()}
}

func (d jobDir) write(name string, lines ...string) {
	d.Helper()
	if err := os.WriteFile(filepath.Join(d.path, name), []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
		d.Fatal(err)
	}
}

func (d jobDir) read(name string) []byte {
	d.Helper()
	data, err := os.ReadFile(filepath.Join(d.path, name))
	if err != nil {
		d.Fatal(err)
	}
	return data
}

// A jobProcess is a running heed, with stdout and stderr in one log.
type jobProcess struct {
	jobDir
	*exec.Cmd
	log string
}

func (d jobDir) start(args ...string) *jobProcess { return d.startProgram("heed", args...) }

func (d jobDir) startProgram(program string, args ...string) *jobProcess {
	d.Helper()
	p := d.command(program, args...)
	testenv.Must(d, p.Start())
	return p
}

// command returns a process that is ready to start.
func (d jobDir) command(program string, args ...string) *jobProcess {
	d.Helper()
	log, err := os.CreateTemp(d.path, "log-")
	if err != nil {
		d.Fatal(err)
	}
	d.Cleanup(func() { log.Close() })
	ctx, cancel := context.WithTimeout(d.Context(), 5*time.Minute)
	d.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = d.path, log, log
	cmd.Env = append(os.Environ(), "HEED_HOME="+filepath.Join(d.path, "home"), "HEED_STORE=", "HEED_CONFIG=")
	return &jobProcess{d, cmd, filepath.Base(log.Name())}
}

// exits waits for the process, checks its status and that it said each of says, and returns its output.
func (p *jobProcess) exits(code int, says ...string) string {
	p.Helper()
	_ = p.Wait() // the status is checked below
	output := string(p.read(p.log))
	if got := p.ProcessState.ExitCode(); got != code {
		p.Fatalf("%q: exit status %d, want %d\n%s", p.Args, got, code, output)
	}
	for _, text := range says {
		if !strings.Contains(output, text) {
			p.Fatalf("%q did not say %q:\n%s", p.Args, text, output)
		}
	}
	return output
}

// run runs the job that reads in.jsonl and writes out.jsonl.
func (d jobDir) run(flags ...string) *jobProcess {
	return d.start(append([]string{"run", "in.jsonl", "-o", "out.jsonl"}, flags...)...)
}

func (d jobDir) until(what string, done func() bool) {
	d.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			d.Fatalf("gave up waiting until %s", what)
		}
	}
}

type jobResult struct {
	ID, State, Error, URL string
	Status, Attempts      int
	Headers               map[string]string
	Body                  json.RawMessage
	BodyFile              string `json:"body_file"`
}

func (d jobDir) results(name string) (results []jobResult) {
	d.Helper()
	for line := range bytes.Lines(d.read(name)) {
		var r jobResult
		if err := json.Unmarshal(line, &r); err != nil {
			d.Fatalf("%v: %s", err, line)
		}
		results = append(results, r)
	}
	return results
}

// wantStates checks out.jsonl against a list such as "a=done b=failed".
func (d jobDir) wantStates(want string) []jobResult {
	d.Helper()
	var states []string
	results := d.results("out.jsonl")
	for _, r := range results {
		states = append(states, r.ID+"="+r.State)
	}
	if got := strings.Join(states, " "); got != want {
		d.Fatalf("got  %s\nwant %s\n%.2000s", got, want, d.read("out.jsonl"))
	}
	return results
}

// wantNoSecret checks that no file but the named inputs holds "SECRET": no log, result, ledger or state.
func (d jobDir) wantNoSecret(inputs ...string) {
	const text = "SECRET"
	d.Helper()
	err := fs.WalkDir(os.DirFS(d.path), ".", func(name string, entry fs.DirEntry, err error) error {
		isInput := slices.Contains(inputs, name)
		if err == nil && !entry.IsDir() && !isInput && bytes.Contains(d.read(name), []byte(text)) {
			d.Errorf("%s holds %s:\n%.1000q", name, text, d.read(name))
		}
		return err
	})
	if err != nil {
		d.Fatal(err)
	}
}

// A jobAPI is a server that remembers what it was sent.
type jobAPI struct {
	*httptest.Server
	mu   sync.Mutex
	seen map[string][]*http.Request // by method and path
}

// serve starts an API. Its handler is told how many times it has now had this method and path.
func (d jobDir) serve(handle func(w http.ResponseWriter, r *http.Request, nth int)) *jobAPI {
	api := &jobAPI{seen: map[string][]*http.Request{}}
	api.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // so that the server notices a client that leaves
		r.Body = io.NopCloser(bytes.NewReader(body))
		api.mu.Lock()
		key := r.Method + " " + r.URL.Path
		api.seen[key] = append(api.seen[key], r)
		nth := len(api.seen[key])
		api.mu.Unlock()
		handle(w, r, nth)
	}))
	d.Cleanup(api.Close)
	return api
}

func (api *jobAPI) got(key string) []*http.Request {
	api.mu.Lock()
	defer api.mu.Unlock()
	return api.seen[key]
}

func (d jobDir) wantSent(api *jobAPI, counts map[string]int) {
	d.Helper()
	for key, want := range counts {
		if got := len(api.got(key)); got != want {
			d.Errorf("%s arrived %d times, want %d", key, got, want)
		}
	}
}

// rows returns a row for each "METHOD id", whose path is its id.
func (api *jobAPI) rows(requests ...string) (rows []string) {
	for _, request := range requests {
		method, id, _ := strings.Cut(request, " ")
		rows = append(rows, fmt.Sprintf(`{"id":%q,"method":%q,"url":"%s/%[1]s"}`, id, method, api.URL))
	}
	return rows
}

func answerOK(http.ResponseWriter, *http.Request, int) {}

// hangUp drops the connection after what has been written so far.
func hangUp() { panic(http.ErrAbortHandler) }

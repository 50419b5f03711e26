package testenv

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// A Redis is a real server on loopback that keeps nothing on disk. It ends with the test.
type Redis struct {
	Addr string

	t       testing.TB
	program string
	dir     string
	config  []string
	cmd     *exec.Cmd
	exited  chan struct{}
}

// StartRedis starts a server with the given lines of configuration, in which
// PORT stands for its port. If the first starts with "sentinel", it is a Sentinel.
func StartRedis(t testing.TB, config ...string) *Redis {
	t.Helper()
	r := &Redis{t: t, program: Program(t, "redis-server", "valkey-server"), dir: t.TempDir(), config: config}
	t.Cleanup(r.Kill)
	for range 5 { // another test may take the port first
		if r.Addr = FreeAddr(t); r.start() {
			return r
		}
	}
	t.Fatalf("Redis did not start:\n%s", r.log())
	return nil
}

// URL returns the server's address in the form that HEED_STORE takes.
func (r *Redis) URL() string { return "redis://" + r.Addr }

// Port returns the server's port.
func (r *Redis) Port() string {
	_, port, _ := net.SplitHostPort(r.Addr)
	return port
}

// Kill ends the server as kill -9 does.
func (r *Redis) Kill() {
	if r.cmd != nil {
		_ = r.cmd.Process.Kill() // it may have ended already
		<-r.exited
		r.cmd = nil
	}
}

// Restart kills the server if it is running, and starts an empty one at the same address.
func (r *Redis) Restart() {
	r.t.Helper()
	r.Kill()
	if !r.start() {
		r.t.Fatalf("Redis did not restart:\n%s", r.log())
	}
}

// Hang stops the server with its connections open, until Continue.
func (r *Redis) Hang() { Suspend(r.t, r.cmd.Process) }

// Continue undoes Hang.
func (r *Redis) Continue() { Continue(r.t, r.cmd.Process) }

// Do runs redis-cli on the server and returns what it prints.
func (r *Redis) Do(args ...string) string {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	args = append([]string{"-h", "127.0.0.1", "-p", r.Port(), "--no-auth-warning"}, args...)
	output, err := exec.CommandContext(ctx, Program(r.t, "redis-cli", "valkey-cli"), args...).CombinedOutput()
	if err != nil {
		r.t.Fatalf("redis-cli %q: %v\n%s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

// start reports whether the server came up.
func (r *Redis) start() bool {
	r.t.Helper()
	lines := append([]string{"bind 127.0.0.1", "port PORT", `save ""`, "logfile log"}, r.config...)
	args := []string{"redis.conf"}
	if len(r.config) > 0 && strings.HasPrefix(r.config[0], "sentinel") {
		args = append(args, "--sentinel")
	}
	text := strings.ReplaceAll(strings.Join(lines, "\n")+"\n", "PORT", r.Port())
	for name, content := range map[string]string{"redis.conf": text, "log": ""} {
		Must(r.t, os.WriteFile(filepath.Join(r.dir, name), []byte(content), 0o600))
	}
	cmd, exited := exec.Command(r.program, args...), make(chan struct{})
	cmd.Dir = r.dir
	Must(r.t, cmd.Start())
	r.cmd, r.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // it is killed, or its log says why it ended
		close(exited)
	}()
	// The log shows that it is this server that listens, which a dial would not.
	for !strings.Contains(r.log(), "Ready to accept") && !strings.Contains(r.log(), "+monitor") {
		select {
		case <-exited:
			return false
		case <-time.After(5 * time.Millisecond):
		}
	}
	return true
}

func (r *Redis) log() string {
	text, _ := os.ReadFile(filepath.Join(r.dir, "log")) // empty until the server writes it
	return string(text)
}

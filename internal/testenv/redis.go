package testenv

import (
	"context"
	"net"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// A Redis is a real server on loopback that keeps nothing on disk. It ends with the test.
type Redis struct {
	*server
	Addr string

	t      testing.TB
	config []string
}

// StartRedis starts a server with the given lines of configuration, in which
// PORT stands for its port. If the first starts with "sentinel", it is a Sentinel.
func StartRedis(t testing.TB, config ...string) *Redis {
	t.Helper()
	r := &Redis{t: t, config: config}
	var err error
	for range 5 { // another test may take the port first
		r.Addr = FreeAddr(t)
		if err = r.start(); err == nil {
			return r
		}
	}
	t.Fatal(err)
	return nil
}

// URL returns the server's address in the form that HEED_STORE takes.
func (r *Redis) URL() string { return "redis://" + r.Addr }

// Port returns the server's port.
func (r *Redis) Port() string {
	_, port, _ := net.SplitHostPort(r.Addr)
	return port
}

// Restart kills the server if it is running, and starts an empty one at the same address.
func (r *Redis) Restart() {
	r.t.Helper()
	r.Kill()
	Must(r.t, r.start())
}

// Hang stops the server with its connections open, until Continue.
func (r *Redis) Hang() { Suspend(r.t, r.process) }

// Continue undoes Hang.
func (r *Redis) Continue() { Continue(r.t, r.process) }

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

func (r *Redis) start() (err error) {
	lines := append([]string{"bind 127.0.0.1", "port PORT", `save ""`, "logfile log"}, r.config...)
	cmd := exec.Command(Program(r.t, "redis-server", "valkey-server"), "redis.conf")
	if len(r.config) > 0 && strings.HasPrefix(r.config[0], "sentinel") {
		cmd.Args = append(cmd.Args, "--sentinel")
	}
	text := strings.ReplaceAll(strings.Join(lines, "\n")+"\n", "PORT", r.Port())
	// The log shows that it is this server that listens, which a dial would not.
	r.server, err = startServer(cmd, r.t.TempDir(), map[string]string{"redis.conf": text}, func(log string) bool {
		return strings.Contains(log, "Ready to accept") || strings.Contains(log, "+monitor")
	})
	if err == nil {
		r.t.Cleanup(r.Kill)
	}
	return err
}

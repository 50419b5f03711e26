package testenv

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// NginxLimit is a limit_req setting, counted by client address.
type NginxLimit struct {
	PerSecond, Burst int
	Status           int // of a refusal; nginx's own default is 503
}

// An Nginx is a real nginx on loopback that answers GETs under a limit.
type Nginx struct {
	URL string
	log string
}

// limit_req runs after "return", so the reply has to come from a content handler.
const nginxConfig = `
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
	log_format brief '$status $request_uri';
	access_log access.log brief;
	client_body_temp_path tmp;
	proxy_temp_path tmp;
	fastcgi_temp_path tmp;
	uwsgi_temp_path tmp;
	scgi_temp_path tmp;
	limit_req_zone $binary_remote_addr zone=api:1m rate=%dr/s;
	server {
		listen %s;
		root .;
		location / {
			limit_req zone=api burst=%d nodelay;
			limit_req_status %d;
			default_type application/json;
			try_files /reply =404;
		}
	}
}
`

// StartNginx starts nginx until the test ends, or calls [Skip] if it is not installed.
func StartNginx(t testing.TB, limit NginxLimit) *Nginx {
	t.Helper()
	program, dir, addr := Program(t, "nginx"), t.TempDir(), FreeAddr(t)
	for name, text := range map[string]string{
		"nginx.conf": fmt.Sprintf(nginxConfig, limit.PerSecond, addr, limit.Burst, limit.Status),
		"reply":      `{"ok":true}`,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	server := exec.Command(program, "-p", dir, "-c", "nginx.conf", "-e", "error.log")
	server.Dir = dir
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = server.Process.Kill() // it may have ended by itself
		_ = server.Wait()
	})
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		if conn, err := net.Dial("tcp", addr); err == nil {
			conn.Close()
			return &Nginx{URL: "http://" + addr, log: filepath.Join(dir, "access.log")}
		}
		if time.Now().After(deadline) {
			log, _ := os.ReadFile(filepath.Join(dir, "error.log"))
			t.Fatalf("nginx did not start:\n%s", log)
		}
	}
}

// Tally reads nginx's own log: how often it served each path, and how many requests it refused.
func (n *Nginx) Tally(t testing.TB) (served map[string]int, refused int) {
	t.Helper()
	log, err := os.ReadFile(n.log)
	if err != nil {
		t.Fatal(err)
	}
	served = map[string]int{}
	for line := range strings.Lines(string(log)) {
		if path, ok := strings.CutPrefix(strings.TrimSpace(line), "200 "); ok {
			served[path]++
		} else {
			refused++
		}
	}
	return served, refused
}

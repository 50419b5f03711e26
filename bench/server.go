package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/heed/heed/internal/testenv"
)

// serve starts the case's servers on loopback, with any files in dir.
func (c benchCase) serve(dir string) (url string, stop func(), err error) {
	// Some limiters date their windows from when they are made, so that waits for the first request.
	limited := sync.OnceValue(func() http.Handler {
		if c.middleware == nil {
			return http.HandlerFunc(answer)
		}
		return c.middleware(http.HandlerFunc(answer))
	})
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { limited().ServeHTTP(w, req) }))
	if c.gateway == nil {
		return api.URL, api.Close, nil
	}
	addr, stopGateway, err := c.gateway.start(dir, api.Listener.Addr().String())
	if err != nil {
		api.Close()
		return "", nil, err
	}
	return "http://" + addr, func() { stopGateway(); api.Close() }, nil
}

func answer(w http.ResponseWriter, _ *http.Request) {
	time.Sleep(latency)
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, `{"ok":true}`) // the client may have been cut off
}

// A gateway is a program that limits requests on their way to the API.
type gateway struct {
	program string
	args    []string
	config  string // of gateway.conf, with $LISTEN and $API for the two addresses
}

// nginx applies rules that may use the zones "pace", at the given rate, and "slots".
func nginx(rate int, rules string) *gateway {
	return &gateway{"nginx", []string{"-p", ".", "-c", "gateway.conf", "-e", "stderr"}, fmt.Sprintf(`
daemon off; master_process off; pid nginx.pid; error_log stderr crit;
events { worker_connections 1024; }
http {
	access_log off;
	client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
	limit_req_zone all zone=pace:1m rate=%dr/s;
	limit_conn_zone all zone=slots:1m;
	server { listen $LISTEN; location / { %s proxy_pass http://$API; } }
}
`, rate, rules)}
}

func haproxy(count int, period time.Duration) *gateway {
	return &gateway{"haproxy", []string{"-db", "-f", "gateway.conf"}, fmt.Sprintf(`
listen api
	mode http
	bind $LISTEN
	maxconn 1024
	stick-table type ip size 10 expire 1m store http_req_rate(%s)
	http-request track-sc0 src
	http-request deny deny_status 429 if { sc_http_req_rate(0) gt %d }
	server api $API
`, period, count)}
}

// start returns once the gateway is listening.
func (g *gateway) start(dir, api string) (addr string, stop func(), err error) {
	program, err := testenv.FindProgram(g.program)
	if err != nil {
		return "", nil, fmt.Errorf("install %s, or leave its cases out with -cases: %w", g.program, err)
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	addr = free.Addr().String()
	free.Close()
	config := strings.NewReplacer("$LISTEN", addr, "$API", api).Replace(g.config)
	if err := os.WriteFile(filepath.Join(dir, "gateway.conf"), []byte(config), 0o600); err != nil {
		return "", nil, err
	}
	var complaints bytes.Buffer
	cmd := exec.Command(program, g.args...)
	cmd.Dir, cmd.Stderr = dir, &complaints
	if err := cmd.Start(); err != nil {
		return "", nil, err
	}
	stop = func() {
		_ = cmd.Process.Kill() // it may have ended by itself
		_ = cmd.Wait()
	}
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if conn, err := net.Dial("tcp", addr); err == nil {
			conn.Close()
			return addr, stop, nil
		}
	}
	stop()
	return "", nil, fmt.Errorf("%s did not start:\n%s", g.program, &complaints)
}

package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// NginxLimit is a limit_req setting, counted by client address.
type NginxLimit struct {
	PerSecond, Burst int
	Status           int // of a refusal; nginx's own default is 503
	// HTTP2Requests, unless zero, has it speak HTTP/2 without TLS, and end each connection after so many.
	HTTP2Requests int
}

// An Nginx is a real nginx on loopback that answers requests under a limit.
type Nginx struct {
	URL    string
	log    string
	server *server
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
			error_page 405 =200 /reply;
			try_files /reply =404;
		}
	}
}
`

// RunNginx starts program with its files in dir. The caller stops it.
func RunNginx(program, dir string, limit NginxLimit) (*Nginx, error) {
	addr, err := freeAddr()
	if err != nil {
		return nil, err
	}
	listen := addr
	if limit.HTTP2Requests > 0 {
		listen += fmt.Sprint(" http2; keepalive_requests ", limit.HTTP2Requests)
	}
	files := map[string]string{
		"nginx.conf": fmt.Sprintf(nginxConfig, limit.PerSecond, listen, limit.Burst, limit.Status),
		"reply":      `{"ok":true}`,
	}
	s, err := startServer(exec.Command(program, "-p", dir, "-c", "nginx.conf", "-e", "log"), dir, files, func(string) bool {
		_, err := os.Stat(filepath.Join(dir, "nginx.pid")) // written once it listens
		return err == nil
	})
	return &Nginx{URL: "http://" + addr, log: filepath.Join(dir, "access.log"), server: s}, err
}

// Stop ends nginx. It may be called more than once.
func (n *Nginx) Stop() {
	// An interrupt lets it log the reply that it has just sent. Windows has none.
	if n.server.process.Signal(os.Interrupt) != nil || !n.server.endsWithin(time.Second) {
		n.server.Kill()
	}
}

// ReadLog reads nginx's own log: how often it served each path, and how many requests it refused.
func (n *Nginx) ReadLog() (served map[string]int, refused int, err error) {
	log, err := os.ReadFile(n.log)
	if err != nil {
		return nil, 0, err
	}
	served = map[string]int{}
	for line := range strings.Lines(string(log)) {
		if path, ok := strings.CutPrefix(strings.TrimSpace(line), "200 "); ok {
			served[path]++
		} else {
			refused++
		}
	}
	return served, refused, nil
}

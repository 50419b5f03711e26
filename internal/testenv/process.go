package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"
)

// A server is a program that runs in a folder of its own.
type server struct {
	process *os.Process
	exited  chan struct{}
}

// startServer writes files into dir, starts the command there, and waits until
// ready accepts the log that it keeps in the file "log".
func startServer(cmd *exec.Cmd, dir string, files map[string]string, ready func(log string) bool) (*server, error) {
	files["log"] = ""
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			return nil, err
		}
	}
	cmd.Dir = dir
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s := &server{cmd.Process, make(chan struct{})}
	go func() {
		_ = cmd.Wait() // it is killed, or its log says why it ended
		close(s.exited)
	}()
	for ended := false; ; {
		log, _ := os.ReadFile(filepath.Join(dir, "log"))
		if ended {
			return nil, fmt.Errorf("%s did not start:\n%s", cmd.Path, log)
		}
		if ready(string(log)) {
			return s, nil
		}
		ended = s.endsWithin(5 * time.Millisecond)
	}
}

func (s *server) endsWithin(d time.Duration) bool {
	select {
	case <-s.exited:
		return true
	case <-time.After(d):
		return false
	}
}

// Kill ends the server as kill -9 does, unless it has ended already.
func (s *server) Kill() {
	_ = s.process.Kill()
	<-s.exited
}

// Suspend stops a process as Ctrl-Z does, until [Continue].
func Suspend(t testing.TB, p *os.Process) { signal(t, p, "STOP") }

// Continue undoes [Suspend].
func Continue(t testing.TB, p *os.Process) { signal(t, p, "CONT") }

func signal(t testing.TB, p *os.Process, name string) {
	if runtime.GOOS == "windows" {
		t.Skip("this system cannot suspend a process")
	}
	Must(t, exec.Command("sh", "-c", fmt.Sprintf("kill -%s %d", name, p.Pid)).Run())
}

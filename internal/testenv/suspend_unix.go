//go:build unix

package testenv

import (
	"os"
	"syscall"
	"testing"
)

// Suspend stops a process as Ctrl-Z does, until [Continue].
func Suspend(t testing.TB, p *os.Process) {
	t.Helper()
	if err := p.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
}

// Continue undoes [Suspend].
func Continue(t testing.TB, p *os.Process) {
	t.Helper()
	if err := p.Signal(syscall.SIGCONT); err != nil {
		t.Fatal(err)
	}
}

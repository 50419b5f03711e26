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
	Must(t, p.Signal(syscall.SIGSTOP))
}

// Continue undoes [Suspend].
func Continue(t testing.TB, p *os.Process) {
	t.Helper()
	Must(t, p.Signal(syscall.SIGCONT))
}

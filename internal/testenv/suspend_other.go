//go:build !unix

package testenv

import (
	"os"
	"testing"
)

// Suspend skips the test: this system has no SIGSTOP.
func Suspend(t testing.TB, _ *os.Process) { t.Skip("this system cannot suspend a process") }

// Continue has nothing to undo.
func Continue(testing.TB, *os.Process) {}

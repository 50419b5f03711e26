// Package testenv finds and builds what tests need from the machine.
package testenv

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/gofrs/flock"
)

// Skip skips the test, or fails it when HEED_TEST_REQUIRE_ALL is 1.
func Skip(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("HEED_TEST_REQUIRE_ALL") == "1" {
		t.Fatalf(format+" (and HEED_TEST_REQUIRE_ALL allows no skips)", args...)
	}
	t.Skipf(format, args...)
}

// Program returns the path of the first of the named programs that is
// installed. If none is, it calls [Skip].
func Program(t testing.TB, names ...string) string {
	t.Helper()
	for _, name := range names {
		if path, err := FindProgram(name); err == nil {
			return path
		}
	}
	Skip(t, "%s is not installed", names[0])
	return ""
}

// FindProgram returns the path of an installed program.
func FindProgram(name string) (string, error) {
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	// Debian puts servers in /usr/sbin, which is on root's PATH only.
	return exec.LookPath("/usr/sbin/" + name)
}

// FreeAddr returns a loopback address, with its port, that nothing is listening on.
func FreeAddr(t testing.TB) string {
	t.Helper()
	addr, err := freeAddr()
	Must(t, err)
	return addr
}

func freeAddr() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	return listener.Addr().String(), nil
}

// Root returns the folder that holds the heed module.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Heed returns the path of the heed command, built from this checkout.
func Heed(t testing.TB) string {
	t.Helper()
	path, err := buildHeed()
	Must(t, err)
	return path
}

// buildHeed builds into the checkout's bin folder. The go command leaves a
// binary that is up to date alone, so the packages of one run share one link.
var buildHeed = sync.OnceValues(func() (string, error) {
	dir := filepath.Join(Root(), "bin", "test")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()

	build := exec.Command("go", "build", "-buildvcs=false", "-o", dir, "./cmd/heed")
	build.Dir = Root()
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building heed: %w\n%s", err, output)
	}
	return exec.LookPath(filepath.Join(dir, "heed"))
})

//go:build install

// These tests follow docs/reference/install.md. They compile heed several times over, so
// they run only with -tags install.

package main

import (
	"archive/zip"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/heed/heed/internal/testenv"
)

// publish commits the checkout, as it is now, to a new repository and returns its URL.
func publish(t *testing.T) string {
	t.Helper()
	git, repo := testenv.Program(t, "git"), filepath.Join(t.TempDir(), "heed.git")
	run(t, "", nil, git, "init", "--bare", "--initial-branch=main", repo)
	env := []string{"GIT_DIR=" + repo, "GIT_WORK_TREE=" + testenv.Root(), "GIT_CONFIG_GLOBAL=" + os.DevNull}
	run(t, testenv.Root(), env, git, "add", "--all")
	run(t, testenv.Root(), env, git, "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "Publish")
	return "file://" + filepath.ToSlash(repo)
}

func clone(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	run(t, "", nil, "git", "clone", publish(t), dir)
	return dir
}

// tryOut runs an installed heed as a new user would, far from any checkout.
func tryOut(t *testing.T, program string) (version string) {
	t.Helper()
	env := []string{"HEED_HOME=" + t.TempDir(), "HEED_STORE=", "HEED_CONFIG="}
	if output := run(t, t.TempDir(), env, program, "demo"); !strings.Contains(output, "done") {
		t.Errorf("heed demo printed:\n%s", output)
	}
	return run(t, t.TempDir(), env, program, "--version")
}

func TestInstallFromClone(t *testing.T) {
	checkout, bin := clone(t), t.TempDir()
	run(t, checkout, []string{"GOBIN=" + bin}, "go", "install", "-trimpath", "./cmd/heed")
	if err := os.RemoveAll(checkout); err != nil {
		t.Fatal(err)
	}
	tryOut(t, filepath.Join(bin, "heed"))
}

func TestInstallFromGitURL(t *testing.T) {
	bin := t.TempDir()
	settings := strings.Fields(run(t, "", nil, "go", "env", "GOMODCACHE", "GOPROXY"))
	env := []string{
		"GOPRIVATE=" + module,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url." + publish(t) + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,

		// The rest keeps the test off the network, and this version out of the real module cache.
		"GIT_ALLOW_PROTOCOL=file", "GOSUMDB=off", "GOBIN=" + bin,
		"GOMODCACHE=" + t.TempDir(), "GOFLAGS=-modcacherw -trimpath",
		"GOPROXY=file://" + filepath.ToSlash(settings[0]) + "/cache/download," + strings.TrimSuffix(settings[1], ",direct"),
	}
	run(t, t.TempDir(), env, "go", "install", module+"/cmd/heed@main")
	if version := tryOut(t, filepath.Join(bin, "heed")); !strings.HasPrefix(version, "heed v0.0.0-") {
		t.Errorf("the version is %q, want the commit's", version)
	}

	// The same settings let another module import the library.
	user := t.TempDir()
	program := "package main\n\nimport \"" + module + "\"\n\nfunc main() { println(heed.NewClient() != nil) }\n"
	if err := os.WriteFile(filepath.Join(user, "main.go"), []byte(program), 0o600); err != nil {
		t.Fatal(err)
	}
	run(t, user, env, "go", "mod", "init", "example.com/user")
	run(t, user, env, "go", "get", module+"@main")
	if output := run(t, user, env, "go", "run", "."); output != "true\n" {
		t.Errorf("a program that imports heed printed %q", output)
	}
}

func TestInstallFromArchive(t *testing.T) {
	if runtime.GOOS != "linux" {
		testenv.Skip(t, "this test runs the Linux archive")
	}
	checkout, out := clone(t), t.TempDir()
	run(t, checkout, nil, "go", "run", "./internal/dist", "-o", out, "linux/"+runtime.GOARCH, "darwin/arm64", "windows/amd64")
	if err := os.RemoveAll(checkout); err != nil {
		t.Fatal(err)
	}
	run(t, out, nil, "sha256sum", "--check", "SHA256SUMS")

	name := "heed-linux-" + runtime.GOARCH
	run(t, out, nil, "tar", "-xzf", name+".tar.gz")
	if version := tryOut(t, filepath.Join(out, name, "heed")); !strings.HasPrefix(version, "heed v") {
		t.Errorf("the version is %q, want the commit's", version)
	}
	if notices, err := os.ReadFile(filepath.Join(out, name, "THIRD_PARTY_LICENSES")); !strings.Contains(string(notices), "spf13/cobra") {
		t.Errorf("cobra's licence is not in the archive: %v", err)
	}
	run(t, out, nil, "tar", "-tzf", "heed-darwin-arm64.tar.gz", "heed-darwin-arm64/heed")

	windows, err := zip.OpenReader(filepath.Join(out, "heed-windows-amd64.zip"))
	if err != nil {
		t.Fatal(err)
	}
	defer windows.Close()
	if _, err := fs.Stat(windows, "heed-windows-amd64/heed.exe"); err != nil {
		t.Error(err)
	}
}

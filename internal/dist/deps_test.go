package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/heed/heed/internal/testenv"
)

const module = "github.com/heed/heed"

// run returns the output of a program that must succeed.
func run(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", filepath.Base(program), strings.Join(args, " "), err, output)
	}
	return string(output)
}

func TestLibraryCompilesNoDatabaseOrCommandCode(t *testing.T) {
	heavy := regexp.MustCompile(`(?m)^.*(sqlite|valkey|redis|prometheus|opentelemetry|cobra|pflag|toml|mpb|excelize|internal/cli).*$`)
	deps := run(t, testenv.Root(), nil, "go", "list", "-deps", ".", "./verdict", "./limit", "./store/filestore")
	if !strings.Contains(deps, module+"/verdict\n") {
		t.Fatalf("this is not the library's list of packages:\n%s", deps)
	}
	if found := heavy.FindAllString(deps, -1); found != nil {
		t.Errorf("importing the library compiles %v", found)
	}
}

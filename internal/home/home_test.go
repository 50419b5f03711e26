package home

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func TestHeedHomeHoldsEverythingAndIsNotCreated(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("HEED_HOME", "relative")
	for _, find := range []func() (string, error){State, Config} {
		dir, err := find()
		if err != nil || !filepath.IsAbs(dir) || filepath.Base(dir) != "relative" {
			t.Errorf("got %q, %v", dir, err)
		}
		if _, err := os.Stat(dir); err == nil {
			t.Errorf("%s was created", dir)
		}
	}
}

func TestLinuxFolders(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("these are Linux's folders")
	}
	t.Setenv("HEED_HOME", "")
	t.Setenv("HOME", "/home/u")
	for xdg, want := range map[string]string{"": "/home/u/.local/state/heed", "relative": "/home/u/.local/state/heed", "/state": "/state/heed"} {
		t.Setenv("XDG_STATE_HOME", xdg)
		if got, err := State(); got != want || err != nil {
			t.Errorf("XDG_STATE_HOME=%s: got %q, %v; want %q", xdg, got, err, want)
		}
	}
	t.Setenv("XDG_CONFIG_HOME", "")
	if got, err := Config(); got != "/home/u/.config/heed" || err != nil {
		t.Errorf("Config = %q, %v", got, err)
	}
	t.Setenv("HOME", "")
	if _, err := Config(); err == nil || !strings.Contains(err.Error(), "set HEED_HOME") {
		t.Errorf("with no home: %v", err)
	}
}

// Package home finds the folders that hold heed's state and configuration.
// Asking creates nothing.
package home

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
)

// State returns the folder for pauses, logs and queues: HEED_HOME, or else the
// platform's per-user one. It is never a cache folder, which may be swept.
func State() (string, error) {
	return find(func() (string, error) { return userStateDir(runtime.GOOS) })
}

// Config returns the folder that holds heed.toml: HEED_HOME, or else the
// platform's per-user one.
func Config() (string, error) { return find(os.UserConfigDir) }

func find(platform func() (string, error)) (string, error) {
	if dir := os.Getenv("HEED_HOME"); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := platform()
	if err != nil {
		return "", fmt.Errorf("no folder for heed's files (%w): set HEED_HOME to one", err)
	}
	return filepath.Join(dir, "heed"), nil
}

func userStateDir(goos string) (string, error) {
	switch goos {
	case "windows":
		return os.UserCacheDir() // %LocalAppData%: not swept, and unlike %AppData% it does not roam
	case "darwin":
		return os.UserConfigDir() // ~/Library/Application Support
	}
	// The XDG specification says to ignore a relative path.
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return dir, nil
	}
	dir, err := os.UserHomeDir()
	return filepath.Join(dir, ".local", "state"), err
}

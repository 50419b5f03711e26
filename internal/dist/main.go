// Command dist builds heed's release archives. Run it from the root of the repository:
//
//	go run ./internal/dist [-o DIR] [OS/ARCH...]
package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing/fstest"
	"time"
)

var everyTarget = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64"}

func main() {
	log.SetFlags(0)
	log.SetPrefix("dist: ")
	out := flag.String("o", "dist", "the `folder` for the archives")
	flag.Parse()
	targets := flag.Args()
	if len(targets) == 0 {
		targets = everyTarget
	}
	if err := release(*out, targets); err != nil {
		log.Fatal(err)
	}
}

func release(out string, targets []string) error {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums []byte
	for _, target := range targets {
		name, archive, err := buildArchive(target)
		if err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
		if err := os.WriteFile(filepath.Join(out, name), archive, 0o644); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
		fmt.Println(filepath.Join(out, name))
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums, 0o644)
}

func buildArchive(target string) (name string, archive []byte, err error) {
	goos, goarch, ok := strings.Cut(target, "/")
	if !ok {
		return "", nil, fmt.Errorf("write a target like %s", everyTarget[0])
	}
	stage, err := os.MkdirTemp("", "heed-dist")
	if err != nil {
		return "", nil, err
	}
	defer os.RemoveAll(stage)
	name, env := "heed-"+goos+"-"+goarch, []string{"GOOS=" + goos, "GOARCH=" + goarch, "CGO_ENABLED=0"}
	if _, err := goCommand(env, "build", "-trimpath", "-buildvcs=auto", "-ldflags=-s -w", "-o", stage, "./cmd/heed"); err != nil {
		return "", nil, fmt.Errorf("%w: run this from the root of the repository", err)
	}
	// Taken from the disk, files would bring the builder's account, and on Windows no execute bit.
	notices, err := licences(env)
	now := time.Now().Truncate(time.Second)
	files := fstest.MapFS{name + "/THIRD_PARTY_LICENSES": {Data: notices, Mode: 0o644, ModTime: now}}
	add := func(from fs.FS, root string, mode fs.FileMode) error {
		return fs.WalkDir(from, root, func(file string, entry fs.DirEntry, err error) error {
			added := &fstest.MapFile{Mode: fs.ModeDir | 0o755, ModTime: now}
			if err == nil && !entry.IsDir() {
				added.Mode = mode
				added.Data, err = fs.ReadFile(from, file)
			}
			files[path.Join(name, file)] = added
			return err
		})
	}
	here := os.DirFS(".")
	err = errors.Join(err, add(os.DirFS(stage), ".", 0o755), add(here, "docs", 0o644), add(here, "README.md", 0o644), add(here, "LICENSE", 0o644))

	var packed bytes.Buffer
	if goos == "windows" {
		zipped := zip.NewWriter(&packed)
		err = errors.Join(err, zipped.AddFS(files), zipped.Close())
		return name + ".zip", packed.Bytes(), err
	}
	compressed := gzip.NewWriter(&packed)
	tarred := tar.NewWriter(compressed)
	err = errors.Join(err, tarred.AddFS(files), tarred.Close(), compressed.Close())
	return name + ".tar.gz", packed.Bytes(), err
}

// licences gathers the notices that must go with a binary: Go's, and those of the modules linked in.
func licences(env []string) ([]byte, error) {
	const format = `{{if .Standard}}Go {{.Root}}{{else if not .Module.Main}}{{.Module.Path}} {{.Module.Dir}}{{end}}`
	list, err := goCommand(env, "list", "-deps", "-f", format, "./cmd/heed")
	if err != nil {
		return nil, err
	}
	var notices []byte
	for _, line := range slices.Compact(slices.Sorted(strings.Lines(list))) {
		module, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
		files, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			if file.IsDir() || !licenceName.MatchString(file.Name()) {
				continue
			}
			text, err := os.ReadFile(filepath.Join(dir, file.Name()))
			if err != nil {
				return nil, err
			}
			notices = fmt.Appendf(notices, "==== %s: %s ====\n\n%s\n", module, file.Name(), text)
		}
	}
	return notices, nil
}

var licenceName = regexp.MustCompile(`(?i)^((un)?licen[sc]e|copying|notice)`)

func goCommand(env []string, args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w", args[0], err)
	}
	return string(output), nil
}

package atomicfile_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/heed/heed/internal/atomicfile"
	"github.com/heed/heed/internal/testenv"
)

func TestAFileIsReplacedWholeOrNotAtAll(t *testing.T) {
	dir := t.TempDir()
	path, kept := filepath.Join(dir, "file"), filepath.Join(dir, "kept")
	testenv.Must(t, os.WriteFile(path+".heed-new", []byte("left by a kill"), 0o600))
	testenv.Must(t, atomicfile.Write(path, strings.NewReader("first")))
	for range 2 {
		testenv.Must(t, atomicfile.Link(path, kept))
	}
	testenv.Must(t, atomicfile.Write(path, strings.NewReader("second")))
	broken := io.MultiReader(strings.NewReader("third"), iotest.ErrReader(io.ErrUnexpectedEOF))
	if err := atomicfile.Write(path, broken); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a broken source gave %v", err)
	}

	for name, want := range map[string]string{path: "second", kept: "first"} {
		if got, err := os.ReadFile(name); string(got) != want {
			t.Errorf("%s has %q (%v), want %q", name, got, err, want)
		}
	}
	if files, err := os.ReadDir(dir); len(files) != 2 {
		t.Errorf("the folder has %v (%v)", files, err)
	}
}

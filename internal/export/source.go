package export

import (
	"io"
	"math"
	"os"

	"github.com/heed/heed/internal/input"
)

// A source is a file that can be read several times, and stays the same when another takes its name.
type source struct {
	name   string
	file   *os.File
	isCopy bool
}

// openSource opens the file at path, or stdin if path is "-". A pipe is copied to a private file.
func openSource(path string, stdin io.Reader) (*source, error) {
	if path == "-" {
		return copySource("stdin", stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		return &source{name: path, file: file}, nil
	}
	defer file.Close()
	return copySource(path, file)
}

func copySource(name string, from io.Reader) (*source, error) {
	file, err := os.CreateTemp("", "heed-export-")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // Windows cannot until it is closed
	s := &source{name, file, true}
	if _, err := io.Copy(file, from); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *source) bytes() io.Reader { return io.NewSectionReader(s.file, 0, math.MaxInt64) }

func (s *source) read(encoding string) (*input.File, error) {
	return input.New(s.name, s.bytes(), encoding)
}

func (s *source) close() {
	if _ = s.file.Close(); s.isCopy {
		_ = os.Remove(s.file.Name())
	}
}

package filestore

import (
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// List implements [store.Store]. It removes the expired records that it meets,
// and waits for no lock.
func (s *Store) List(ctx context.Context, prefix string) (map[string][]byte, error) {
	paths, err := s.paths()
	if err != nil {
		return nil, err
	}
	found := map[string][]byte{}
	for _, path := range paths {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		r, err := visit(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if key := string(r.key); r.exists() && strings.HasPrefix(key, prefix) {
			found[key] = r.value
		}
	}
	return found, nil
}

// sweepStep is how many files are visited for each one created, which holds
// expired files to about one in sweepStep without any long pause.
const sweepStep = 8

// sweep takes the next step of a round through the folder. The order is random
// so that short-lived processes do not all visit the same few files.
func (s *Store) sweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.unswept) == 0 {
		paths, _ := s.paths() // tidying is no reason to fail an update
		rand.Shuffle(len(paths), func(i, j int) { paths[i], paths[j] = paths[j], paths[i] })
		s.unswept = paths
	}
	for range min(sweepStep, len(s.unswept)) {
		_, _ = visit(s.unswept[0])
		s.unswept = s.unswept[1:]
	}
}

// paths returns the records' files, and no others that may be in the folder.
func (s *Store) paths() ([]string, error) {
	entries, err := os.ReadDir(s.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var paths []string
	for _, e := range entries {
		hash, ok := strings.CutSuffix(e.Name(), suffix)
		if ok && len(hash) == 32 && strings.Trim(hash, "0123456789abcdef") == "" && e.Type().IsRegular() {
			paths = append(paths, filepath.Join(s.dir, e.Name()))
		}
	}
	return paths, nil
}

// visit returns the live record at path, or else removes the file.
func visit(path string) (record, error) {
	f := file{path: path}
	defer f.close()
	if err := f.open(0); err != nil {
		return record{}, err
	}
	// Reading needs no lock, as one slot is always whole, unless the writer
	// goes on to the other during the read: hence a few tries.
	for range 3 {
		info, err := f.f.Stat()
		if err != nil {
			return record{}, err
		}
		f.size = info.Size()
		if r, err := f.read(); err != nil || r.liveAt(time.Now()) {
			return r, err
		}
	}
	if locked, err := f.tryLock(0); !locked {
		return record{}, err
	}
	defer f.unlock()
	if r, err := f.read(); err != nil || r.liveAt(time.Now()) {
		return r, err
	}
	return record{}, f.remove()
}

package journal

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/heed/heed/store"
)

// maxRead is far more than writers put in one file.
const maxRead = 64 * segmentSize

// A Reader reads the journal, and then what is added to it.
type Reader struct {
	dir     string
	streams []string
	offsets map[string]int64 // of the first unread byte, by path
}

// NewReader returns a reader at the start of the journal in dir, which need not exist.
func NewReader(dir string) *Reader {
	return &Reader{dir: dir, streams: []string{notableStream, routineStream, runStream}}
}

// Read returns the entries written since the last call that keep accepts, oldest first.
func (r *Reader) Read(keep func(*Entry) bool) ([]*Entry, error) {
	var entries []*Entry
	offsets := map[string]int64{}
	for _, stream := range r.streams {
		numbers, err := segments(r.dir, stream)
		if err != nil {
			return nil, err
		}
		for _, number := range numbers {
			path := segmentPath(r.dir, stream, number)
			lines, err := readLines(path, r.offsets[path])
			if err == nil {
				entries, err = decode(entries, lines, keep)
			}
			if err != nil {
				return nil, fmt.Errorf("reading the journal in %s: %w", r.dir, err)
			}
			offsets[path] = r.offsets[path] + int64(len(lines))
		}
	}
	r.offsets = offsets
	slices.SortStableFunc(entries, func(a, b *Entry) int { return a.Time.Compare(b.Time) })
	return entries, nil
}

// readLines returns the whole lines from offset on. The last may still be being written.
func readLines(path string, offset int64) ([]byte, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) { // it has just been deleted for its age
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.NewSectionReader(file, offset, maxRead))
	return data[:bytes.LastIndexByte(data, '\n')+1], err
}

// decode appends the wanted entries in lines. It passes over a torn line.
func decode(entries []*Entry, lines []byte, keep func(*Entry) bool) ([]*Entry, error) {
	for line := range bytes.Lines(lines) {
		var entry Entry
		if version := gjson.GetBytes(line, "v").Int(); version > formatVersion { // which may not fit an Entry at all
			return nil, fmt.Errorf("it has format %d: %w", version, store.ErrNewerFormat)
		}
		if json.Unmarshal(line, &entry) == nil && entry.Version == formatVersion && entry.Count > 0 && keep(&entry) {
			entries = append(entries, &entry)
		}
	}
	return entries, nil
}

package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// The journal is several streams, so that a day of routine traffic cannot push
// out the one wait that explains it, nor a storm of waits the record of runs.
const (
	notableStream = "notable"
	routineStream = "routine"
	runStream     = "runs"
)

// A stream is a series of numbered files, of which the oldest are deleted.
// Nothing is ever renamed or rewritten, so writers and readers need no lock.
const (
	segmentSize  = 1 << 20
	segmentCount = 12
)

func segmentPath(dir, stream string, number int) string {
	return filepath.Join(dir, fmt.Sprintf("%s-%08d.jsonl", stream, number))
}

// segments returns the numbers of a stream's files, in order.
func segments(dir, stream string) ([]int, error) {
	files, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var numbers []int
	for _, file := range files {
		number, err := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(file.Name(), stream+"-"), ".jsonl"))
		if err == nil && filepath.Base(segmentPath(dir, stream, number)) == file.Name() {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

// appendLines adds whole lines to a stream in one write, which the system keeps
// apart from those of other processes.
func appendLines(dir, stream string, lines []byte) error {
	path, err := currentSegment(dir, stream)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	if endsMidLine(file) { // a full disk cut the last write short
		lines = append([]byte{'\n'}, lines...)
	}
	_, err = file.Write(lines)
	return errors.Join(err, file.Close())
}

// currentSegment returns the file to write to, and deletes those too old to keep.
func currentSegment(dir, stream string) (string, error) {
	numbers, err := segments(dir, stream)
	if err != nil {
		return "", err
	}
	if len(numbers) == 0 {
		return segmentPath(dir, stream, 1), os.MkdirAll(dir, 0o700)
	}
	current := numbers[len(numbers)-1]
	if info, err := os.Stat(segmentPath(dir, stream, current)); err == nil && info.Size() >= segmentSize {
		current++
	}
	for _, number := range numbers {
		if number <= current-segmentCount {
			os.Remove(segmentPath(dir, stream, number)) // another writer may have been quicker
		}
	}
	return segmentPath(dir, stream, current), nil
}

func endsMidLine(file *os.File) bool {
	info, err := file.Stat()
	if err != nil || info.Size() == 0 {
		return false
	}
	var last [1]byte
	_, err = file.ReadAt(last[:], info.Size()-1)
	return err == nil && last[0] != '\n'
}

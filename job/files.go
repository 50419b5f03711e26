package job

import (
	"bufio"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/heed/heed/internal/atomicfile"
)

// A job's files lie beside its results, and are named after them. docs/formats.md describes each.

// LedgerPath returns the path of the ledger that belongs to a results file.
func LedgerPath(results string) string { return results + ".ledger" }

// LastRoundPath returns the path of the file that keeps an earlier round's results: see [Config.Again].
func LastRoundPath(results string) string { return results + ".last-round" }

func lockPath(results string) string { return LedgerPath(results) + "-lock" }

func spoolPath(results string) string { return LedgerPath(results) + "-spool" }

func (l *ledger) countPath() string { return l.path + "-count" }

// resolve returns the one name of a results file, however it was reached, so
// that it has one lock and one ledger.
func resolve(results string) (string, error) {
	if info, err := os.Stat(results); err == nil && !info.Mode().IsRegular() {
		return "", badInput(0, "%s is not a regular file: name a file for the results", results)
	}
	path, err := filepath.Abs(results)
	if err != nil {
		return "", storageError(results, err)
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target, nil
	}
	dir, err := filepath.EvalSymlinks(filepath.Dir(path))
	if err != nil {
		return "", badInput(0, "cannot keep results in %s: %w: create the folder, or name another file", filepath.Dir(results), withoutPath(err))
	}
	return filepath.Join(dir, filepath.Base(path)), nil
}

func hasLedger(results string) bool {
	_, err := os.Stat(LedgerPath(results))
	return err == nil
}

// checkResults reports whether the job is new, and keeps it from overwriting a file that is not its own.
func checkResults(results string) (isNew bool, err error) {
	ledger, err := os.Stat(LedgerPath(results))
	if err == nil && ledger.Size() > 0 {
		return false, nil
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, storageError(LedgerPath(results), err)
	}
	if info, err := os.Stat(results); err == nil && info.Size() > 0 {
		return false, badInput(0, "%s exists and has no ledger beside it, so it is not overwritten: move it away, or name another results file", results)
	}
	return true, nil
}

func replaceFile(path string, write func(*bufio.Writer) error) error {
	return storageError(path, atomicfile.Replace(path, write))
}

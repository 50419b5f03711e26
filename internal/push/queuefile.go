package push

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/heed/heed/internal/atomicfile"
	"github.com/heed/heed/job"
)

var notInFileName = regexp.MustCompile(`[^a-z0-9.-]+`)

// siteStem is the start of the path of each of the engine's queues for the site.
func (c *Config) siteStem() string {
	digest := sha256.Sum256([]byte(c.Site.Name()))
	host := notInFileName.ReplaceAllString(c.Site.Root.Host, "_")
	return filepath.Join(c.Dir, fmt.Sprintf("%s-%.100s-%x", c.Engine.Name, host, digest[:4]))
}

// queuePath leaves out the endpoint's scheme: http and https lead to one service.
func (c *Config) queuePath() string {
	_, host, _ := strings.Cut(c.Engine.Endpoint, "://")
	digest := sha256.Sum256([]byte(host))
	return fmt.Sprintf("%s-%x.db", c.siteStem(), digest[:4])
}

// inherit starts a new queue as a copy of the one that all endpoints once shared, if there is one.
func (c *Config) inherit() error {
	path, shared := c.queuePath(), c.siteStem()+".db"
	if !isMissing(path) || isMissing(shared) {
		return nil
	}
	lock, err := job.Acquire(shared+".lock", c.Name())
	if err != nil {
		return err
	}
	defer lock.Release()
	q, err := openQueue(shared)
	if err != nil {
		return err
	}
	if err := q.close(); err != nil { // which folds in the log of a run that was killed
		return err
	}
	if err := atomicfile.Copy(shared, path); err != nil {
		return &job.StorageError{Path: path, Err: err}
	}
	return nil
}

func isMissing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/heed/heed/internal/config"
	"github.com/heed/heed/internal/home"
)

// loadConfig reads the file named by --config or HEED_CONFIG, or else the
// user's heed.toml, which need not exist.
func (a *app) loadConfig() (*config.Config, error) {
	if a.config != nil {
		return a.config, nil
	}
	path := cmp.Or(a.configPath, a.getenv("HEED_CONFIG"))
	named := path != ""
	if !named {
		dir, err := home.Config()
		if err != nil {
			return nil, usageError(err)
		}
		path = filepath.Join(dir, config.Name)
	}
	cfg, err := config.Load(path, a.getenv)
	if errors.Is(err, fs.ErrNotExist) && !named {
		cfg, err = config.Empty(a.getenv), nil
		// A file that can name a command to run is never read for merely being here.
		if _, statErr := os.Stat(config.Name); statErr == nil {
			a.unreadConfig = fmt.Sprintf("heed: the %s in this folder is not read: add --config %[1]s, or move it to %s\n", config.Name, path)
		}
	}
	a.config = cfg
	return cfg, usageError(err)
}

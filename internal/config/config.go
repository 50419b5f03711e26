// Package config reads heed.toml: the settings of each API, and the alert command.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/BurntSushi/toml"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/heed/heed"
)

// Name is the name of the file.
const Name = "heed.toml"

const maxSize = 1 << 20

// A Config is the contents of heed.toml.
type Config struct {
	Shared
	AlertCommand command         `toml:"alert_command"`
	APIs         map[string]*API `toml:"api"`

	longestFirst []*API
	getenv       func(string) string
	dir          string       // the file's folder
	given        Certificates // by flags
	loaded       sync.Map     // see [Config.load]
}

// Shared are the settings that can be given for all APIs as well as for one.
type Shared struct {
	Rate               list[heed.Rate] `toml:"rate"`
	Concurrency        count           `toml:"concurrency"`
	Scope              *heed.Scope     `toml:"scope"`
	Proxy              Proxy           `toml:"proxy"`
	Timeout            duration        `toml:"timeout"`
	MaxWait            duration        `toml:"max_wait"`
	MaxRefusals        count           `toml:"max_refusals"`
	MaxErrors          count           `toml:"max_errors"`
	UnreadableAsAbsent bool            `toml:"unreadable_as_absent"`
	Certificates
}

// Empty returns the configuration of a user who has no file.
func Empty(getenv func(string) string) *Config { return &Config{getenv: getenv} }

// Load reads the file at path. getenv supplies the variables that it refers to.
func Load(path string, getenv func(string) string) (*Config, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	config, err := parse(string(text), getenv)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	config.dir = filepath.Dir(path)
	return config, nil
}

// readText reads a file as an editor may have saved it, and no more than shows it to be too large.
func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxSize+1))
}

func parse(text string, getenv func(string) string) (*Config, error) {
	if len(text) > maxSize {
		return nil, errors.New("larger than 1 MiB: is this the right file?")
	}
	c := Config{getenv: getenv}
	meta, err := toml.Decode(text, &c)
	if err != nil {
		return nil, syntaxError(err)
	}
	if err := checkKeys(meta, text); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(c.APIs)) {
		api := c.APIs[name]
		api.Name, api.getenv = name, getenv
		if err := c.add(api); err != nil {
			return nil, fmt.Errorf("[%s]: %w", toml.Key{"api", name}, err)
		}
	}
	slices.SortStableFunc(c.longestFirst, func(a, b *API) int { return cmp.Compare(len(b.prefix), len(a.prefix)) })
	return &c, nil
}

func (c *Config) add(api *API) error {
	if err := api.check(); err != nil {
		return err
	}
	for _, other := range c.longestFirst {
		if other.prefix == api.prefix {
			return fmt.Errorf("it has the same url as %q, so no request could tell them apart: keep one", other.Name)
		}
	}
	api.MaxRefusals = cmp.Or(api.MaxRefusals, c.MaxRefusals) // one option sets both
	api.MaxErrors = cmp.Or(api.MaxErrors, c.MaxErrors)
	c.longestFirst = append(c.longestFirst, api)
	return nil
}

// UseMaxErrors replaces every max_errors in the file.
func (c *Config) UseMaxErrors(n int) {
	c.MaxErrors = count(n)
	for _, api := range c.APIs {
		api.MaxErrors = count(n)
	}
}

// Options returns the file's settings for a transport, with overrides winning over them.
func (c *Config) Options(overrides ...heed.Option) []heed.Option {
	opts := append(c.options(), overrides...)
	for _, api := range c.longestFirst {
		opts = append(opts, heed.For(api.prefix, append(api.options(), overrides...)...))
	}
	return opts
}

func (s *Shared) options() []heed.Option {
	var opts []heed.Option
	add := func(given bool, opt heed.Option) {
		if given {
			opts = append(opts, opt)
		}
	}
	add(s.Rate != nil, heed.WithRate(s.Rate...))
	add(s.Concurrency != 0, heed.WithConcurrency(int(s.Concurrency)))
	add(s.Timeout != 0, heed.WithAttemptTimeout(time.Duration(s.Timeout)))
	add(s.MaxWait != 0, heed.WithMaxWait(time.Duration(s.MaxWait)))
	add(s.MaxRefusals != 0 || s.MaxErrors != 0, heed.WithAttempts(int(s.MaxRefusals), int(s.MaxErrors)))
	add(s.UnreadableAsAbsent, heed.WithUnreadableAsAbsent())
	if s.Scope != nil {
		opts = append(opts, heed.WithScope(*s.Scope))
	}
	return opts
}

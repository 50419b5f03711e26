// Package redisstore is the store that hosts share through Redis or Valkey:
// standalone, behind Sentinel, or in a Cluster.
//
// All times are the server's, so the hosts' clocks need not agree. An update
// takes one round trip while a handle has a record to itself, and two or more
// while others are changing it too.
//
// Each request updates its scope's record twice at most, and a process folds its goroutines'
// changes into one update, for which the transport allows 3 s. In a Cluster all keys of
// a prefix are in one slot, so that they share a clock: to spread the load, give
// unrelated fleets different prefixes. A failover may lose the last updates.
package redisstore

import (
	"context"
	_ "embed" // for the scripts
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/heed/heed/store"
	"github.com/heed/heed/store/internal/keyed"
)

var (
	//go:embed swap.lua
	swapSource string
	//go:embed list.lua
	listSource string

	swapScript = valkey.NewLuaScript(swapSource)
	listScript = valkey.NewLuaScript(listSource)
)

// A Store is a handle on the records in one Redis. It implements [store.Store].
type Store struct {
	server *server
	// prefix is a hash tag. It puts all records on one node of a Cluster, and
	// so on one clock.
	prefix string
	clock  clock
	seen   *keyed.Table[entry]
}

// Open returns a handle on the Redis at url:
//
//	redis://[[user]:password@]host[:port][/db]
//	rediss://host?ca_file=ca.pem                      TLS; also cert_file, key_file, server_name
//	redis://node1?addr=node2:6379                     Cluster, which is detected
//	redis://host:26379?master_set=name&addr=h2:26379  Sentinel; also sentinel_username, sentinel_password
//	unix:///path/to/redis.sock?db=1
//
// The parameter prefix (default "heed") keeps fleets on one server apart, and
// timeout (default 1s) bounds each wait for the server.
//
// Open does not contact the server: the handle connects, and reconnects, as it
// is used. [Store.Now] serves as a check. A bad URL, and later a refused
// password or certificate, gives an error that wraps [store.ErrConfig]. No
// error holds a password.
func Open(url string) (*Store, error) {
	c, err := parseURL(url)
	if err != nil {
		return nil, fmt.Errorf("%w: the Redis URL %w", store.ErrConfig, err)
	}
	return &Store{server: &server{config: c}, prefix: "{" + c.prefix + "}:", seen: keyed.New(maxEntries, func(*entry) {})}, nil
}

// String names the server, without the password.
func (s *Store) String() string { return s.server.name }

// Now returns the server's time. It always asks the server.
func (s *Store) Now(ctx context.Context) (time.Time, error) {
	r, err := s.call(ctx, s.prefix, opRead, "", "")
	return r.now, err
}

// List implements [store.Store]. It scans the whole database, a page at a time.
func (s *Store) List(ctx context.Context, prefix string) (map[string][]byte, error) {
	pattern := globEscaper.Replace(s.prefix+prefix) + "*"
	found := map[string][]byte{}
	for cursor := "0"; ; {
		result, err := s.server.read(ctx, listScript, s.prefix, cursor, pattern)
		if err != nil {
			return nil, err
		}
		page, err := result.AsStrSlice()
		if err != nil || len(page)%3 != 1 {
			return nil, s.server.unexpectedReply()
		}
		for cursor, page = page[0], page[1:]; len(page) > 0; page = page[3:] {
			key, format, value := page[0], page[1], page[2]
			if n, _ := strconv.Atoi(format); n > 1 {
				return nil, s.newerFormat()
			}
			if value != "" {
				found[strings.TrimPrefix(key, s.prefix)] = []byte(value)
			}
		}
		if cursor == "0" {
			return found, nil
		}
	}
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

func (s *Store) newerFormat() error {
	return fmt.Errorf("a record in %s was %w", s, store.ErrNewerFormat)
}

// Close closes the handle's connections.
func (s *Store) Close() error {
	s.server.close()
	return nil
}

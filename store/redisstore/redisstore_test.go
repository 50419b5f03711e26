package redisstore

import (
	"context"
	"errors"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/heed/heed/internal/testenv"
	"github.com/heed/heed/store"
)

func open(t testing.TB, url string) *Store {
	t.Helper()
	s, err := Open(url)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, s.Close()) })
	return s
}

func wantConfigError(t *testing.T, url, hint string) {
	t.Helper()
	s, err := Open(url)
	if err == nil {
		defer s.Close()
		_, err = s.Now(t.Context())
	}
	if !errors.Is(err, store.ErrConfig) || !strings.Contains(err.Error(), hint) || strings.Contains(err.Error(), "MARK") {
		t.Errorf("%s: got %v; want ErrConfig, %q and no password", url, err, hint)
	}
}

var badURLs = map[string]string{
	"":                                            "must start with redis://",
	"127.0.0.1:1":                                 "must start with redis://",
	"http://:MARK@127.0.0.1:1":                    "must start with redis://",
	"redis://":                                    "names no server",
	"redis://:MARK/x@127.0.0.1:1":                 "percent-encode",
	"redis://:1/MARK@127.0.0.1:1":                 "percent-encode",
	"redis://:1?MARK@127.0.0.1:1":                 "percent-encode",
	"redis://:1#MARK@127.0.0.1:1":                 "percent-encode",
	"redis://:%MARK@127.0.0.1:1":                  "percent-encode",
	"redis://:MARK@127.0.0.1:70000":               "port",
	"redis://:MARK@127.0.0.1,127.0.0.1:2":         "addr=",
	"redis://:MARK@127.0.0.1:1/MARK":              "database number",
	"redis://127.0.0.1:1?password=MARK":           "not one of",
	"redis://:MARK@127.0.0.1:1?timeout=5":         "500ms",
	"redis://:MARK@127.0.0.1:1?prefix={a}":        "brace",
	"redis://:MARK@127.0.0.1:1?ca_file=x":         "rediss://",
	"rediss://:MARK@127.0.0.1:1?ca_file=absent":   "ca_file",
	"rediss://:MARK@127.0.0.1:1?ca_file=url.go":   "no PEM",
	"rediss://:MARK@127.0.0.1:1?cert_file=url.go": "cert_file",
}

func TestBadURLs(t *testing.T) {
	for url, hint := range badURLs {
		_, err := Open(url)
		if !errors.Is(err, store.ErrConfig) || !strings.Contains(err.Error(), hint) || strings.Contains(err.Error(), "MARK") {
			t.Errorf("%s: got %v; want ErrConfig, %q and no password", url, err, hint)
		}
	}
}

func FuzzPasswordStaysOut(f *testing.F) {
	for _, seed := range []string{"", "/", "1/", "?", "#", "@", "%", "x@y/"} {
		f.Add(seed, seed)
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		c, err := parseURL("redis://:" + before + "MARK" + after + "@127.0.0.1:1")
		if strings.Contains(c.name, "MARK") || err != nil && strings.Contains(err.Error(), "MARK") {
			t.Errorf("name %q, error %v", c.name, err)
		}
	})
}

func TestSettingsThatTheServerRefuses(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedis(t, "requirepass right", "user limited on >MARK ~other:* +@all")
	secure, pemFile := startTLS(t)
	for url, hint := range map[string]string{
		"redis://:MARK@" + redis.Addr + "?":                                       "password",
		"redis://MARK@" + redis.Addr + "?":                                        "password",
		"redis://" + redis.Addr + "?":                                             "password",
		"redis://limited:MARK@" + redis.Addr + "?":                                "{heed}:*",
		"redis://:right@" + redis.Addr + "/99?":                                   "database",
		"rediss://" + secure.Addr + "?":                                           "ca_file",
		"redis://:right@" + redis.Addr + "?addr=" + redis.Addr + "&":              "only Sentinel and Cluster",
		"rediss://" + secure.Addr + "?server_name=other&ca_file=" + pemFile + "&": "server_name",
	} {
		wantConfigError(t, url+patient, hint)
	}
	_, err := open(t, " redis://right@"+redis.Addr+"?"+patient+"\n").Now(t.Context())
	testenv.Must(t, err)
}

func TestUnixSocket(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	testenv.StartRedis(t, "unixsocket "+path)
	testenv.Must(t, open(t, "unix://"+path+"?"+patient).Update(t.Context(), "k", testenv.Increment))
}

func TestServerDownThenUpThenEmpty(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedis(t)
	redis.Kill()
	s := open(t, redis.URL()+"?"+patient)
	for range 2 {
		err := s.Update(t.Context(), "k", testenv.Increment)
		if err == nil || errors.Is(err, store.ErrConfig) || !strings.Contains(err.Error(), redis.Addr) {
			t.Fatalf("with the server down: %v", err)
		}
		redis.Restart()
		testenv.Eventually(t, time.Minute, "an update succeeds", func() bool { return s.Update(t.Context(), "k", testenv.Increment) == nil })
		if got := redis.Do("hget", "{heed}:k", "value"); got != "1" {
			t.Fatalf("the empty server was given %q, want 1", got)
		}
		redis.Kill()
	}
}

func TestConnectionClosedWhileIdleIsNoOutage(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedis(t)
	s := open(t, redis.URL()+"?"+patient)
	testenv.Must(t, s.Update(t.Context(), "k", testenv.Increment))
	redis.Do("client", "kill", "type", "normal")
	time.Sleep(guessFor)
	testenv.Must(t, s.Update(t.Context(), "k", testenv.Increment))
}

func TestHungServerFailsAQueueTogether(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedis(t)
	s := open(t, redis.URL())
	testenv.Eventually(t, time.Minute, "an update succeeds", func() bool { return s.Update(t.Context(), "k", testenv.Increment) == nil })
	redis.Hang()
	// One at a time, the queue would outlast the context.
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	var wg sync.WaitGroup
	for range 100 {
		wg.Go(func() {
			err := s.Update(ctx, "k", testenv.Increment)
			if err == nil || errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "did not answer") {
				t.Errorf("got %v, want a timeout that is not the context's", err)
			}
		})
	}
	wg.Wait()
	redis.Continue()
	testenv.Eventually(t, time.Minute, "an update succeeds", func() bool { return s.Update(t.Context(), "k", testenv.Increment) == nil })
}

func TestRoundTrips(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedis(t)
	s := open(t, redis.URL()+"?"+patient)
	const updates = 200
	for range updates {
		testenv.Must(t, s.Update(t.Context(), "k", testenv.Increment))
	}
	calls, err := strconv.Atoi(regexp.MustCompile(`cmdstat_evalsha:calls=(\d+)`).FindStringSubmatch(redis.Do("info", "commandstats"))[1])
	if err != nil || calls > updates+10 {
		t.Errorf("%d updates took %d round trips (%v)", updates, calls, err)
	}
}

func TestSlowWriterIsNotStarved(t *testing.T) {
	t.Parallel()
	url := testenv.StartRedis(t).URL() + "?" + patient
	fast, slow := open(t, url), open(t, url)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	wg.Go(func() {
		for ctx.Err() == nil {
			_ = fast.Update(ctx, "k", testenv.Increment) // it ends in the context's error
		}
	})
	tries := 0
	for range 10 {
		testenv.Must(t, slow.Update(ctx, "k", func(current []byte, now time.Time) ([]byte, time.Duration, error) {
			tries++
			time.Sleep(20 * time.Millisecond)
			return testenv.Increment(current, now)
		}))
	}
	if tries > 60 {
		t.Errorf("10 updates took %d tries", tries)
	}
}

func TestRecordsLeftByOthers(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedis(t)
	s := open(t, redis.URL()+"?"+patient)

	redis.Do("set", "{heed}:wrong type", "junk")
	redis.Do("hset", "{heed}:no value", "format", "junk", "stamp", "s", "turn", "t", "turn_at", "junk")
	redis.Do("hset", "{heed}:dead writer", "stamp", "s", "turn", "t", "turn_at", strconv.FormatInt(time.Now().UnixMicro(), 10))
	if all, err := s.List(t.Context(), ""); err != nil || len(all) != 0 {
		t.Errorf("List = %q, %v", all, err)
	}
	for _, key := range []string{"wrong type", "no value", "dead writer"} {
		testenv.Must(t, s.Update(t.Context(), key, testenv.Increment))
		ttl, _ := strconv.Atoi(redis.Do("ttl", "{heed}:"+key))
		if got := redis.Do("hget", "{heed}:"+key, "value"); got != "1" || ttl < 3000 || ttl > 3600 {
			t.Errorf("%s: holds %q for %d s", key, got, ttl)
		}
	}

	redis.Do("hset", "{heed}:newer", "format", "2")
	_, listErr := s.List(t.Context(), "")
	for _, err := range []error{listErr, s.Update(t.Context(), "newer", testenv.Increment)} {
		if !errors.Is(err, store.ErrNewerFormat) {
			t.Errorf("got %v, want ErrNewerFormat", err)
		}
	}
}

func TestManyRecords(t *testing.T) {
	t.Parallel()
	s := open(t, testenv.StartRedis(t).URL()+"?"+patient)
	const n = 1200 // several pages
	for i := range n {
		testenv.Must(t, s.Update(t.Context(), strconv.Itoa(i), testenv.Increment))
	}
	if all, err := s.List(t.Context(), ""); err != nil || len(all) != n {
		t.Errorf("listed %d of %d: %v", len(all), n, err)
	}
}

func TestNoChangeTakesEffectAheadOfTheServer(t *testing.T) {
	t.Parallel()
	s := open(t, testenv.StartRedis(t).URL()+"?"+patient)
	testenv.Must(t, s.Update(t.Context(), "k", testenv.Increment))
	for _, write := range []bool{true, false} {
		s.clock.server = s.clock.server.Add(time.Hour) // as if the server's clock had been set back
		var told time.Time
		testenv.Must(t, s.Update(t.Context(), "k", func(current []byte, now time.Time) ([]byte, time.Duration, error) {
			if told = now; write {
				return testenv.Increment(current, now)
			}
			return nil, 0, nil
		}))
		if told.After(time.Now()) {
			t.Errorf("write=%v: the change was told %v", write, told)
		}
	}
}

func TestClockKeepsTheQuickestReply(t *testing.T) {
	local, server := time.Now(), time.Unix(1e9, 0) // decades apart
	ms := func(t time.Time, n int) time.Time { return t.Add(time.Duration(n) * time.Millisecond) }
	var c clock
	c.observe(ms(server, 1), local, ms(local, 2))
	c.observe(ms(server, 101), ms(local, 100), ms(local, 400)) // this reply was held up
	if behind := ms(server, 500).Sub(c.at(ms(local, 500))); behind < 0 || behind > 2*time.Millisecond {
		t.Errorf("the estimate is %v behind", behind)
	}
}

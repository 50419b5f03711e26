package pod

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-github/v93/github"
	"golang.org/x/oauth2"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/testenv"
	"github.com/heed/heed/store/redisstore"
)

// A standIn plays GitHub for one installation: all its tokens share one quota.
type standIn struct {
	quota         int
	tokenLifetime time.Duration

	mu               sync.Mutex
	tokens           map[string]time.Time // to their expiry
	reset            time.Time
	used             int
	refused, expired int
}

// Token mints a token, as each pod would with the app's key.
func (s *standIn) Token() (*oauth2.Token, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	token := &oauth2.Token{AccessToken: "ghs_" + rand.Text(), Expiry: time.Now().Add(s.tokenLifetime)}
	s.tokens[token.AccessToken] = token.Expiry
	return token, nil
}

func (s *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if now.After(s.tokens[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]) {
		s.expired++
		http.Error(w, `{"message":"Bad credentials"}`, http.StatusUnauthorized)
		return
	}
	if !now.Before(s.reset) {
		s.reset, s.used = now.Add(4*time.Second).Truncate(time.Second), 0
	}
	s.used++
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-RateLimit-Resource", "core")
	w.Header().Set("X-RateLimit-Limit", strconv.Itoa(s.quota))
	w.Header().Set("X-RateLimit-Remaining", strconv.Itoa(max(s.quota-s.used, 0)))
	w.Header().Set("X-RateLimit-Reset", strconv.FormatInt(s.reset.Unix(), 10))
	if s.used > s.quota {
		s.refused++
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprint(w, `{"message":"API rate limit exceeded"}`)
		return
	}
	fmt.Fprint(w, `{"name":"repo"}`)
}

// newPod returns a client that shares nothing with the others but Redis.
func newPod(t *testing.T, api *httptest.Server, tokens oauth2.TokenSource, redis *testenv.Redis) *github.Client {
	shared, err := redisstore.Open(redis.URL() + "?timeout=20s")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { shared.Close() })
	client, err := NewClient(&url.URL{Scheme: "http", Host: api.Listener.Addr().String(), Path: "/"}, 42, tokens, shared)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func serve(t *testing.T, handler http.Handler) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

// The work takes two windows, and no token outlasts the wait between them.
func TestPodsShareOneQuota(t *testing.T) {
	const pods, calls = 6, 8
	gitHub := &standIn{quota: 30, tokenLifetime: 2 * time.Second, tokens: map[string]time.Time{}}
	api, redis := serve(t, gitHub), testenv.StartRedis(t)
	var wg sync.WaitGroup
	for range pods {
		client := newPod(t, api, gitHub, redis)
		for range calls {
			wg.Go(func() {
				if repo, _, err := client.Repositories.Get(t.Context(), "owner", "repo"); err != nil || repo.GetName() != "repo" {
					t.Errorf("got %v, %v", repo, err)
				}
			})
		}
	}
	wg.Wait()
	if gitHub.refused != 0 || gitHub.expired != 0 {
		t.Errorf("%d calls were refused and %d had an expired token", gitHub.refused, gitHub.expired)
	}
	if keys := redis.Do("keys", "*"); !strings.Contains(keys, "github-installation-42") || strings.Contains(keys, "ghs_") {
		t.Errorf("Redis has the keys %q", keys)
	}
}

func TestTokenStaysWithGitHub(t *testing.T) {
	elsewhere := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if token := r.Header.Get("Authorization"); token != "" {
			t.Errorf("another origin was sent %q", token)
		}
		fmt.Fprint(w, `{}`)
	}))
	api := serve(t, http.RedirectHandler(elsewhere.URL, http.StatusFound))
	client := newPod(t, api, oauth2.StaticTokenSource(&oauth2.Token{AccessToken: "ghs_1"}), testenv.StartRedis(t))
	if _, _, err := client.Repositories.Get(t.Context(), "owner", "repo"); err != nil {
		t.Error(err)
	}
}

type tokenFunc func() (*oauth2.Token, error)

func (f tokenFunc) Token() (*oauth2.Token, error) { return f() }

func TestFailureToMintLeavesAWriteUnsent(t *testing.T) {
	api := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the write was sent") }))
	busy := errors.New("the key service is busy")
	client := newPod(t, api, tokenFunc(func() (*oauth2.Token, error) { return nil, busy }), testenv.StartRedis(t))
	_, _, err := client.Repositories.CreateFork(t.Context(), "owner", "repo", github.CreateForkRequest{})
	if _, uncertain := errors.AsType[*heed.UncertainError](err); uncertain || !errors.Is(err, busy) {
		t.Errorf("got %v, want the failure to mint", err)
	}
}

package heed_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/testenv"
	"github.com/heed/heed/store"
)

// nginx ends a connection with GOAWAY after so many requests, whatever else is on its way.
func TestWritesThatGoAwayTurnsDownAreSentAgain(t *testing.T) {
	t.Parallel()
	t.Run("with a body", func(t *testing.T) { writeThroughGoAways(t, "{}") })
	t.Run("with none", func(t *testing.T) { writeThroughGoAways(t, "") })
}

func writeThroughGoAways(t *testing.T, body string) {
	const callers, each = 30, 50
	nginx, err := testenv.RunNginx(testenv.Program(t, "nginx"), t.TempDir(), testenv.NginxLimit{PerSecond: 1_000_000, Burst: 1_000_000, Status: http.StatusTooManyRequests, HTTP2Requests: 40})
	testenv.Must(t, err)
	defer nginx.Stop()
	base := &http.Transport{Protocols: new(http.Protocols)}
	base.Protocols.SetUnencryptedHTTP2(true)
	transport := heed.NewTransport(base, heed.WithStore(store.NewMemory()))
	defer transport.Close()
	wantStatus(t, post(t.Context(), &http.Client{Transport: transport}, nginx.URL+"/first", body, nil), 200) // shows that it speaks HTTP/2
	var all sync.WaitGroup
	for caller := range callers {
		all.Go(func() {
			for i := range each {
				req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, fmt.Sprintf("%s/%d-%d", nginx.URL, caller, i), strings.NewReader(body))
				if resp, err := transport.RoundTrip(req); err != nil {
					t.Error(err)
				} else {
					resp.Body.Close()
				}
			}
		})
	}
	all.Wait()
	nginx.Stop()
	served, _, err := nginx.ReadLog()
	testenv.Must(t, err)
	for path, times := range served {
		if times > 1 {
			t.Errorf("%s was applied %d times", path, times)
		}
	}
	if len(served) != callers*each+1 {
		t.Errorf("nginx served %d of the writes", len(served))
	}
}

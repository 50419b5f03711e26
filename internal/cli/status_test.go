package cli

import (
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/testenv"
	"github.com/heed/heed/store/filestore"
)

type refuseAll struct{}

func (refuseAll) RoundTrip(req *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: 429, Header: http.Header{"Retry-After": {"7200"}}, Body: http.NoBody, Request: req}, nil
}

func TestStatusAndWaitWithManyCredentials(t *testing.T) {
	const api, credentials = "http://127.0.0.1:1", 10_000
	home := t.TempDir()
	t.Setenv("HEED_HOME", home)
	scopes, err := filestore.Open(filepath.Join(home, "scopes"))
	testenv.Must(t, err)
	defer scopes.Close()
	transport := heed.NewTransport(refuseAll{}, heed.WithStore(scopes))
	for n := range credentials {
		req, _ := http.NewRequestWithContext(t.Context(), "GET", api, nil)
		req.Header.Set("Authorization", fmt.Sprintf("Bearer customer-%08d", n))
		if _, err := transport.RoundTrip(req); !errors.As(err, new(*heed.DeferredError)) {
			t.Fatal(err)
		}
	}
	testenv.Must(t, transport.Close())

	var out strings.Builder
	run := func(args ...string) int { return Main(args, nil, &out, &out, func(string) string { return "" }) }
	if code, paused := run("status", "--all"), strings.Count(out.String(), "(Retry-After"); code != exitOK || paused != credentials {
		t.Errorf("status exited with %d, and showed %d pauses", code, paused)
	}
	if code := run("wait", api, "--max-wait", "1s"); code != exitDeferred {
		t.Errorf("wait exited with %d", code)
	}
}

package heed_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/heed/heed"
)

func TestKeyInUseUnderAnAPIsOwnHeaderName(t *testing.T) {
	var sent atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if sent.Add(1) == 1 {
			http.Error(w, "that request is in progress", http.StatusConflict)
		}
	}))
	defer server.Close()
	resp, err := heed.NewClient(heed.WithIdempotencyKeys("Shop-Request-Id")).Post(server.URL, "text/plain", strings.NewReader("order"))
	if err != nil {
		t.Fatal(err)
	}
	if resp.Body.Close(); resp.StatusCode != http.StatusOK || sent.Load() != 2 {
		t.Errorf("status %d after %d requests, want 200 after 2", resp.StatusCode, sent.Load())
	}
}

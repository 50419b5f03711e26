package cli

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/heed/heed/internal/anqicms/anqitest"
)

// TestImportScripts gives each script a working site at $SITE, one that has not
// been installed at $BARE, and one that has banned the client at $BANNED.
func TestImportScripts(t *testing.T) {
	runScripts(t, "testdata/import", func(env *testscript.Env) error {
		bare := anqitest.New()
		bare.NotInstalled = true
		banned := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusForbidden)
			io.WriteString(w, "Your IP is blocked.")
		})
		for name, handler := range map[string]http.Handler{"SITE": anqitest.New(), "BARE": bare, "BANNED": banned} {
			server := httptest.NewServer(handler)
			env.Defer(server.Close)
			env.Setenv(name, server.URL)
		}
		env.Setenv("HEED_ANQICMS_TOKEN", anqitest.Token)
		return nil
	})
}

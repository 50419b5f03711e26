package proxy

import (
	"net/http"
	"testing"
)

func TestErrorsInsideA200PassOnce(t *testing.T) {
	t.Parallel()
	for body, status := range map[string]string{
		`{"ok":false,"error":"channel_not_found"}`:                "heed;received-status=200;rejected",
		`{"ok":false,"error":"invalid_auth"}`:                     "heed;received-status=200;rejected",
		`{"data":{"a":1,"b":null},"errors":[{"message":"no b"}]}`: "",
	} {
		up := newAPI(t, failWith(http.StatusOK, body, "Content-Type", "application/json"))
		r := startFor(t, up.URL).post(t)
		r.want(t, http.StatusOK, body)
		r.wantHeader(t, "Proxy-Status", status)
		up.wantHits(t, 1)
	}
}

package verdict

import (
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestNginxRefusesACertificateWithA400(t *testing.T) {
	for title, want := range map[string]bool{"No required SSL certificate was sent": true, "The SSL certificate error": true, "Bad Request": false} {
		resp := &http.Response{StatusCode: http.StatusBadRequest, Header: http.Header{"Content-Type": {"text/html"}}}
		v := Read(resp, []byte("<html><head><title>400 "+title+"</title></head></html>"), time.Now())
		if v.BadCredential != want || want && !strings.Contains(v.Message, "certificate") {
			t.Errorf("%s: %+v", title, v)
		}
	}
}

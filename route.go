package heed

import (
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/heed/heed/internal/gate"
	"github.com/heed/heed/internal/payload"
	"github.com/heed/heed/internal/secret"
)

// maxJSONBody is how much of a request's body is searched for a model, a scope's field and tokens.
const maxJSONBody = 8 << 20

// A jsonBody is a request's body if that is JSON, read at most once and through GetBody.
type jsonBody struct {
	read bool
	data []byte
}

func (b *jsonBody) bytes(req *http.Request) []byte {
	if b.read || req.GetBody == nil {
		return b.data
	}
	b.read = true
	if kind := req.Header.Get("Content-Type"); kind != "" && !strings.Contains(kind, "json") || req.ContentLength <= 0 {
		return nil
	}
	body, err := req.GetBody()
	if err != nil {
		return nil
	}
	defer body.Close()
	data := make([]byte, min(req.ContentLength, maxJSONBody))
	n, _ := io.ReadFull(body, data) // sending will meet any error again, and report it
	b.data = data[:n]
	return b.data
}

func (b *jsonBody) payload(req *http.Request) payload.Payload {
	if req.Method != http.MethodPost {
		return payload.Payload{}
	}
	return payload.Read(req.URL.Path, b.bytes(req), req.ContentLength <= maxJSONBody)
}

// queueKey is like a route, but takes few enough values to have a queue for each.
func queueKey(req *http.Request, model string) string {
	const spread = 64
	route := gate.RouteOf(req.Method, req.URL.Path, model)
	key := route.Model + route.Group%spread
	// Ids as long as Discord's name resources with a quota each.
	for segment := range strings.SplitSeq(req.URL.Path, "/") {
		if len(segment) >= 17 && strings.Trim(segment, "0123456789") == "" {
			key += spread * (gate.Hash(route.Major, req.Method+secret.Path(req.URL.Path)) % spread)
			break
		}
	}
	return strconv.FormatUint(key, 36)
}

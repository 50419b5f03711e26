// Package demo is the small rate-limited API behind "heed demo".
package demo

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heed/heed/limit"
)

// Orders is the size of the batch.
const Orders = 200

// A Limit is the API's.
type Limit struct {
	Quota  int
	Window time.Duration
}

func (l Limit) String() string { return fmt.Sprintf("%d requests every %s", l.Quota, l.Window) }

var (
	// Brisk lets the batch through in some seconds.
	Brisk = Limit{50, 2 * time.Second}
	// Slow leaves a person time to stop a job.
	Slow = Limit{20, 5 * time.Second}
)

// latency makes the API about as slow as a real one nearby.
const latency = 40 * time.Millisecond

// An API is a shop on loopback, which keeps its own tally of what it was sent.
type API struct {
	URL string

	server                            *http.Server
	requests, admitted, made, doubled atomic.Int64
	orders                            sync.Map // by reference
}

// Start starts an API on a port, or for zero on any. The caller closes it.
func Start(port uint16, l Limit) (*API, error) {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return nil, err
	}
	api := &API{URL: "http://" + listener.Addr().String()}
	api.server = &http.Server{
		Handler:           counted(&api.requests, limit.New(l.Quota, l.Window).Wrap(counted(&api.admitted, api.routes()))),
		ReadHeaderTimeout: time.Minute,
	}
	go api.server.Serve(listener) //nolint:errcheck // it ends with Close
	return api, nil
}

// Close stops the API.
func (api *API) Close() error { return api.server.Close() }

func counted(count *atomic.Int64, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		count.Add(1)
		next.ServeHTTP(w, r)
	})
}

// Batch returns a request for each order, as JSON Lines.
func (api *API) Batch() []byte {
	var rows bytes.Buffer
	for n := 1; n <= Orders; n++ {
		fmt.Fprintf(&rows, `{"id":"a%d","method":"POST","url":"%s/orders","form":{"reference":"a%[1]d"}}`+"\n", n, api.URL)
	}
	return rows.Bytes()
}

// Tally says what the API has seen so far.
func (api *API) Tally() string {
	doubled := api.doubled.Load()
	return fmt.Sprintf("%d created, %d refused, %d created twice", api.made.Load()-doubled, api.requests.Load()-api.admitted.Load(), doubled)
}

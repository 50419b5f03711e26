// Package demo is the small rate-limited API behind "heed demo".
package demo

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/heed/heed/limit"
)

// The size of the batch, and the API's limit.
const (
	Orders = 200
	Quota  = 50
	Window = 2 * time.Second
)

// latency makes the API about as slow as a real one nearby.
const latency = 40 * time.Millisecond

// An API takes orders on loopback, and keeps its own tally of what it was sent.
type API struct {
	URL string

	server *http.Server

	mu       sync.Mutex
	requests int
	accepted int
	orders   map[string]bool
}

// A Tally is what the API saw.
type Tally struct{ Created, Refused, Doubled int }

// Start starts an API. The caller closes it.
func Start() (*API, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("starting the demo's API on loopback: %w", err)
	}
	api := &API{URL: "http://" + listener.Addr().String(), orders: map[string]bool{}}
	limited := limit.New(Quota, Window).Wrap(http.HandlerFunc(api.create))
	mux := http.NewServeMux()
	mux.HandleFunc("POST /orders", func(w http.ResponseWriter, r *http.Request) {
		api.mu.Lock()
		api.requests++
		api.mu.Unlock()
		limited.ServeHTTP(w, r)
	})
	api.server = &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
	go api.server.Serve(listener) //nolint:errcheck // it ends when the API is closed
	return api, nil
}

func (api *API) create(w http.ResponseWriter, r *http.Request) {
	reference := r.FormValue("reference")
	api.mu.Lock()
	api.accepted++
	api.orders[reference] = true
	number := api.accepted
	api.mu.Unlock()

	time.Sleep(latency)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusCreated)
	fmt.Fprintf(w, `{"order":%d}`, number)
}

// Batch returns a request for each order, as JSON Lines.
func (api *API) Batch() []byte {
	var rows bytes.Buffer
	for n := 1; n <= Orders; n++ {
		fmt.Fprintf(&rows, `{"id":"a%d","method":"POST","url":"%s/orders","form":{"reference":"a%[1]d"}}`+"\n", n, api.URL)
	}
	return rows.Bytes()
}

// Tally returns what the API has seen so far.
func (api *API) Tally() Tally {
	api.mu.Lock()
	defer api.mu.Unlock()
	return Tally{Created: len(api.orders), Refused: api.requests - api.accepted, Doubled: api.accepted - len(api.orders)}
}

// Close stops the API.
func (api *API) Close() error { return api.server.Close() }

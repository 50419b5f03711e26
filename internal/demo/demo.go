// Package demo is the small rate-limited API behind "heed demo".
package demo

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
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
	*httptest.Server
	requests, accepted, doubled atomic.Int64
	orders                      sync.Map
}

// Start starts an API. The caller closes it.
func Start() *API {
	api := new(API)
	limited := limit.New(Quota, Window).Wrap(http.HandlerFunc(api.create))
	api.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		api.requests.Add(1)
		limited.ServeHTTP(w, r)
	}))
	return api
}

func (api *API) create(w http.ResponseWriter, r *http.Request) {
	if _, known := api.orders.LoadOrStore(r.FormValue("reference"), true); known {
		api.doubled.Add(1)
	}
	time.Sleep(latency)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusCreated)
	fmt.Fprintf(w, `{"order":%d}`, api.accepted.Add(1))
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
	accepted, doubled := api.accepted.Load(), api.doubled.Load()
	return fmt.Sprintf("%d created, %d refused, %d created twice", accepted-doubled, api.requests.Load()-accepted, doubled)
}

package demo

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

const (
	users    = 60
	pageSize = 10
	// closedUser is in the listing, but fails when it is read.
	closedUser = 13
	maxBody    = 1 << 20
)

// Endpoints describes the API to a person.
const Endpoints = `  GET  /users             60 users, 10 to a page, with the next page's URL in "next"
  GET  /users/ID          one of them, from 1 to 60; 13 is closed (410), and any other is unknown (404)
  POST /orders            makes an order from JSON or a form with a "reference" (422 without); twice makes two
  GET  /orders/REFERENCE  that order, or 404
`

type object = map[string]any

func (api *API) routes() http.Handler {
	mux := http.NewServeMux()
	for pattern, answer := range map[string]func(*http.Request) (int, object){
		"GET /users": api.listUsers, "GET /users/{id}": readUser, "POST /orders": api.createOrder, "GET /orders/{reference}": api.readOrder,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			r.Body = http.MaxBytesReader(w, r.Body, maxBody)
			status, body := answer(r)
			time.Sleep(latency)
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(body) // the client may have left
		})
	}
	return mux
}

func user(id int) object {
	names := []string{"Ada", "Bo", "Chen", "Dara", "Emeka", "Farah", "Gus"}
	return object{"id": id, "name": names[(id-1)%len(names)], "email": fmt.Sprintf("user%d@example.com", id)}
}

func (api *API) listUsers(r *http.Request) (int, object) {
	page, _ := strconv.Atoi(r.FormValue("page"))
	page = min(max(page, 1), users)
	body, data := object{"next": nil}, []object{}
	for id := (page-1)*pageSize + 1; id <= min(page*pageSize, users); id++ {
		data = append(data, user(id))
	}
	if body["data"] = data; page*pageSize < users {
		body["next"] = fmt.Sprintf("http://%s/users?page=%d", r.Host, page+1)
	}
	return http.StatusOK, body
}

func readUser(r *http.Request) (int, object) {
	switch id, _ := strconv.Atoi(r.PathValue("id")); {
	case id == closedUser:
		return http.StatusGone, object{"message": "This user has closed their account"}
	case id < 1 || id > users:
		return http.StatusNotFound, object{"message": "No user has this id"}
	default:
		return http.StatusOK, user(id)
	}
}

func (api *API) createOrder(r *http.Request) (int, object) {
	order := struct{ Reference string }{r.FormValue("reference")}
	if order.Reference == "" && (json.NewDecoder(r.Body).Decode(&order) != nil || order.Reference == "") {
		return http.StatusUnprocessableEntity, object{"message": "An order needs a reference, as text"}
	}
	body := object{"order": api.made.Add(1), "reference": order.Reference}
	if _, known := api.orders.LoadOrStore(order.Reference, body); known {
		api.doubled.Add(1)
	}
	return http.StatusCreated, body
}

func (api *API) readOrder(r *http.Request) (int, object) {
	if order, ok := api.orders.Load(r.PathValue("reference")); ok {
		return http.StatusOK, order.(object)
	}
	return http.StatusNotFound, object{"message": "No order has this reference"}
}

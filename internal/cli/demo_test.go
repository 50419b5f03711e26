//go:build unix

package cli

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestTheDemoServesWhatItSays(t *testing.T) {
	d := newJobDir(t)
	server := d.start("demo", "--serve", "--port", "0")
	d.until("the demo has started", func() bool { return strings.Contains(string(d.read(server.log)), "heed fetch") })
	address := regexp.MustCompile(`http://127.0.0.1:(\d+)`).FindStringSubmatch(string(d.read(server.log)))
	api, port := address[0], address[1]
	d.start("demo", "--serve", "--port", port).exits(exitUsage, "--port")

	d.write("list.txt", api+"/users")
	d.start("run", "list.txt", "--paginate").exits(exitOK, "60 records in 6 pages")
	d.write("ids.csv", "id", "1", "13", "61")
	d.start("run", "ids.csv", "--url", api+"/users/{id}").exits(exitFailed, "1 done, 2 failed", "closed their account", "No user has this id")
	d.start("run", "ids.csv", "-o", "orders.jsonl", "--url", api+"/orders", "--json-body", `{"reference":"r{id}"}`).exits(exitOK)
	d.start("fetch", "-f", api+"/orders/r13").exits(exitOK, `"reference":"r13"`)
	d.start("fetch", "-f", "-d", "x=1", api+"/orders").exits(exitFailed, "needs a reference")

	if err := server.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	server.exits(exitOK, "3 created", "0 created twice")
}

// Barepool sends the rows of a JSON Lines file through net/http with a pool of
// workers, and keeps nothing. It is the yardstick for heed run's throughput.
//
//	barepool FILE WORKERS
package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strconv"
	"sync"
)

type row struct {
	Method, URL string
	JSON        json.RawMessage
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: barepool FILE WORKERS")
	}
	workers, err := strconv.Atoi(os.Args[2])
	check(err)
	file, err := os.Open(os.Args[1])
	check(err)

	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: workers}}
	rows := make(chan row, workers)
	var pool sync.WaitGroup
	for range workers {
		pool.Go(func() {
			for r := range rows {
				check(send(client, r))
			}
		})
	}
	lines := bufio.NewScanner(file)
	for lines.Scan() {
		var r row
		check(json.Unmarshal(lines.Bytes(), &r))
		rows <- r
	}
	check(lines.Err())
	close(rows)
	pool.Wait()
}

func send(client *http.Client, r row) error {
	req, err := http.NewRequest(r.Method, r.URL, bytes.NewReader(r.JSON))
	if err != nil {
		return err
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", r.URL, resp.Status)
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

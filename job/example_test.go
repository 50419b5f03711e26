package job_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	"github.com/heed/heed"
	"github.com/heed/heed/job"
)

func Example() {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusCreated)
	}))
	defer api.Close()
	dir, _ := os.MkdirTemp("", "invites")
	defer os.RemoveAll(dir)

	client := heed.NewClient()
	invites := job.Config{
		Results: filepath.Join(dir, "results.jsonl"),
		Items: func(yield func(job.Item, error) bool) {
			for _, name := range []string{"ada", "grace"} {
				if !yield(job.Item{ID: name, Data: []byte("invite " + name), Write: true}, nil) {
					return
				}
			}
		},
		Handle: func(ctx context.Context, task *job.Task) job.Outcome {
			req, err := http.NewRequestWithContext(ctx, http.MethodPost, api.URL, strings.NewReader(string(task.Data)))
			if err != nil {
				return job.Outcome{State: job.Failed, Err: err}
			}
			resp, err := client.Do(req)
			if err == nil {
				defer resp.Body.Close()
			}
			return job.Judge(resp, err, task.Report)
		},
	}

	// The second run finds the job finished.
	for range 2 {
		summary, err := job.Run(context.Background(), invites)
		if err != nil {
			log.Print(err)
			return
		}
		fmt.Printf("%d done, %d sent in this run\n", summary.Done, summary.Finished)
	}
	results, _ := os.ReadFile(invites.Results)
	fmt.Print(string(results))
	// Output:
	// 2 done, 2 sent in this run
	// 2 done, 0 sent in this run
	// {"id":"ada","state":"done","status":201,"attempts":1}
	// {"id":"grace","state":"done","status":201,"attempts":1}
}

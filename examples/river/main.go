// Command river runs River workers, on any number of hosts, that share one API's
// quota through Redis and apply no write twice. DATABASE_URL names PostgreSQL,
// and HEED_STORE names Redis.
//
//	go run . -add https://api.example.com/orders < orders.jsonl
//	go run . -key-header Idempotency-Key
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/heed/heed"
	"github.com/heed/heed/store/redisstore"
)

var (
	addTo     = flag.String("add", "", "make the tables, queue a POST to this `URL` for each JSON value on stdin, and exit")
	keyHeader = flag.String("key-header", "", "the `header` in which the API honours idempotency keys, if it does")
	timeout   = flag.Duration("timeout", time.Minute, "how long a job may run; a dead worker's are taken over after twice that")
)

func main() {
	flag.Parse()
	db, err := pgxpool.New(context.Background(), os.Getenv("DATABASE_URL"))
	if err == nil && *addTo != "" {
		err = add(context.Background(), db)
	} else if err == nil {
		err = work(context.Background(), db)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func add(ctx context.Context, db *pgxpool.Pool) error {
	var jobs []river.InsertManyParams
	for input := json.NewDecoder(os.Stdin); input.More(); {
		args := post{URL: *addTo}
		if err := input.Decode(&args.Body); err != nil {
			return fmt.Errorf("value %d on stdin: %w", len(jobs)+1, err)
		}
		jobs = append(jobs, river.InsertManyParams{Args: args})
	}
	if err := migrate(ctx, db); err != nil {
		return err
	}
	queue, err := river.NewClient(riverpgxv5.New(db), &river.Config{})
	if err == nil {
		_, err = queue.InsertMany(ctx, jobs)
	}
	return err
}

func migrate(ctx context.Context, db *pgxpool.Pool) error {
	migrator, err := rivermigrate.New(riverpgxv5.New(db), nil)
	if err != nil {
		return err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return err
	}
	_, err = db.Exec(ctx, schema)
	return err
}

// work runs jobs until it is told to stop, and lets those in flight finish.
func work(ctx context.Context, db *pgxpool.Pool) error {
	shared, err := redisstore.Open(os.Getenv("HEED_STORE"))
	if err != nil {
		return fmt.Errorf("HEED_STORE: %w", err)
	}
	defer shared.Close()
	client := heed.NewClient(heed.WithStore(shared), heed.WithIdempotencyKeys(*keyHeader), heed.WithLogger(nil))

	workers := river.NewWorkers()
	// Waiting takes a small part of a job's time: a write that River cuts off is uncertain.
	river.AddWorker(workers, &poster{db: db, client: client, maxHold: *timeout / 10})
	queue, err := river.NewClient(riverpgxv5.New(db), &river.Config{
		Queues:  map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 8}},
		Workers: workers, JobTimeout: *timeout, RescueStuckJobsAfter: 2 * *timeout,
	})
	if err != nil {
		return err
	}
	if err := queue.Start(ctx); err != nil {
		return err
	}
	stopping, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	<-stopping.Done()
	return queue.Stop(ctx)
}

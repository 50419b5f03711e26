package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"

	"github.com/heed/heed"
	"github.com/heed/heed/verdict"
)

// An intent says that a job's write has left, and may have been applied. It
// outlives the worker, so whoever takes over the job knows not to just send it again.
const schema = `CREATE TABLE IF NOT EXISTS write_intent (
	job_id     bigint PRIMARY KEY REFERENCES river_job ON DELETE CASCADE,
	key        text NOT NULL,
	first_sent timestamptz NOT NULL
)`

// A post is one job: a JSON body to send.
type post struct {
	URL  string          `json:"url"`
	Body json.RawMessage `json:"body"`
}

func (post) Kind() string { return "post" }

type poster struct {
	river.WorkerDefaults[post]
	db      *pgxpool.Pool
	client  *http.Client
	maxHold time.Duration // how long a job waits in its worker before it goes back to the queue
}

func (p *poster) Work(ctx context.Context, job *river.Job[post]) error {
	call, err := p.callFor(ctx, job.ID)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(heed.WithCall(ctx, call), http.MethodPost, job.Args.URL, bytes.NewReader(job.Args.Body))
	if err != nil {
		return river.JobCancel(err)
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := p.client.Do(req)
	if uncertain, ok := errors.AsType[*heed.UncertainError](err); ok {
		return river.JobCancel(uncertain) // for a person to look up in the API
	}
	if deferred, ok := errors.AsType[*heed.DeferredError](err); ok {
		return river.JobSnooze(max(time.Until(deferred.Until), 0)) // which uses up no attempt
	}
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	switch report := call.Report; {
	case !report.RetryAt.IsZero():
		return river.JobSnooze(max(time.Until(report.RetryAt), 0))
	case report.Verdict.Kind != verdict.OK: // a 200 can be a failure too
		return river.JobCancel(fmt.Errorf("the API answered %s", resp.Status))
	}
	// River would complete it a little later, and a kill in between would leave it uncertain.
	return pgx.BeginFunc(ctx, p.db, func(tx pgx.Tx) error {
		_, err := river.JobCompleteTx[*riverpgxv5.Driver](ctx, tx, job)
		return err
	})
}

// callFor returns a call that takes up the job's intent, if it has one, and keeps it up to date.
func (p *poster) callFor(ctx context.Context, id int64) (heed.Call, error) {
	call := heed.Call{Job: "river", Batch: fmt.Sprint(id), Patient: true, Deadline: time.Now().Add(p.maxHold), Report: new(heed.Report)}
	err := p.db.QueryRow(ctx, `SELECT key, first_sent FROM write_intent WHERE job_id = $1`, id).Scan(&call.Key, &call.FirstSent)
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return call, err
	}
	call.BeforeSend = func(a heed.Attempt) error {
		// An intent that is there already allows only a repeat under its own key.
		saved, err := p.db.Exec(ctx, `INSERT INTO write_intent AS old VALUES ($1, $2, $3)
			ON CONFLICT (job_id) DO UPDATE SET key = old.key WHERE old.key = $2 AND old.key <> ''`, id, a.Key, time.Now())
		if saved.RowsAffected() == 0 {
			return cmp.Or(err, errors.New("this write may have been sent already"))
		}
		return err
	}
	call.Unapplied = func() {
		// If this fails the intent stays, which errs on the safe side.
		_, _ = p.db.Exec(context.WithoutCancel(ctx), `DELETE FROM write_intent WHERE job_id = $1`, id)
	}
	return call, nil
}

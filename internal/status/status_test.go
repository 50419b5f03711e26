package status

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/job"
)

var noon = time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)

func TestScope(t *testing.T) {
	snapshot := Snapshot{Time: noon, Store: "redis://cache:6379", Folder: "/state", Scopes: []heed.Status{{
		Scope: "team", Origin: "https://api.example.com",
		PausedUntil: noon.Add(41500 * time.Millisecond), Basis: "Retry-After", Source: heed.SourceProxy,
		Quotas: []heed.QuotaStatus{{Name: "core\x1b[2J", Limit: 100, ResetsAt: noon.Add(time.Hour)}},
		Rates:  []heed.Rate{{Count: 20, Per: time.Second}}, Learned: 0.5, Concurrency: 4,
		Users: []heed.User{
			{Host: "a", PID: 1, Job: "x", InFlight: 1, Waiting: 2}, {Host: "a", PID: 1, Job: "y", Waiting: 3}, {Host: "b", PID: 1},
		},
		Sharing: heed.Sharing{Limit: "address", Evidence: "seen twice", Advice: "use --scope host"},
	}}}
	want := `Nothing needs a person.

== Running or waiting: 1 scope ==

Scope team
  origin   https://api.example.com
  wait     until 2030-01-02T12:00:42Z, in 42s (Retry-After, from the proxy)
  quota    core\x1b[2J: 0 of 100 left, resets at 2030-01-02T13:00:00Z, in 1h
  rate     20/s configured, 30/m learned, at most 4 in flight
  used by  2 processes: 1 in flight, 5 waiting
           pid 1 on a, job x: 1 in flight, 2 waiting
           pid 1 on a, job y: 0 in flight, 3 waiting
           pid 1 on b: 0 in flight, 0 waiting
  limit on address: seen twice
  advice   use --scope host

Store:  redis://cache:6379
Folder: /state
`
	if got := snapshot.String(); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestAJobSaysWhenItCanGoOn(t *testing.T) {
	pending := job.Progress{Counts: job.Counts{Total: 1, Pending: 1}}
	for want, summary := range map[string]job.Summary{
		"goes on  at 2030-01-02T12:01:00Z, in 1m": {Progress: pending, EndedAt: noon, Reason: job.Deferred, ResumeAt: noon.Add(time.Minute)},
		"goes on  now":                       {Progress: pending, EndedAt: noon, Reason: job.Deferred, ResumeAt: noon.Add(-time.Minute)},
		"goes on  once a person":             {Progress: pending, EndedAt: noon, Reason: job.BadCredential},
		"goes on  once its uncertain writes": {Progress: job.Progress{Counts: job.Counts{Total: 1, Uncertain: 1}}, EndedAt: noon},
		"state    killed":                    {Progress: pending},
		"state    finished":                  {EndedAt: noon, FinishedAt: noon},
	} {
		snapshot := Snapshot{Time: noon, Jobs: []job.Status{{Name: "x", UpdatedAt: noon, Summary: summary}}}
		if got := snapshot.String(); !strings.Contains(got, want) {
			t.Errorf("missing %q in:\n%s", want, got)
		}
	}
}

func TestWhatNeedsAPersonComesFirstAndTheRestIsFolded(t *testing.T) {
	s := Snapshot{Time: noon}
	for n := range 100 {
		s.Scopes = append(s.Scopes, heed.Status{Scope: fmt.Sprint("idle", n)})
		s.Jobs = append(s.Jobs, job.Status{Name: fmt.Sprint("fine", n), Summary: job.Summary{EndedAt: noon, FinishedAt: noon}})
	}
	s.Scopes = append(s.Scopes, heed.Status{Scope: "year", PausedUntil: noon.AddDate(1, 0, 0)})
	s.Jobs = append(s.Jobs, job.Status{Name: "orders", Results: "/o.jsonl", Summary: job.Summary{Progress: job.Progress{Counts: job.Counts{Uncertain: 1}}, EndedAt: noon}})
	got := s.String()
	if !strings.HasPrefix(got, "== Needs a person: 1 job and 1 scope ==\n\nJob orders\n") || strings.Count(got, "\n") > 40 {
		t.Errorf("got:\n%s", got)
	}
	for _, want := range []string{"heed settle /o.jsonl", "heed forget year", "Not shown: 99 jobs and 99 scopes"} {
		if !strings.Contains(got, want) {
			t.Errorf("missing %q in:\n%s", want, got)
		}
	}
	if s.All = true; strings.Count(s.String(), "\nJob ") != 101 || strings.Count(s.String(), "\nScope ") != 101 {
		t.Errorf("with All, got:\n%s", &s)
	}
}

package metrics_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/heed/heed"
	"github.com/heed/heed/metrics"
	"github.com/heed/heed/verdict"
)

func Example() {
	m := metrics.New()
	registry := prometheus.NewRegistry() // or the program's own
	registry.MustRegister(m)
	client := heed.NewClient(heed.WithEvents(m.Observe))

	api := httptest.NewServer(http.NotFoundHandler())
	defer api.Close()
	if resp, err := client.Get(api.URL); err == nil {
		resp.Body.Close()
	}

	families, _ := registry.Gather()
	for _, family := range families {
		if family.GetName() == "heed_attempts_total" {
			for _, series := range family.GetMetric() {
				fmt.Println(series.GetLabel()[1].GetValue(), series.GetCounter().GetValue())
			}
		}
	}
	// Output:
	// error 0
	// limited 0
	// ok 0
	// rejected 1
}

func scrape(events ...heed.Event) string {
	m := metrics.New()
	for _, e := range events {
		m.Observe(e)
	}
	recorder := httptest.NewRecorder()
	m.Handler().ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/", nil))
	return recorder.Body.String()
}

var oneOfEach = []heed.Event{
	{Kind: heed.EventResponse, Origin: "a", Status: 503, Verdict: verdict.Limited, Pace: 12.5},
	{Kind: heed.EventResponse, Origin: "b", Verdict: verdict.ServerError},
	{Kind: heed.EventWait, Origin: "a", Time: time.Unix(100, 0), Wait: 30 * time.Second, Basis: "Retry-After", Source: heed.SourceOrigin},
	{Kind: heed.EventWait, Origin: "a", Time: time.Unix(101, 0), Wait: time.Second, Basis: heed.BasisRate, Source: heed.SourceHeed},
	{Kind: heed.EventUncertain, Origin: "b"},
	{Kind: heed.EventAlert, Origin: "b"},
	{Kind: heed.EventStore, Level: slog.LevelWarn},
}

func TestEventsAreCounted(t *testing.T) {
	page := scrape(oneOfEach...)
	for _, want := range []string{
		`heed_attempts_total{origin="a",outcome="limited"} 1`,
		`heed_attempts_total{origin="a",outcome="error"} 0`,
		`heed_attempts_total{origin="b",outcome="error"} 1`,
		`heed_wait_seconds_total{basis="announced",origin="a",source="origin"} 30`,
		`heed_waits_total{basis="configured rate",origin="a",source="heed"} 1`,
		`heed_wait_until_timestamp_seconds{origin="a"} 130`,
		`heed_pace_requests_per_second{origin="a"} 12.5`,
		`heed_stops_total{origin="b",reason="uncertain"} 1`,
		`heed_alerts_total{origin="a"} 0`,
		`heed_alerts_total{origin="b"} 1`,
		`heed_store_up 0`,
	} {
		if !strings.Contains(page, want+"\n") {
			t.Errorf("missing %s", want)
		}
	}
}

func TestLabelsAreBounded(t *testing.T) {
	series := func(n int) int {
		var events []heed.Event
		for i := range n {
			name := fmt.Sprint("\xff", i)
			events = append(events, heed.Event{Kind: heed.EventWait, Origin: name, Scope: name, Job: name, Operation: name, Basis: name})
		}
		return strings.Count(scrape(events...), "\n")
	}
	if few, many := series(200), series(2000); few != many {
		t.Errorf("the page grew from %d lines to %d", few, many)
	}
}

func TestExampleRulesNameRealMetrics(t *testing.T) {
	rules, err := os.ReadFile("alerts.yml")
	if err != nil {
		t.Fatal(err)
	}
	page := scrape(oneOfEach...)
	names := regexp.MustCompile(`heed_\w+`).FindAllString(string(rules), -1)
	if len(names) == 0 {
		t.Fatal("the rules name no metric")
	}
	for _, name := range names {
		if !strings.Contains(page, "# TYPE "+name+" ") {
			t.Errorf("the rules use %s, which does not exist", name)
		}
	}
}

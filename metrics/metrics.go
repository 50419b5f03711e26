// Package metrics turns a transport's events into Prometheus metrics.
//
// Being limited is never counted as an error. Every label has a bounded set of
// values, and none holds a path, a job's name or anything about a credential.
package metrics

import (
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/heed/heed"
	"github.com/heed/heed/verdict"
)

// Origins after the first maxOrigins share one label.
const (
	maxOrigins  = 100
	otherOrigin = "other"
)

// Metrics is a [prometheus.Collector] that is fed by [Metrics.Observe].
type Metrics struct {
	attempts, waits, waitSeconds, stops, alerts *prometheus.CounterVec
	pace, waitUntil                             *prometheus.GaugeVec
	duration                                    *prometheus.HistogramVec
	storeUp                                     prometheus.Gauge
	registry                                    *prometheus.Registry

	mu      sync.Mutex
	origins map[string]time.Time // the labels in use, each with the end of its latest wait
}

// New returns metrics that have seen no events.
func New() *Metrics {
	registry := prometheus.NewRegistry()
	made := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return made.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	gauge := func(name, help string) *prometheus.GaugeVec {
		return made.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, []string{"origin"})
	}
	m := &Metrics{
		attempts:    counter("heed_attempts_total", "Attempts by outcome: ok, limited, rejected, or error for a server error or no reply.", "origin", "outcome"),
		waits:       counter("heed_waits_total", "Waits begun. Requests queued behind one wait share it.", "origin", "basis", "source"),
		waitSeconds: counter("heed_wait_seconds_total", "The length of the waits begun.", "origin", "basis", "source"),
		stops:       counter("heed_stops_total", "Calls that ended as deferred, uncertain or review.", "origin", "reason"),
		alerts:      counter("heed_alerts_total", "Episodes of persistent errors, or of a limit that never reopens.", "origin"),
		pace:        gauge("heed_pace_requests_per_second", "The learned or configured limit of the scope last used, or zero."),
		waitUntil:   gauge("heed_wait_until_timestamp_seconds", "When the latest wait ends, in Unix time."),
		duration: made.NewHistogramVec(prometheus.HistogramOpts{
			Name: "heed_attempt_duration_seconds", Help: "Time from sending to the response's header, without any wait.",
			Buckets: []float64{.01, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60},
		}, []string{"origin"}),
		storeUp: made.NewGauge(prometheus.GaugeOpts{Name: "heed_store_up", Help: "Zero while the shared store cannot be reached."}),
		origins: map[string]time.Time{}, registry: registry,
	}
	m.storeUp.Set(1)
	return m
}

// Observe counts an event. Give it to [heed.WithEvents].
func (m *Metrics) Observe(e heed.Event) {
	switch e.Kind {
	case heed.EventResponse:
		origin := m.label(e.Origin)
		m.attempts.WithLabelValues(origin, outcome(e.Verdict)).Inc()
		m.duration.WithLabelValues(origin).Observe(e.Took.Seconds())
		m.pace.WithLabelValues(origin).Set(e.Pace)
	case heed.EventWait:
		origin := m.label(e.Origin)
		m.waits.WithLabelValues(origin, basis(e.Basis), string(e.Source)).Inc()
		m.waitSeconds.WithLabelValues(origin, basis(e.Basis), string(e.Source)).Add(max(e.Wait, 0).Seconds())
		m.extendWait(origin, e.Time.Add(e.Wait))
	case heed.EventDeferred, heed.EventUncertain, heed.EventReview:
		origin := m.label(e.Origin)
		m.stops.WithLabelValues(origin, string(e.Kind)).Inc()
		if e.Kind == heed.EventDeferred {
			m.extendWait(origin, e.Time.Add(e.Wait))
		}
	case heed.EventAlert:
		m.alerts.WithLabelValues(m.label(e.Origin)).Inc()
	case heed.EventStore:
		if e.Level >= slog.LevelWarn {
			m.storeUp.Set(0)
		} else {
			m.storeUp.Set(1)
		}
	}
}

// label returns the label for an origin. A new one's counters start at zero,
// or increase() would miss their first step.
func (m *Metrics) label(origin string) string {
	origin = strings.ToValidUTF8(origin, "?")
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, known := m.origins[origin]; !known && len(m.origins) >= maxOrigins {
		origin = otherOrigin
	}
	if _, known := m.origins[origin]; !known {
		m.origins[origin] = time.Time{}
		m.alerts.WithLabelValues(origin)
		for _, kind := range []verdict.Kind{verdict.OK, verdict.Limited, verdict.Rejected, verdict.ServerError} {
			m.attempts.WithLabelValues(origin, outcome(kind))
		}
		for _, kind := range []heed.EventKind{heed.EventDeferred, heed.EventUncertain, heed.EventReview} {
			m.stops.WithLabelValues(origin, string(kind))
		}
	}
	return origin
}

func (m *Metrics) extendWait(origin string, until time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if until.After(m.origins[origin]) {
		m.origins[origin] = until
		m.waitUntil.WithLabelValues(origin).Set(float64(until.UnixMilli()) / 1000)
	}
}

func outcome(kind verdict.Kind) string {
	switch kind {
	case verdict.OK, verdict.Limited, verdict.Rejected:
		return string(kind)
	default:
		return "error"
	}
}

// basis keeps heed's own bases. The rest are names of headers, which servers choose.
func basis(name string) string {
	switch name {
	case heed.BasisBackoff, heed.BasisError, heed.BasisOutage, heed.BasisBudget, heed.BasisQuota, heed.BasisRate,
		heed.BasisConcurrency, heed.BasisPace, heed.BasisRamp, heed.BasisTurn, heed.BasisHold:
		return name
	default:
		return "announced"
	}
}

// Describe implements [prometheus.Collector].
func (m *Metrics) Describe(descriptions chan<- *prometheus.Desc) { m.registry.Describe(descriptions) }

// Collect implements [prometheus.Collector].
func (m *Metrics) Collect(samples chan<- prometheus.Metric) { m.registry.Collect(samples) }

// Handler serves these metrics alone, for a program with no registry of its own.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

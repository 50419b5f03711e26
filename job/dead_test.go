package job_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/heed/heed/job"
)

func refuseConnection(*http.Request) (*http.Response, error) {
	return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
}

func showBadCertificate(*http.Request) (*http.Response, error) {
	return nil, &tls.CertificateVerificationError{Err: x509.UnknownAuthorityError{}}
}

func neverAnswer(req *http.Request) (*http.Response, error) {
	<-req.Context().Done()
	return nil, req.Context().Err()
}

// withDead answers every host but "dead", after a delay.
func withDead(dead func(*http.Request) (*http.Response, error), delay time.Duration) func(*http.Request, int) (*http.Response, error) {
	return func(req *http.Request, _ int) (*http.Response, error) {
		if req.URL.Host == "dead" {
			return dead(req)
		}
		time.Sleep(delay)
		return reply(200)
	}
}

func wantWithin(t *testing.T, s job.Summary, most time.Duration) {
	t.Helper()
	if took := s.EndedAt.Sub(s.StartedAt); took > most {
		t.Errorf("it took %v, want at most %v", took, most)
	}
}

func TestReadsFromADeadHostFailWithinMinutes(t *testing.T) {
	for name, c := range map[string]struct {
		rows  int
		dead  func(*http.Request) (*http.Response, error)
		delay time.Duration
	}{
		"one row":              {1, refuseConnection, 0},
		"two, and slow others": {2, refuseConnection, 20 * time.Second},
		"many rows":            {300, refuseConnection, 0},
		"one row, silent":      {1, neverAnswer, 0},
		"many rows, silent":    {300, neverAnswer, 0},

		"one row, untrusted":                    {1, showBadCertificate, 0},
		"many rows, untrusted, and slow others": {300, showBadCertificate, 20 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, f *fixture) {
				f.rows, f.serve = slices.Concat(rows(5, "a%d GET api/%[1]d"), rows(c.rows, "d%d GET dead/%[1]d")), withDead(c.dead, c.delay)
				s := f.run()
				equal(t, "the counts", s.Counts, job.Counts{Total: 5 + c.rows, Done: 5, Failed: c.rows})
				wantWithin(t, s, 4*time.Minute)
			})
		})
	}
}

func TestManyDeadHostsAreWaitedForTogether(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows = slices.Concat(rows(300, "a%d GET api%[1]d/"), rows(300, "d%d GET d%[1]d/"))
		f.serve = func(req *http.Request, _ int) (*http.Response, error) {
			if req.URL.Host[0] == 'd' {
				return refuseConnection(req)
			}
			return reply(200)
		}
		s := f.run()
		equal(t, "the counts", s.Counts, job.Counts{Total: 600, Done: 300, Failed: 300})
		wantWithin(t, s, 2*time.Minute)
	})
}

func TestADeadHostBehindARedirectFailsItsRows(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows, f.serve = rows(20, "%d GET api/%[1]d"), withDead(refuseConnection, 0)
		f.Handle = func(ctx context.Context, task *job.Task) job.Outcome {
			f.handle(ctx, task)
			task.Data = []byte("GET dead/" + task.ID)
			return f.handle(ctx, task)
		}
		s := f.run()
		equal(t, "the number failed", s.Failed, 20)
		wantWithin(t, s, 2*time.Minute)
	})
}

func TestWritesToADeadHostStayPending(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows, f.serve = slices.Concat(rows(5, "a%d GET api/%[1]d"), rows(50, "d%d POST dead/%[1]d")), withDead(refuseConnection, 0)
		s := f.run()
		equal(t, "the counts", s.Counts, job.Counts{Total: 55, Done: 5, Pending: 50})
		wantWithin(t, s, 2*time.Minute)
	})
}

func TestOtherOutagesFailNothing(t *testing.T) {
	mixed := slices.Concat(rows(20, "a%d GET api/%[1]d"), rows(20, "d%d GET dead/%[1]d"))
	var answered atomic.Bool // whichever row comes first: in an outage, a given one may never be sent
	answeredOnce := func(req *http.Request, _ int) (*http.Response, error) {
		if req.URL.Host == "dead" && answered.Swap(true) {
			return refuseConnection(req)
		}
		return reply(200)
	}
	noNetwork := func(req *http.Request, _ int) (*http.Response, error) { return refuseConnection(req) }
	type server = func(*http.Request, int) (*http.Response, error)
	for name, runs := range map[string][]server{
		"no host answers":      {noNetwork},
		"it has answered once": {answeredOnce, withDead(refuseConnection, 0)},
		"it answers 503":       {withDead(func(*http.Request) (*http.Response, error) { return reply(503) }, 0)},
		"it is late to start":  {nil},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, f *fixture) {
				f.rows = mixed
				for i, serve := range runs {
					if f.serve = serve; serve == nil {
						up := time.Now().Add(30 * time.Second)
						f.serve = withDead(func(req *http.Request) (*http.Response, error) {
							if time.Now().Before(up) {
								return refuseConnection(req)
							}
							return reply(200)
						}, 0)
					}
					f.rows = append(slices.Clip(f.rows), "new"+string(rune('a'+i))+" GET api/new")
					equal(t, "the number failed", f.run().Failed, 0)
				}
			})
		})
	}
}

func TestAnswersInAnEarlierRunDoNotShowThatTheNetworkIsUp(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.rows, f.serve = rows(5, "a%d GET api/%[1]d"), withDead(refuseConnection, 0)
		f.run()
		f.rows = append(f.rows, rows(20, "d%d GET dead/%[1]d")...)
		s := f.run()
		equal(t, "the counts", s.Counts, job.Counts{Total: 25, Done: 5, Pending: 20})
		wantWithin(t, s, 2*time.Minute)
	})
}

func TestAnUntrustedCertificateLeavesPendingWhatItCannotFail(t *testing.T) {
	for name, c := range map[string]struct {
		rows []string
		done int
	}{
		"writes":             {slices.Concat(rows(5, "a%d GET api/%[1]d"), rows(50, "d%d POST dead/%[1]d")), 5},
		"the only host":      {rows(50, "d%d GET dead/%[1]d"), 0},
		"no host is trusted": {rows(50, "d%d GET d%[1]d/"), 0},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, f *fixture) {
				f.rows, f.serve = c.rows, func(req *http.Request, _ int) (*http.Response, error) {
					if req.URL.Host == "api" {
						return reply(200)
					}
					return showBadCertificate(req)
				}
				s := f.run()
				equal(t, "the counts", s.Counts, job.Counts{Total: 50 + c.done, Done: c.done, Pending: 50})
				equal(t, "the reason", s.Reason, job.BadCredential)
			})
		})
	}
}

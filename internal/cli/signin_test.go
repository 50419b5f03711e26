package cli

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/heed/heed/internal/testenv"
)

// An issuer is a token endpoint that rotates its refresh token, and an API that takes only the latest access token.
type issuer struct {
	*jobAPI
	jobDir

	mu               sync.Mutex
	issued, rotated  int
	uses, maxUses    int
	reused, accepted int
	// intercept may answer first.
	intercept func(w http.ResponseWriter, r *http.Request, nth int) bool
}

func (d jobDir) serveIssuer(maxUses int, intercept func(http.ResponseWriter, *http.Request, int) bool) *issuer {
	s := &issuer{jobDir: d, maxUses: maxUses, intercept: intercept}
	s.jobAPI = d.serve(s.answer)
	return s
}

func (s *issuer) answer(w http.ResponseWriter, r *http.Request, nth int) {
	if w.Header().Set("Content-Type", "application/json"); s.intercept != nil && s.intercept(w, r, nth) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.URL.Path != "/token" {
		given := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		if given == fmt.Sprint("access-SECRET-", s.issued) && s.uses < s.maxUses || given == "from-a-file" {
			s.uses, s.accepted = s.uses+1, s.accepted+1
		} else {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprintf(w, `{"you_sent":%q}`, given)
		return
	}
	if refresh := r.FormValue("refresh_token"); r.FormValue("client_secret") != "client-SECRET" {
		http.Error(w, `{"error":"invalid_client"}`, http.StatusUnauthorized)
		return
	} else if refresh == fmt.Sprint("refresh-SECRET-", s.rotated) {
		s.rotated++
	} else if refresh != "" {
		s.reused++
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"error":"invalid_grant","error_description":"%s is spent"}`, refresh)
		return
	}
	s.issued, s.uses = s.issued+1, 0
	fmt.Fprintf(w, `{"access_token":"access-SECRET-%d","refresh_token":"refresh-SECRET-%d","expires_in":3600}`, s.issued, s.rotated)
}

func (s *issuer) configure(more string) {
	s.write("heed.toml", "[api.crm]", `url = "`+s.URL+`/v2"`,
		`oauth2 = { token_url = "`+s.URL+`/token", client_id = "app", client_secret = "client-SECRET"`+more+` }`)
}

const withRefresh = `, refresh_token = "refresh-SECRET-0"`

func (s *issuer) writeRows(n int) {
	var rows []string
	for i := range n {
		rows = append(rows, fmt.Sprintf(`{"url":"%s/v2/leads","json":{"n":%d}}`, s.URL, i))
	}
	s.write("in.jsonl", rows...)
}

func (s *issuer) job(flags ...string) *jobProcess {
	return s.run(append(flags, "--config", "heed.toml")...)
}

func (s *issuer) fetch(flags ...string) *jobProcess {
	return s.start(append([]string{"fetch", "-f", "-o", "-", "--config", "heed.toml", s.URL + "/v2/leads"}, flags...)...)
}

func (s *issuer) want(issued, accepted int) {
	s.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.issued != issued || s.accepted != accepted || s.reused != 0 {
		s.Errorf("%d tokens issued, %d requests accepted and %d refresh tokens reused; want %d, %d and 0", s.issued, s.accepted, s.reused, issued, accepted)
	}
}

// serveSigningIn starts the servers of the manual's recipe.
func (d jobDir) serveSigningIn() (crm, bank string) {
	d.write("crm-token", "from-a-file")
	bank, _ = d.serveMutual(tls.VersionTLS13, true, "client")
	return d.serveIssuer(100, nil).URL, bank
}

func TestTokenIsRenewedOnceForAllWorkers(t *testing.T) {
	for _, more := range []string{"", withRefresh} {
		t.Run(more, func(t *testing.T) {
			s := newJobDir(t).serveIssuer(40, nil)
			s.configure(more)
			s.writeRows(100)
			s.job("--dry-run").exits(0)
			s.want(0, 0)
			s.job("-v", "--workers", "8").exits(0, "100 done")
			s.want(3, 100)
			s.wantNoSecret("heed.toml")
		})
	}
}

func TestNewTokenKeepsItsWait(t *testing.T) {
	s := newJobDir(t).serveIssuer(100, func(w http.ResponseWriter, r *http.Request, _ int) bool {
		if r.URL.Path != "/token" {
			w.Header().Set("Retry-After", "3600")
			w.WriteHeader(http.StatusTooManyRequests)
		}
		return r.URL.Path != "/token"
	})
	for _, more := range []string{"", withRefresh, `, scopes = "other"`} {
		s.configure(more)
		s.fetch().exits(exitDeferred)
	}
	s.wantSent(s.jobAPI, map[string]int{"GET /v2/leads": 1})
}

func TestTokensThatNeverWorkAreNotRenewedForEachRow(t *testing.T) {
	s := newJobDir(t).serveIssuer(0, nil)
	s.configure("")
	s.writeRows(200)
	s.job().exits(exitPerson, "200 pending", "401")
	s.want(2, 0)
	s.wantNoSecret("heed.toml")
}

func TestProcessesShareARotatingRefreshToken(t *testing.T) {
	s := newJobDir(t).serveIssuer(6, nil)
	s.configure(withRefresh)
	for round := 1; round <= 3; round++ {
		var running []*jobProcess
		for range 6 {
			running = append(running, s.fetch())
		}
		for _, p := range running {
			p.exits(0)
		}
		s.want(round, 6*round)
	}
}

func TestKillAfterARotationLosesNothing(t *testing.T) {
	arrived, killed := make(chan struct{}), make(chan struct{})
	s := newJobDir(t).serveIssuer(100, func(w http.ResponseWriter, r *http.Request, nth int) bool {
		switch {
		case r.URL.Path == "/token" || nth > 2:
			return false
		case nth == 1:
			close(arrived)
			<-killed
		}
		w.WriteHeader(http.StatusUnauthorized)
		return true
	})
	s.configure(withRefresh)
	p := s.fetch()
	<-arrived
	testenv.Must(t, p.Process.Kill())
	_ = p.Wait()
	close(killed)
	s.fetch().exits(0)
	s.want(2, 1)
}

func TestTokenEndpointInTrouble(t *testing.T) {
	answering := func(times, status int, wait string) func(http.ResponseWriter, *http.Request, int) bool {
		return func(w http.ResponseWriter, r *http.Request, nth int) bool {
			switch {
			case r.URL.Path != "/token" || nth > times:
				return false
			case status == 0:
				hangUp()
			case wait != "":
				w.Header().Set("Retry-After", wait)
			}
			w.WriteHeader(status)
			return true
		}
	}
	start := func(t *testing.T, intercept func(http.ResponseWriter, *http.Request, int) bool) *issuer {
		s := newJobDir(t).serveIssuer(100, intercept)
		s.configure(withRefresh)
		s.writeRows(20)
		return s
	}
	t.Run("a short limit", func(t *testing.T) {
		s, began := start(t, answering(1, http.StatusTooManyRequests, "2")), time.Now()
		s.job().exits(0, "20 done", "token endpoint: Retry-After")
		if s.want(1, 20); time.Since(began) < 2*time.Second {
			t.Error("it did not wait")
		}
	})
	t.Run("a long limit", func(t *testing.T) {
		s := start(t, answering(1, http.StatusTooManyRequests, "36000"))
		s.job().exits(exitDeferred, "20 pending", "429")
		s.fetch().exits(exitDeferred)
		s.wantSent(s.jobAPI, map[string]int{"POST /token": 1, "POST /v2/leads": 0})
	})
	t.Run("a short outage", func(t *testing.T) {
		s := start(t, answering(2, http.StatusBadGateway, ""))
		s.job().exits(0, "20 done")
	})
	t.Run("a long outage", func(t *testing.T) {
		start(t, answering(1000, 0, "")).job("--max-wait", "2s").exits(exitDeferred, "20 pending", "no reply from")
	})
	t.Run("a spent refresh token", func(t *testing.T) {
		s := start(t, nil)
		s.configure(`, refresh_token = "refresh-SECRET-9"`)
		s.job("-v").exits(exitPerson, "20 pending", "invalid_grant", "sign in again")
		s.wantNoSecret("heed.toml")
	})
}

func TestTokenCommand(t *testing.T) {
	s := newJobDir(t).serveIssuer(100, nil)
	testenv.Program(t, "sh")
	configure := func(line string) {
		s.write("heed.toml", "[api.crm]", `url = "`+s.URL+`/v2"`, `token_command = ["sh", "-c", "`+line+`"]`)
	}
	s.writeRows(30)
	for line, says := range map[string]string{"exit 7": "exit status 7", "true": "not a token", "echo a SECRET": "not a token", "echo {SECRET}": "JSON", "yes": "64 KiB"} {
		configure(line)
		s.job().exits(exitPerson, "30 pending", "token_command of [api.crm]", says)
	}
	s.fetch("-H", "Authorization: Bearer from-a-file").exits(0)
	configure("test -e runs && echo from-a-file || echo expired-SECRET; echo >> runs")
	s.job().exits(0, "30 done")
	if runs := len(s.read("runs")); runs != 2 {
		t.Errorf("the command ran %d times, want 2", runs)
	}
	s.wantNoSecret("heed.toml")
}

func TestNextLinkWithTheTokenOutlivesIt(t *testing.T) {
	s := newJobDir(t).serveIssuer(1, func(w http.ResponseWriter, r *http.Request, _ int) bool {
		given := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		if r.URL.Path == "/v2/first" {
			w.Header().Set("Link", `</v2/second?access_token=`+given+`>; rel="next"`)
		} else if inLink := r.FormValue("access_token"); r.URL.Path == "/v2/second" && inLink != given {
			t.Errorf("the link has %q, and the header %q", inLink, given)
		}
		return false
	})
	s.configure("")
	s.write("in.jsonl", s.URL+"/v2/first")
	s.job("--paginate").exits(0)
	s.want(2, 2)
	s.wantNoSecret("heed.toml")
}

func TestInterruptWaitsForARotation(t *testing.T) {
	arrived, interrupted := make(chan struct{}), make(chan struct{})
	s := newJobDir(t).serveIssuer(100, func(_ http.ResponseWriter, r *http.Request, nth int) bool {
		if r.URL.Path == "/token" && nth == 2 { // the first has its secret in the wrong place
			close(arrived)
			<-interrupted
		}
		return false
	})
	s.configure(withRefresh)
	p := s.fetch()
	<-arrived
	if err := p.Process.Signal(os.Interrupt); err != nil {
		close(interrupted)
		t.Skip(err) // Windows
	}
	time.AfterFunc(500*time.Millisecond, func() { close(interrupted) })
	_ = p.Wait()
	s.fetch().exits(0)
	s.wantSent(s.jobAPI, map[string]int{"POST /token": 2})
}

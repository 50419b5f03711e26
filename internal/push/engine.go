package push

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/verdict"
)

// An Engine is a service that takes URLs.
type Engine struct {
	Name     string // as typed in the command
	Title    string
	Variable string // the environment variable that holds its credential
	Endpoint string // its scheme and host

	moved    bool // Endpoint is not the engine's own
	maxBatch int
	// quotaZone is where the daily quota's midnight falls. It is nil for no quota.
	quotaZone *time.Location
	// These word requests and read replies. They keep no state and send nothing.
	submit   func(c *Config, urls []string) exchange
	askQuota func(*Config) exchange // nil if one cannot ask what is left of it
}

// Engines are the services that heed can push to.
var Engines = []Engine{Baidu, Bing, IndexNow}

// At returns the engine with another scheme and host.
func (e Engine) At(endpoint string) (Engine, error) {
	u, err := url.Parse(endpoint)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery != "" ||
		!slices.Contains([]string{"", "/indexnow", "/urls"}, strings.TrimSuffix(u.Path, "/")) { // as people copy them
		return Engine{}, fmt.Errorf("give only a scheme and a host, such as %s", e.Endpoint)
	}
	e.Endpoint, e.moved = secret.Origin(u), e.moved || secret.Origin(u) != e.Endpoint
	return e, nil
}

// An exchange is a request, and the way to read its reply.
type exchange struct {
	method, url string
	contentType string
	body        []byte
	// read may be given only the start of the body, or none of it.
	read func(status int, body []byte) answer
}

// A meaning is what a reply says about a batch.
type meaning int

const (
	general   meaning = iota // nothing that is special to the engine: go by HTTP
	taken                    // accepted, apart from any URLs that it names
	oversize                 // refused for its size alone; a smaller one may fit
	tainted                  // refused for a URL that it does not name
	spent                    // the quota is used up
	throttled                // too fast, or too soon
	faulty                   // the engine's own passing fault
	denied                   // the credential or the site is not accepted
)

// A keyState is what a reply says of a key that the engine checks only after it has answered.
type keyState int

const (
	keyUntold    keyState = iota
	keyUnchecked          // the batch counts only if the key turns out to be good
	keyGood
)

// unknown stands for a number that the engine has not given.
const unknown = -1

// An answer is one reply, read.
type answer struct {
	meaning meaning
	message string // the engine's words
	advice  string // the next step for a person

	left     int               // of the quota, or unknown
	rejected map[string]string // the reasons, by URL
	short    bool              // some URLs were neither counted nor named
	key      keyState
	pause    time.Duration // the least backoff, when throttled
}

func means(m meaning, message string) answer {
	return answer{meaning: m, message: message, left: unknown}
}

func (a answer) advise(advice string) answer {
	a.advice = advice
	return a
}

func (a answer) outOfQuota() bool { return a.meaning == spent || a.meaning == taken && a.left == 0 }

// throttlePause is where the backoff starts when an engine names no wait. None
// of them documents one; Bing's throttle has been seen to clear in a minute.
const throttlePause = time.Minute

// basisQuota explains a wait for the daily quota, whose end no reply announces.
const basisQuota = "daily quota"

// amend tells the transport what the answer means for the next request.
func (e Engine) amend(v *verdict.Verdict, a answer, resp *http.Response) {
	switch a.meaning {
	case spent, throttled:
		v.Kind, v.MinBackoff = verdict.Limited, a.pause
	case faulty:
		v.Kind = verdict.ServerError
	case oversize, tainted, denied:
		*v = verdict.Verdict{Kind: verdict.Rejected, Proxy: v.Proxy}
	default:
		if v.Kind == verdict.Limited {
			v.MinBackoff = max(v.MinBackoff, throttlePause)
		}
	}
	// A refusal's own Retry-After knows better than the calendar does.
	if told := a.meaning == spent && resp.Header.Get("Retry-After") != ""; a.outOfQuota() && !told {
		v.SetWait(e.untilReset(resp), basisQuota)
	}
}

// untilReset goes by the engine's clock where it can, so that a fault in ours does not cost a day.
func (e Engine) untilReset(resp *http.Response) time.Duration {
	now, err := http.ParseTime(resp.Header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return e.quotaDay(now).AddDate(0, 0, 1).Sub(now)
}

// quotaDay returns when the quota was last renewed.
func (e Engine) quotaDay(now time.Time) time.Time {
	year, month, day := now.In(e.quotaZone).Date()
	return time.Date(year, month, day, 0, 0, 0, 0, e.quotaZone)
}

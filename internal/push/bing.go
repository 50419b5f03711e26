package push

import (
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Bing is Bing Webmaster's URL Submission API, in its JSON form.
var Bing = Engine{
	Name:     "bing",
	Title:    "Bing",
	Variable: "HEED_BING_KEY",
	Endpoint: "https://ssl.bing.com",

	maxBatch:  500,
	quotaZone: time.UTC,
	submit:    submitToBing,
	askQuota:  askBingQuota,
}

const (
	bingPath = "/webmaster/api.svc/json/"
	jsonType = "application/json; charset=utf-8"
)

// The values of ErrorCode that heed tells apart.
const (
	bingInternalError = 1
	bingUnknownError  = 2
	bingInvalidAPIKey = 3
	bingThrottleUser  = 4
	bingThrottleHost  = 5
	bingUserBlocked   = 6
	bingInvalidURL    = 7
	bingUserNotFound  = 10
	bingNotAuthorized = 14
	bingThrottleIP    = 17
)

func submitToBing(c *Config, urls []string) exchange {
	body, _ := json.Marshal(map[string]any{"siteUrl": c.Site.String(), "urlList": urls}) // strings cannot fail
	return exchange{
		method:      http.MethodPost,
		url:         c.Engine.Endpoint + bingPath + "SubmitUrlBatch?apikey=" + url.QueryEscape(c.Token),
		contentType: jsonType,
		body:        body,
		read: func(status int, body []byte) answer {
			var r bingReply
			if json.Unmarshal(body, &r) == nil && status == http.StatusOK && r.D != nil {
				return means(taken, "")
			}
			return r.refusal()
		},
	}
}

func askBingQuota(c *Config) exchange {
	query := url.Values{"siteUrl": {c.Site.String()}, "apikey": {c.Token}}
	return exchange{method: http.MethodGet, url: c.Engine.Endpoint + bingPath + "GetUrlSubmissionQuota?" + query.Encode(), read: readBingQuota}
}

type bingReply struct {
	D         json.RawMessage `json:"d"`
	ErrorCode int             `json:"ErrorCode"`
	Message   string          `json:"Message"`
}

func readBingQuota(status int, body []byte) answer {
	var r bingReply
	var quota struct{ DailyQuota, MonthlyQuota *int } // what remains of each
	if json.Unmarshal(body, &r) != nil || status != http.StatusOK || json.Unmarshal(r.D, &quota) != nil || quota.DailyQuota == nil {
		return r.refusal()
	}
	a := means(taken, "")
	if a.left = *quota.DailyQuota; quota.MonthlyQuota != nil {
		a.left = min(a.left, *quota.MonthlyQuota)
	}
	a.left = max(a.left, 0)
	return a
}

var bingQuotaLeft = regexp.MustCompile(`quota remaining[^:]*:\s*(\d{1,9})`)

// refusal goes by the text first, since the quota's codes are general ones.
func (r bingReply) refusal() answer {
	message := strings.TrimPrefix(r.Message, "ERROR!!! ")
	lower := strings.ToLower(message)
	if m := bingQuotaLeft.FindStringSubmatch(lower); m != nil {
		a := means(oversize, message)
		if a.left, _ = strconv.Atoi(m[1]); a.left == 0 { // nine digits cannot fail
			a.meaning = spent
		}
		return a
	}
	if strings.Contains(lower, "exceeded") && strings.Contains(lower, "quota") {
		return means(spent, message)
	}
	switch r.ErrorCode {
	case bingThrottleUser, bingThrottleHost, bingThrottleIP:
		return answer{meaning: throttled, message: message, left: unknown, pause: throttlePause}
	case bingInternalError, bingUnknownError:
		return means(faulty, message)
	case bingInvalidURL:
		return means(tainted, message).advise("check --site against the site's address in Bing Webmaster Tools")
	case bingInvalidAPIKey, bingUserBlocked, bingUserNotFound:
		return means(denied, message).advise("check HEED_BING_KEY against Settings, API access, in Bing Webmaster Tools")
	case bingNotAuthorized:
		return means(denied, message).advise("verify the site in the key's account, and give --site as Bing Webmaster Tools shows it")
	default:
		return means(general, message)
	}
}

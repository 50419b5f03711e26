package push

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"time"
)

// IndexNow is the protocol by which Bing, Yandex, Naver and Seznam share submissions.
var IndexNow = Engine{
	Name:     "indexnow",
	Title:    "IndexNow",
	Variable: "HEED_INDEXNOW_KEY",
	Endpoint: "https://api.indexnow.org",

	maxBatch: 10_000,
	submit:   submitToIndexNow,
}

// verificationPause is where the backoff starts while a new key is being
// checked, which takes from minutes to hours.
const verificationPause = 10 * time.Minute

var indexNowKey = regexp.MustCompile(`^[a-zA-Z0-9-]{8,128}$`)

func submitToIndexNow(c *Config, urls []string) exchange {
	body, _ := json.Marshal(struct { // strings cannot fail
		Host        string   `json:"host"`
		Key         string   `json:"key"`
		KeyLocation string   `json:"keyLocation,omitempty"`
		URLs        []string `json:"urlList"`
	}{c.Site.Root.Host, c.Token, c.KeyLocation, urls})
	return exchange{method: http.MethodPost, url: c.Engine.Endpoint + "/indexnow", contentType: jsonType, body: body, read: c.readIndexNow}
}

func (c *Config) readIndexNow(status int, body []byte) answer {
	var r struct{ ErrorCode, Message string }
	_ = json.Unmarshal(body, &r) // most replies have no body
	message := cmp.Or(r.ErrorCode, r.Message)
	switch {
	case status == http.StatusOK && bytes.HasPrefix(bytes.TrimSpace(body), []byte("<")):
		return means(general, "") // a web page: something other than IndexNow answered
	case status == http.StatusOK:
		return answer{meaning: taken, left: unknown, key: keyGood}
	case status == http.StatusAccepted:
		return answer{meaning: taken, left: unknown, key: keyUnchecked}
	case r.ErrorCode == "SiteVerificationNotCompleted":
		return answer{meaning: throttled, message: message, left: unknown, pause: verificationPause}
	case r.ErrorCode == "UserForbiddedToAccessSite":
		return means(denied, message).advise("check the key file; if it is right, try another engine, such as --endpoint https://yandex.com")
	case status == http.StatusForbidden:
		return means(denied, message).advise("serve the key as the text of " + c.Site.Root.Origin() + "/KEY.txt, or give --key-location")
	case status == http.StatusBadRequest, status == http.StatusUnprocessableEntity:
		return means(tainted, message).advise("check --site, --key-location and the key")
	case status == http.StatusRequestEntityTooLarge:
		return means(oversize, message)
	default:
		return means(general, message)
	}
}

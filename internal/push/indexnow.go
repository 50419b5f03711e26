package push

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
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
	protocol: newIndexNow,
}

// verificationPause is where the backoff starts while a new key is being
// checked, which takes from minutes to hours.
const verificationPause = 10 * time.Minute

var indexNowKey = regexp.MustCompile(`^[a-zA-Z0-9-]{8,128}$`)

type indexNow account

func newIndexNow(a account) (protocol, error) {
	if !indexNowKey.MatchString(a.token) {
		return nil, errors.New("an IndexNow key is 8 to 128 letters, digits and hyphens: check HEED_INDEXNOW_KEY or the key's file")
	}
	return indexNow(a), nil
}

func (n indexNow) submit(urls []string) exchange {
	body, _ := json.Marshal(struct { // strings cannot fail
		Host        string   `json:"host"`
		Key         string   `json:"key"`
		KeyLocation string   `json:"keyLocation,omitempty"`
		URLs        []string `json:"urlList"`
	}{n.site.Root.Host, n.token, n.keyLocation, urls})
	return exchange{method: http.MethodPost, url: n.endpoint + "/indexnow", contentType: jsonType, body: body, read: n.read}
}

func (n indexNow) read(status int, body []byte) answer {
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
		return means(denied, message).advise("serve the key as the text of " + n.site.Root.Origin() + "/KEY.txt, or give --key-location")
	case status == http.StatusBadRequest, status == http.StatusUnprocessableEntity:
		return means(tainted, message).advise("check --site, --key-location and the key")
	case status == http.StatusRequestEntityTooLarge:
		return means(oversize, message)
	default:
		return means(general, message)
	}
}

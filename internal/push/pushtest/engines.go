package pushtest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
)

func baiduError(status int, message string) (int, object) {
	return status, object{"error": status, "message": message}
}

func (s *State) baidu(r *http.Request) (int, object) {
	body, _ := io.ReadAll(r.Body)
	urls := strings.Fields(string(body))
	s.Batches = append(s.Batches, len(urls))
	site := r.URL.Query().Get("site")
	switch {
	case r.URL.Query().Get("token") != Token:
		return baiduError(401, "token is not valid")
	case !strings.Contains(r.URL.RawQuery, "site="+site): // it does not decode the value
		return baiduError(400, "site init fail")
	case site != Site && site != Host:
		return baiduError(400, "site error")
	case len(urls) == 0 || r.Header.Get("Content-Type") != "text/plain":
		return baiduError(400, "empty content")
	case len(urls) > 2000:
		return baiduError(400, "only 2000 urls are allowed once")
	case len(urls) > s.Daily:
		s.Refusals++
		return baiduError(400, "over quota")
	}
	var good, foreign, invalid []string
	for _, u := range urls {
		switch {
		case !onSite(u):
			foreign = append(foreign, u)
		case s.bad(u):
			invalid = append(invalid, u)
		default:
			good = append(good, u)
		}
	}
	s.accept(good)
	return 200, object{"remain": s.Daily, "success": len(good), "not_same_site": foreign, "not_valid": invalid}
}

func bingError(code int, message string) (int, object) {
	return 400, object{"ErrorCode": code, "Message": "ERROR!!! " + message}
}

func (s *State) bingQuota(r *http.Request) (int, object) {
	switch {
	case r.URL.Query().Get("apikey") != Token:
		return bingError(3, "InvalidApiKey")
	case r.URL.Query().Get("siteUrl") != Site:
		return bingError(14, "NotAuthorized")
	}
	return 200, object{"d": object{"__type": "UrlSubmissionQuota", "DailyQuota": s.Daily, "MonthlyQuota": s.Monthly}}
}

// A submission is the body that Bing or IndexNow takes.
type submission struct {
	SiteURL     string   `json:"siteUrl"`
	Host        string   `json:"host"`
	Key         string   `json:"key"`
	KeyLocation string   `json:"keyLocation"`
	URLs        []string `json:"urlList"`
}

func (s *State) decode(r *http.Request) (sub submission, ok bool) {
	err := json.NewDecoder(r.Body).Decode(&sub)
	s.Batches = append(s.Batches, len(sub.URLs))
	return sub, err == nil && len(sub.URLs) > 0 && r.Header.Get("Content-Type") == "application/json; charset=utf-8"
}

func (s *State) bing(r *http.Request) (int, object) {
	sub, ok := s.decode(r)
	switch left := min(s.Daily, s.Monthly); {
	case r.URL.Query().Get("apikey") != Token:
		return bingError(3, "InvalidApiKey")
	case !ok || len(sub.URLs) > 500:
		return bingError(8, "InvalidParameter")
	case sub.SiteURL != Site:
		return bingError(14, "NotAuthorized")
	case left <= 0:
		s.Refusals++
		return bingError(2, "You have exceeded your daily url submission quota : 100")
	case len(sub.URLs) > left:
		s.Refusals++
		return bingError(8, fmt.Sprintf("Quota remaining for today: %d, Submitted: %d", left, len(sub.URLs)))
	case slices.ContainsFunc(sub.URLs, s.bad):
		return bingError(7, "InvalidUrl")
	}
	s.accept(sub.URLs)
	return 200, object{"d": nil}
}

func (s *State) indexNow(r *http.Request) int {
	sub, ok := s.decode(r)
	folder := sub.KeyLocation[:strings.LastIndex(sub.KeyLocation, "/")+1]
	switch {
	case !ok || len(sub.URLs) > 10_000:
		return 400
	case sub.Key != Token:
		return 403
	case sub.Host != Host, slices.ContainsFunc(sub.URLs, func(u string) bool { return s.bad(u) || !strings.HasPrefix(u, folder) }):
		return 422
	}
	status := 200
	if len(s.Accepted) == 0 { // the key has yet to be checked
		status = 202
	}
	s.Accepted = append(s.Accepted, sub.URLs...)
	return status
}

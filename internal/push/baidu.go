package push

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/heed/heed/internal/push/site"
)

// Baidu is Baidu's active push (普通收录).
var Baidu = Engine{
	Name:     "baidu",
	Title:    "Baidu",
	Variable: "HEED_BAIDU_TOKEN",
	Endpoint: "http://data.zz.baidu.com", // its certificate does not match this host

	maxBatch:  2000,
	quotaZone: time.FixedZone("UTC+8", 8*60*60),
	submit:    submitToBaidu,
}

const adviceBaiduSite = "verify the site at ziyuan.baidu.com, and give --site exactly as it is written there"

// baiduSite escapes a site's name but for its ":" and "/", which Baidu does not decode.
var baiduSite = strings.NewReplacer("%3A", ":", "%2F", "/")

func submitToBaidu(c *Config, urls []string) exchange {
	return exchange{
		method:      http.MethodPost,
		url:         c.Engine.Endpoint + "/urls?site=" + baiduSite.Replace(url.QueryEscape(c.Site.Host())) + "&token=" + url.QueryEscape(c.Token),
		contentType: "text/plain",
		body:        []byte(strings.Join(urls, "\n")),
		read:        func(status int, body []byte) answer { return readBaidu(status, body, urls) },
	}
}

type baiduReply struct {
	Success     *int     `json:"success"`
	Remain      *int     `json:"remain"`
	NotSameSite []string `json:"not_same_site"`
	NotValid    []string `json:"not_valid"`
	Error       int      `json:"error"`
	Message     string   `json:"message"`
}

func readBaidu(status int, body []byte, urls []string) answer {
	var r baiduReply
	if json.Unmarshal(body, &r) != nil {
		return means(general, "")
	}
	switch {
	case status == http.StatusOK && r.Success != nil && r.Error == 0:
		return r.receipt(urls)
	case r.Message == "over quota" && len(urls) == 1:
		return means(spent, r.Message)
	case r.Message == "over quota", strings.Contains(r.Message, "urls are allowed once"):
		return means(oversize, r.Message) // Baidu does not say how many would fit
	case r.Message == "token is not valid":
		return means(denied, r.Message).advise("check HEED_BAIDU_TOKEN against the site's page at ziyuan.baidu.com")
	case r.Message == "site error", r.Message == "site init fail":
		return means(denied, r.Message).advise(adviceBaiduSite)
	case r.Error >= 500:
		return means(faulty, r.Message)
	default:
		return means(general, r.Message)
	}
}

// receipt reads a 200, which may have accepted nothing.
func (r baiduReply) receipt(urls []string) answer {
	a := means(taken, "")
	if r.Remain != nil {
		a.left = max(*r.Remain, 0)
	}
	reasons := map[string]string{} // by key, in case Baidu spells a URL its own way
	for _, text := range r.NotSameSite {
		reasons[keyOf(text)] = "not_same_site"
	}
	for _, text := range r.NotValid {
		reasons[keyOf(text)] = "not_valid"
	}
	a.rejected = map[string]string{}
	for _, text := range urls {
		if reason, ok := reasons[keyOf(text)]; ok {
			a.rejected[text] = reason
		}
	}
	switch {
	case *r.Success+len(a.rejected) >= len(urls):
	case *r.Success > 0 || len(a.rejected) > 0:
		a.short = true
	case a.left == 0:
		a.meaning = spent
	default:
		return means(tainted, "success 0, and no reason").advise(adviceBaiduSite)
	}
	return a
}

func keyOf(text string) string {
	u, _ := site.ParseURL(text) // what is no URL matches none that was sent
	return u.Key()
}

package verdict

import (
	"net/http"
	"slices"
	"strings"
	"testing"
)

// envelopes are bodies of a 200, by what they mean. A label that starts with a
// method holds for that method alone. The labels are model-labelled.
var envelopes = map[string][]string{
	"data": {
		`{"status":"1","info":"OK","infocode":"10000"}`, `{"status":"1","info":"OK","infocode":"10000","count":"0","geocodes":[]}`,
		`{}`, `[]`, `"error"`, `{"ok":true}`, `{"error":null}`, `{"error":""}`, `{"error":0,"data":[1]}`, `{"error":false,"message":"fine"}`,
		`{"errors":[]}`, `{"errors":{}}`, `{"errors":false,"items":[{"index":{"status":201}}]}`, `{"error":0.03}`, `{"errors":4,"requests":90}`,
		`{"error":{"code":0,"message":""}}`, `{"errcode":"0","errmsg":"ok"}`, `{"errno":0,"errmsg":"succ"}`, `{"errMsg":"request:ok"}`,
		`{"code":0,"msg":"success"}`, `{"code":1,"msg":"好"}`, `{"code":20000,"message":"fine"}`, `{"code":1001,"message":"Order created"}`,
		`{"code":"NO","message":"Hei"}`, `{"code":"NO","name":"Norway"}`, `{"code":404,"count":7}`, `{"code":"123456"}`, `{"code":250,"message":"Queued"}`,
		`{"status":"ZERO_RESULTS","results":[]}`, `{"status":"pending","error":null}`, `{"status":"invalid","reason":"no_mx"}`,
		`{"status":"0","message":"No transactions found","result":[]}`, `{"jsonrpc":"2.0","id":1,"result":"0x1"}`, `{"jsonrpc":"2.0","id":1,"result":false}`,
		`{"id":"b1","object":"batch","status":"failed","error":{"code":"insufficient_quota"}}`,
		`{"job_id":"j","status":"failed","error":"out of memory"}`, `{"name":"operations/1","done":true,"error":{"code":429}}`,
		`{"id":9,"success":false,"message":"tests failed"}`, `{"level":"error","message":"rate limit exceeded","error":"429"}`,
		`{"valid":false,"errors":[{"message":"too short"}]}`, `{"url":"/a","error":"timeout"}`, `{"url":"/a","error_code":404}`,
		`{"message":"what is a rate limit exceeded error?"}`, `{"data":{"errors":[{"type":"RATE_LIMITED"}]}}`, `{"success":2,"failed":0}`,
		`{"Note":"buy milk"}`, `{"results":[{"id":1,"error":"x"}]}`, `[{"id":1,"error":"x"}]`, `{"data":{"pay":{"userErrors":[]}}}`,
		`{"status":{"error_code":0,"error_message":null},"data":{"a":1}}`, `{"Response":{"RequestId":"r","Total":1}}`, `<html><Code>SlowDown</Code>`,
	},
	"GET data": {
		`{"id":4,"errors":[{"type":"rate_limited"}]}`, `{"id":4,"success":false,"error":"x"}`, `{"status":"failed"}`, `{"file":"a.csv","errors":["line 3"]}`,
		`[{"error":"a"},{"error":"b"}]`, `{"success":false,"message":"2 failed","suite":"a","branch":"b","seconds":4}`,
	},
	"failed": {
		`{"status":"0","info":"INVALID_PARAMS","infocode":"20000"}`, `{"status":"0","info":"OUT_OF_SERVICE","infocode":"20800"}`,
		`{"ok":false}`, `{"Response":"False","Error":"Movie not found!"}`, `{"ok":false,"error":"missing_scope","needed":"a","provided":"b"}`, `{"success":false,"error":"no such sku","sku":"A1"}`,
		`{"status":false,"message":"no"}`, `{"error":true,"reason":"Latitude is out of range"}`, `{"error":"no such user"}`, `{"success":0,"message":"no"}`,
		`{"status":"error","message":"no"}`, `{"status":"fail","message":"private range","query":"10.0.0.1"}`, `{"stat":"fail","code":1,"message":"x"}`,
		`{"status":404,"message":"gone"}`, `{"errors":{"email":["is taken"]}}`, `{"data":{"user":null},"errors":[{"message":"x","path":["user"]}]}`,
		`{"errors":[{"message":"Cannot query field \"rateLimit\""}]}`, `{"jsonrpc":"2.0","id":7,"error":{"code":-32601,"message":"x"}}`,
		`{"result":null,"error":"x","id":7}`, `{"code":-1,"msg":"x"}`, `{"code":230002,"msg":"The bot is outside the group","data":{}}`, `{"code":1,"msg":"参数错误"}`,
		`{"retCode":10001,"retMsg":"params error","result":{},"time":1}`, `{"success":false,"errors":[{"code":7003}],"messages":[],"result":null}`,
		`{"Response":{"Error":{"Code":"InvalidParameter"},"RequestId":"r"}}`, `{"Error Message":"Invalid API call."}`, `{"error":["EQuery:Unknown asset pair"]}`,
		`{"status":"INVALID_REQUEST","results":[]}`, `{"status":"0","message":"NOTOK","result":"Error! Invalid address format"}`,
		`{"error":{"code":502,"message":"x"},"user_id":"u"}`, `{"error":"invalid_author"}`, `{"success":false,"error":"insufficient_credits","sent":3}`,
		`{"base_resp":{"status_code":2013,"status_msg":"invalid params"}}`, `[{"error":{"message":"x"}}]`, `<?xml version="1.0"?><Error><Code>InternalError</Code></Error>`,
	},
	"POST failed": {`{"status":"failed"}`, `{"saved":false,"error":"x"}`, `{"created":0,"errors":["x"]}`, `[{"success":false,"errors":[{"message":"x"}]}]`},
	"limited": {
		`{"status":"0","info":"CUQPS_HAS_EXCEEDED_THE_LIMIT","infocode":"10021"}`, `{"status":"0","info":"ACCESS_TOO_FREQUENT","infocode":"10004"}`,
		`{"ok":false,"error":"ratelimited"}`, `{"ok":false,"error_code":429,"parameters":{"retry_after":3}}`, `{"error":{"code":429}}`, `{"code":429,"msg":"x"}`,
		`{"error":"Too many requests"}`, `{"success":false,"retry_after":5}`, `{"data":{"a":null},"errors":[{"type":"RATE_LIMITED","path":["a"]}]}`,
		`{"jsonrpc":"2.0","id":1,"error":{"code":-32005,"message":"rate limit exceeded"}}`, `{"Response":{"Error":{"Code":"RequestLimitExceeded"}}}`,
		`{"status":"OVER_QUERY_LIMIT","results":[]}`, `{"status":"0","message":"NOTOK","result":"Max rate limit reached"}`, `{"Note":"Our call frequency is 5"}`,
		`{"error":{"code":"maxlag"}}`, `{"code":99991400}`, `{"error":{"error_code":9,"error_msg":"Flood control"}}`, `[{"error":{"code":429}}]`,
	},
	"bad credential": {
		`{"status":"0","info":"INVALID_USER_KEY","infocode":"10001"}`,
		`{"ok":false,"error":"invalid_auth"}`, `{"ok":false,"error":"token_revoked"}`, `{"errcode":40001,"errmsg":"x"}`, `{"code":401,"msg":"x"}`,
		`{"errors":[{"extensions":{"code":"UNAUTHENTICATED"}}]}`, `{"Response":{"Error":{"Code":"AuthFailure.SignatureExpire"}}}`, `{"code":99991663,"msg":"x"}`,
		`{"status":"REQUEST_DENIED","error_message":"x","results":[]}`, `{"status":"0","message":"NOTOK","result":"Invalid API Key"}`,
	},
	"exhausted": {
		`{"status":"0","info":"DAILY_QUERY_OVER_LIMIT","infocode":"10003"}`,
		`{"error":{"code":402,"message":"x"}}`, `{"error":{"type":"insufficient_quota"}}`, `{"success":false,"error":{"code":104,"type":"usage_limit_reached"}}`,
		`{"Information":"The limit is 25 requests per day."}`, `{"status":"OVER_DAILY_LIMIT"}`,
	},
	"partly": {
		`{"data":{"a":1,"b":null},"errors":[{"message":"x"}]}`, `{"data":[1],"errors":[{"extensions":{"code":"UNAUTHENTICATED"}}]}`,
		`{"results":[1],"error":"one shard timed out"}`, `{"errors":[{"message":"cut sh`,
	},
	"POST partly": {
		`{"id":"j","errors":["row 2"]}`, `{"imported":2,"errors":["row 2"]}`, `{"id":4,"success":false,"error":"x"}`, `{"data":{"pay":{"userErrors":[{"message":"x"}]}}}`,
		`{"errors":true,"items":[{"index":{"_id":"1","status":400,"error":{"type":"x"}}}]}`, `{"responses":[{"id":"1","status":200},{"id":"2","status":404}]}`,
		`[{"jsonrpc":"2.0","id":1,"result":5},{"jsonrpc":"2.0","id":2,"error":{"code":-1}}]`, `{"results":[{"id":1},{"success":false,"error":"x"}]}`,
	},
	"partly limited": {`{"results":[1],"errors":[{"type":"rate_limited"}]}`, `{"data":null,"errors":[{"type":"RATE_LIMITED","path":["pay","receipt"]}]}`},
	"POST partly limited": {
		`{"success":false,"error":"rate_limited","sent":3}`, `{"errors":true,"items":[{"index":{"status":201}},{"index":{"status":429,"error":{"type":"x"}}}]}`,
		`{"responses":[{"id":"1","status":200},{"id":"2","status":429,"headers":{"Retry-After":"4"}}]}`, `[{"id":1},{"error":"rate_limited"}]`,
	},
}

func label(v Verdict) string {
	switch {
	case v.Kind == OK && v.HasData:
		return "partly"
	case v.Kind == OK:
		return "data"
	case v.Kind == Limited && v.HasData:
		return "partly limited"
	case v.BadCredential:
		return "bad credential"
	case v.Exhausted:
		return "exhausted"
	case v.Kind == Rejected:
		return "failed"
	}
	return string(v.Kind)
}

func readSuccess(method string, status int, body string) Verdict {
	resp := response(status, "")
	resp.Request = &http.Request{Method: method}
	return Read(resp, []byte(body), now)
}

func TestEnvelopes(t *testing.T) {
	for want, bodies := range envelopes {
		methods := []string{"GET", "POST"}
		if method, rest, _ := strings.Cut(want, " "); slices.Contains(methods, method) {
			methods, want = []string{method}, rest
		}
		for _, method := range methods {
			for _, body := range bodies {
				if got := label(readSuccess(method, 200, body)); got != want {
					t.Errorf("%s %s: got %s, want %s", method, body, got, want)
				}
			}
		}
	}
}

func TestNoCutMakesAnAppliedWriteLookRefused(t *testing.T) {
	for _, body := range slices.Concat(envelopes["data"], envelopes["partly limited"], envelopes["POST partly limited"]) {
		for end := range len(body) {
			if got := label(readSuccess("POST", 200, body[:end])); got == "limited" || got == "exhausted" || got == "bad credential" {
				t.Errorf("%s: %s", body[:end], got)
			}
		}
	}
	if v := readSuccess("POST", 201, `{"error":"rate_limited"}`); !v.HasData {
		t.Errorf("a 201 created something: %+v", v)
	}
}

func TestMessage(t *testing.T) {
	for body, want := range map[string]string{
		`{"error":{"type":"x","message":"No such\n  model"}}`:      "No such model",
		`{"title":"Bad request","detail":"age is negative"}`:       "age is negative",
		`{"error":"invalid_grant","error_description":"Used up."}`: "Used up.",
		`{"error":"suspended"}`:                                    "suspended",
		`[{"message":"first"},{"message":"second"}]`:               "first",
		`{"errors":{"email":["is taken"]}}`:                        `{"email":["is taken"]}`,
		`<Error><Message>A &amp; B</Message></Error>`:              "A & B",
		`{"n":1,"email":["is taken"]}`:                             "email: is taken",
		`{"time":"1 May","problem":"too old"}`:                     "problem: too old",
		`<error><message>Bad zip</message></error>`:                "Bad zip",
		"go away\n":    "go away",
		"\x89PNG\x00":  "",
		`<p>Sorry</p>`: "",
		strings.Repeat("a", 290) + " sk-0123456789abcdef": strings.Repeat("a", 290) + " …",
	} {
		buffer := []byte(body)
		v := Read(response(400, ""), buffer, now)
		if clear(buffer); v.Message != want {
			t.Errorf("%s: got %q, want %q", body, v.Message, want)
		}
	}
}

func TestEveryVendorRowIsWhole(t *testing.T) {
	meanings := []Meaning{MeansLimited, MeansRetryAlone, MeansFailure, MeansExhausted, MeansBadCredential, MeansWait}
	for _, c := range vendors() {
		if c.Source == "" || !slices.Contains(meanings, c.Means) || c.Path+c.Header+c.Contains == "" {
			t.Errorf("%+v", c)
		}
	}
}

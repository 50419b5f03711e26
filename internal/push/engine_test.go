package push

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/push/pushtest"
	"github.com/heed/heed/job"
)

func TestTenADayAllGetInWithoutARefusal(t *testing.T) {
	forEngines(t, withQuota, 10, func(r *rig) {
		for left := 300; left > 270; left -= 10 {
			r.push(job.Deferred, left-10, pushtest.Sitemap(300))
			r.accepted(pushtest.Pages(left, left-9)...)
			r.nextDay(10)
		}
		if state := r.State(); state.Refusals != 0 || state.Requests != 6 {
			r.Errorf("%d requests, %d refused", state.Requests, state.Refusals)
		}
	})
}

func TestASpentQuotaIsAWaitUntilTheEnginesMidnight(t *testing.T) {
	for engine, wait := range map[*Engine]time.Duration{&Baidu: 16 * time.Hour, &Bing: 24 * time.Hour} {
		for daily := range 2 { // spent already, and spent by this run
			withRig(t, *engine, daily, func(r *rig) {
				want := time.Now().Add(wait)
				first := r.push(job.Deferred, 2-daily, pageA, pageB)
				requests := r.State().Requests
				time.Sleep(time.Hour)
				second := r.push(job.Deferred, 3-daily, pageC)
				for _, got := range []Result{first, second} {
					if late := got.ResumeAt.Sub(want); late < 0 || late > time.Minute || got.Failed+got.Errors > 0 {
						r.Errorf("%s: come back at %v, want %v; %+v", engine.Name, got.ResumeAt, want, got.Progress)
					}
				}
				logged := slices.ContainsFunc(r.events, func(e heed.Event) bool { return e.Basis == basisQuota && e.Wait > 0 && e.Batch != "" })
				if r.State().Requests != requests || !logged {
					r.Errorf("%s: a run inside the wait made %d requests; events %+v", engine.Name, r.State().Requests-requests, r.events)
				}
			})
		}
	}
}

func TestTheResetGoesByTheEnginesClock(t *testing.T) {
	withRig(t, Baidu, 0, func(r *rig) {
		r.Change(func(s *pushtest.State) { s.Now = time.Date(2000, 1, 1, 15, 0, 0, 0, time.UTC) })
		if wait := time.Until(r.push(job.Deferred, 1, pageA).ResumeAt); wait.Round(time.Minute) != time.Hour {
			r.Errorf("the wait is %v", wait)
		}
	})
}

func TestUsingTheLastOfTheQuotaOnTheLastURLIsSuccess(t *testing.T) {
	forEngines(t, withQuota, 2, func(r *rig) {
		r.push("", 0, pageA, pageB)
		r.push("", 0, pageA, pageB)
		r.push(job.Deferred, 1, pageC)
		if r.State().Refusals != 0 {
			r.Error("a request went into the wait")
		}
	})
}

func TestABatchShrinksWhenOthersUseTheQuota(t *testing.T) {
	forEngines(t, withQuota, 10, func(r *rig) {
		r.Next(nil, func(w http.ResponseWriter, req *http.Request, engine http.Handler) {
			r.Change(func(s *pushtest.State) { s.Daily -= 4 })
			engine.ServeHTTP(w, req)
		})
		r.push(job.Deferred, 294, pushtest.Sitemap(300))
		if r.accepted(pushtest.Pages(300, 295)...); r.State().Refusals != 1 {
			r.Errorf("%d refusals", r.State().Refusals)
		}
	})
}

func TestBaiduWithAnUnhelpfulRemain(t *testing.T) {
	for _, remain := range []string{``, `"remain":1,`, `"remain":99999,`} {
		withRig(t, Baidu, 10, func(r *rig) {
			r.Next(slices.Repeat([]pushtest.Fault{func(w http.ResponseWriter, req *http.Request, engine http.Handler) {
				before, reply := r.State().Daily, httptest.NewRecorder()
				if engine.ServeHTTP(reply, req); reply.Code == http.StatusOK {
					fmt.Fprintf(w, `{%s"success":%d}`, remain, before-r.State().Daily)
				} else {
					pushtest.Answer(reply.Code, reply.Body.String())(w, req, nil)
				}
			}}, 30)...)
			r.push(job.Deferred, 290, pushtest.Sitemap(300))
			r.accepted(pushtest.Pages(300, 291)...)
		})
	}
}

func TestBatchesKeepToTheEnginesSizeAndTheMonthlyQuota(t *testing.T) {
	for engine, want := range map[*Engine][]int{&Baidu: {1, 2000, 99}, &Bing: {500, 500, 100}, &IndexNow: {10_000, 100}} {
		withRig(t, *engine, 5000, func(r *rig) {
			r.Change(func(s *pushtest.State) { s.Monthly = 1100 })
			switch engine {
			case &Baidu:
				r.push("", 0, pushtest.Pages(1, 2100)...)
			case &Bing:
				r.push(job.Deferred, 1000, pushtest.Pages(1, 2100)...)
			default:
				r.push("", 0, pushtest.Pages(1, 10_100)...)
			}
			if got := r.State().Batches; !slices.Equal(got, want) {
				r.Errorf("%s: batches of %v, want %v", engine.Name, got, want)
			}
		})
	}
}

func TestALimitDefersTheWholeRunAtOnce(t *testing.T) {
	bingSays := func(code int, message string) pushtest.Fault {
		return pushtest.Answer(400, fmt.Sprintf(`{"ErrorCode":%d,"Message":"ERROR!!! %s"}`, code, message))
	}
	const exceeded = "You have exceeded your daily url submission quota : 100"
	for name, c := range map[string]struct {
		engine  Engine
		refusal pushtest.Fault
		atLeast time.Duration
	}{
		"a short Retry-After": {IndexNow, pushtest.Answer(429, "", "Retry-After", "2"), 2 * time.Second},
		"a bare 429":          {IndexNow, pushtest.Answer(429, ""), throttlePause / 2},
		"a new key":           {IndexNow, pushtest.Answer(403, `{"errorCode":"SiteVerificationNotCompleted"}`), verificationPause / 2},
		"Baidu behind a CDN":  {Baidu, pushtest.Answer(429, "", "Retry-After", "600"), 10 * time.Minute},
		"ThrottleUser":        {Bing, bingSays(4, "ThrottleUser"), throttlePause / 2},
		"ThrottleHost":        {Bing, bingSays(5, "ThrottleHost"), throttlePause / 2},
		"ThrottleIP":          {Bing, bingSays(17, "ThrottleIP"), throttlePause / 2},
		"quota as code 2":     {Bing, bingSays(2, exceeded), 24 * time.Hour},
		"quota as code 8":     {Bing, bingSays(8, exceeded), 24 * time.Hour},
		"none remaining":      {Bing, bingSays(8, "Quota remaining for today: 0, Submitted: 3"), 24 * time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, c.engine, 100, func(r *rig) {
				faults, start := []pushtest.Fault{c.refusal}, time.Now()
				if c.engine.Name == "bing" {
					faults = []pushtest.Fault{nil, c.refusal}
				}
				r.Next(faults...)
				got := r.push(job.Deferred, 3, pageA, pageB, pageC)
				r.push(job.Deferred, 3)
				if r.State().Requests != len(faults) || time.Since(start) > time.Second || got.ResumeAt.Sub(start) < c.atLeast {
					r.Errorf("%d requests in %v; come back in %v", r.State().Requests, time.Since(start), got.ResumeAt.Sub(start))
				}
				time.Sleep(time.Until(got.ResumeAt))
				r.push("", 0)
				r.accepted(pageA, pageB, pageC)
			})
		})
	}
}

func TestRejectedURLsAreNamedAndNotSentAgain(t *testing.T) {
	forEngines(t, Engines, 100, func(r *rig) {
		pages := pushtest.Pages(40, 1)
		bad := []string{pages[0], pages[1], pages[17]}
		r.Change(func(s *pushtest.State) { s.Invalid = bad })
		if got := r.push("", 0, pushtest.Sitemap(40)); got.Done != 37 || got.Failed != 3 {
			r.Errorf("got %+v", got.Counts)
		}
		r.warnedOf(bad...)
		requests := r.State().Requests
		r.push("", 0, bad[0]+" 1999-12-31")
		var listed []string
		err := Rejected(r.cfg, func(url, _ string) { listed = append(listed, url) })
		if state := r.State(); err != nil || len(listed) != 3 || len(state.Accepted) != 37 || state.Requests != requests || requests > 25 {
			r.Errorf("listed %q, %v; %d accepted in %d requests, then %d", listed, err, len(state.Accepted), requests, state.Requests)
		}
	})
}

func TestA200ThatAcceptedLessIsNotSuccess(t *testing.T) {
	withRig(t, Baidu, 10, func(r *rig) {
		r.Next(
			pushtest.Answer(200, `{"remain":10,"success":0,"not_same_site":["https://www.example.test/新闻"]}`),
			pushtest.Answer(200, `{"remain":9,"success":1}`)) // of three
		got := r.push("", 0, pushtest.Site+"/新闻", pageA, pageB, pageC)
		if r.warnedOf("not_same_site", "partly counted"); got.Failed != 1 {
			r.Errorf("got %+v", got.Counts)
		}
		r.accepted(pageA, pageB, pageC)
	})
}

func TestAFaultOfTheWholeSiteCostsNoURL(t *testing.T) {
	for name, c := range map[string]struct {
		engine Engine
		reply  pushtest.Fault
		want   job.Reason
	}{
		"bad token":        {Baidu, pushtest.Answer(401, `{"error":401,"message":"token is not valid"}`), job.BadCredential},
		"unverified site":  {Baidu, pushtest.Answer(400, `{"error":400,"message":"site error"}`), job.BadCredential},
		"an echoed token":  {Baidu, pushtest.Answer(400, `{"error":400,"message":"what is `+pushtest.Token+`?"}`), job.Review},
		"an empty 200":     {Baidu, pushtest.Answer(200, ""), job.Review},
		"a redirect":       {Baidu, pushtest.Answer(302, "", "Location", "/login"), job.Review},
		"bad key":          {Bing, pushtest.Answer(400, `{"ErrorCode":3,"Message":"ERROR!!! InvalidApiKey"}`), job.BadCredential},
		"a general code 8": {Bing, pushtest.Answer(400, `{"ErrorCode":8,"Message":"ERROR!!! InvalidParameter"}`), job.Review},
		"no key file":      {IndexNow, pushtest.Answer(403, ""), job.BadCredential},
		"forbidden":        {IndexNow, pushtest.Answer(403, `{"errorCode":"UserForbiddedToAccessSite"}`), job.BadCredential},
		"422 for all":      {IndexNow, pushtest.Answer(422, ""), job.Review},
		"a web page":       {IndexNow, pushtest.Answer(200, "<html>Sign in"), job.Review},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, c.engine, 100, func(r *rig) {
				r.Next(slices.Repeat([]pushtest.Fault{c.reply}, 100)...)
				got := r.push(c.want, 50, pushtest.Sitemap(50))
				if r.State().Requests > 4 || strings.Contains(got.Cause.Error(), pushtest.Token) {
					r.Errorf("%d requests: %v", r.State().Requests, got.Cause)
				}
				r.Next()
				r.push("", 0)
				r.accepted(pushtest.Pages(50, 1)...)
			})
		})
	}
}

func TestPassingErrorsDoNotDeferARun(t *testing.T) {
	internal := pushtest.Answer(500, `{"error":500,"message":"internal error, please try later"}`)
	forEngines(t, Engines, 100, func(r *rig) {
		r.Next(internal, internal, nil, internal)
		r.push("", 0, pageA, pageB)
		r.accepted(pageA, pageB)
	})
	withRig(t, Bing, 100, func(r *rig) {
		r.Next(nil, pushtest.Answer(400, `{"ErrorCode":1,"Message":"ERROR!!! InternalError"}`))
		r.push("", 0, pageA)
	})
}

// drop loses a request on its way in.
func drop(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

func TestAnOutageDefersTheRun(t *testing.T) {
	for _, fault := range []pushtest.Fault{pushtest.Answer(502, ""), drop} {
		forEngines(t, Engines, 100, func(r *rig) {
			r.Next(slices.Repeat([]pushtest.Fault{fault}, 100)...)
			start := time.Now()
			got := r.push(job.Deferred, 2, pageA, pageB)
			if time.Since(start) > time.Minute || !got.ResumeAt.After(time.Now()) || strings.Contains(got.Cause.Error(), pushtest.Token) {
				r.Errorf("after %v: come back at %v: %v", time.Since(start), got.ResumeAt, got.Cause)
			}
			r.Next()
			time.Sleep(time.Hour)
			r.push("", 0)
			r.accepted(pageA, pageB)
		})
	}
}

func TestALostReplyCostsNoURLAndNotTomorrowsQuota(t *testing.T) {
	withRig(t, Baidu, 10, func(r *rig) {
		r.Next(nil, pushtest.LoseReply)
		const doubtful = 9
		r.push(job.Deferred, 10+doubtful, pushtest.Sitemap(20))
		r.warnedOf("no answer")
		r.accepted(pushtest.Pages(20, 11)...)

		r.nextDay(10)
		r.push(job.Deferred, doubtful)
		r.accepted(pushtest.Pages(10, 1)...)

		r.nextDay(10) // nothing proved that they arrived
		r.push("", 0)
		r.accepted(pushtest.Pages(10+doubtful, 11)...)
	})
}

func TestBingsQuotaSettlesALostReply(t *testing.T) {
	for _, daily := range []int{3, 100} {
		for _, fault := range []pushtest.Fault{pushtest.LoseReply, drop} {
			withRig(t, Bing, daily, func(r *rig) {
				r.Next(nil, fault)
				r.push("", 0, pageA, pageB, pageC)
				r.accepted(pageA, pageB, pageC)
			})
		}
	}
}

func TestLostRepliesDoNotUseUpTheQuota(t *testing.T) {
	withRig(t, Baidu, 10, func(r *rig) {
		r.Next(slices.Repeat([]pushtest.Fault{pushtest.LoseReply}, 100)...)
		r.push(job.Deferred, 2, pageA, pageB)
		r.accepted(pageA, pageA)
	})
	withRig(t, Bing, 10, func(r *rig) {
		r.Next(slices.Repeat([]pushtest.Fault{nil, drop}, 100)...)
		if r.push(job.Deferred, 2, pageA, pageB); r.State().Requests > 5 {
			r.Errorf("%d requests", r.State().Requests)
		}
	})
}

func TestKeyLocationLimitsWhatIsSent(t *testing.T) {
	withRig(t, IndexNow, 0, func(r *rig) {
		r.cfg.KeyLocation = pushtest.Site + "/news/key.txt"
		r.push("", 0, pageA, pushtest.Pages(1, 1)[0])
		r.warnedOf("not under the folder")
		r.accepted(pushtest.Pages(1, 1)...)
	})
}

func FuzzReplies(f *testing.F) {
	f.Add(200, `{"remain":8,"success":1,"not_valid":["`+pageA+`"]}`)
	f.Add(200, `{"d":{"DailyQuota":10,"MonthlyQuota":-1}}`)
	f.Add(400, `{"ErrorCode":8,"Message":"ERROR!!! Quota remaining for today: 1, Submitted: 2"}`)
	f.Fuzz(func(t *testing.T, status int, body string) {
		c, urls := new(Config), []string{pageA, pageB}
		for _, x := range []exchange{submitToBaidu(c, urls), submitToBing(c, urls), askBingQuota(c), submitToIndexNow(c, urls)} {
			if a := x.read(status, []byte(body)); a.left < unknown || a.meaning == taken && status/100 != 2 || len(a.rejected) > len(urls) {
				t.Errorf("%s: %d %q is read as %+v", x.url, status, body, a)
			}
		}
	})
}

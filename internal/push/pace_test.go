package push

import (
	"testing"
	"time"

	"github.com/heed/heed/internal/push/pushtest"
)

func TestThrottlesTeachNoPaceThatDefersALaterRun(t *testing.T) {
	for _, refusal := range []pushtest.Fault{pushtest.Answer(429, ""), pushtest.Answer(429, "", "Retry-After", "60")} {
		for _, rest := range []time.Duration{0, 24 * time.Hour} {
			forEngines(t, withQuota, 1_000_000, func(r *rig) {
				r.cfg.Engine.maxBatch = 2
				for range 5 {
					r.Next(nil, nil, nil, refusal)
					result, err := Run(r.Context(), r.config(pushtest.Sitemap(80)))
					if err != nil || result.Refusals != 1 {
						r.Errorf("a run ended before it was refused: %v, %v", result.Cause, err)
					}
					time.Sleep(time.Until(result.ResumeAt))
				}
				r.Next()
				time.Sleep(rest)
				r.push("", 0)
			})
		}
	}
}

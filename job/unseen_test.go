package job_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/heed/heed/job"
)

func TestAWriteThatGoesRoundTheJobStopsIt(t *testing.T) {
	for name, send := range map[string]func(context.Context, *fixture, []byte) (*http.Response, error){
		"another client": func(ctx context.Context, f *fixture, data []byte) (*http.Response, error) {
			return f.RoundTrip(f.request(ctx, data))
		},
		"another context": func(_ context.Context, f *fixture, data []byte) (*http.Response, error) {
			return f.transport.RoundTrip(f.request(context.Background(), data))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, f *fixture) {
				f.rows = rows(200, "%d POST api/%[1]d")
				f.Handle = func(ctx context.Context, task *job.Task) job.Outcome {
					resp, err := send(ctx, f, task.Data)
					return job.Judge(resp, err, task.Report)
				}
				s := f.run()
				if s.Reason != job.Review || !strings.Contains(s.Cause.Error(), "handler's context") || s.Pending == 0 || s.Done != len(f.sent) {
					t.Fatalf("%d sent: %+v", len(f.sent), s)
				}
				f.Handle = f.handle
				equal(t, "done once mended", f.run().Done, 200)
				equal(t, "sent once mended", len(f.sent), s.Pending)
			})
		})
	}
}

package anqicms

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime/multipart"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/job"
)

const (
	apiPath         = "/api/import/"
	archiveRoute    = apiPath + "archive"
	categoriesRoute = apiPath + "categories"
	sitemapRoute    = apiPath + "sitemap"
	uploadRoute     = "/attachment/upload"

	maxReply = 16 << 20
	// The site does not read a urlencoded body of over 10 MiB. Encoding can triple a form's size.
	maxURLEncoded = 3 << 20
)

// The messages that tell the site's failures apart, all of which have status
// 200 and code -1. They are in Chinese unless the request asks for English.
var (
	badTokenMessages  = []string{"Token错误", "Token error"}
	missMessages      = []string{"文档不存在", "Document does not exist"}
	duplicateMessages = []string{
		"文档标题重复，不允许重复导入", "Document title is repeated, duplicate import is not allowed",
		"文档重复，不允许重复导入", "Document is repeated, duplicate import is not allowed",
		"文档ID重复，不允许重复导入", "Document ID is repeated, duplicate import is not allowed",
	}
	// These come before the site looks for duplicates, and before it writes.
	invalidMessages = []string{
		"请选择一个栏目", "Please select a column", "未定义模型", "Undefined model",
		"请填写文章标题", "Please fill in the article title", "请填写文章内容", "Please fill in the article content",
	}
)

// ErrBadToken is the site's refusal of the token.
var ErrBadToken = errors.New("the site refused the token: copy it from the content import API page of the site's admin panel into HEED_ANQICMS_TOKEN")

// A Site is the import API of one AnQiCMS site.
type Site struct {
	URL   *url.URL // from [ParseURL]
	ID    string   // picks one of an installation's sites, unless empty
	Token string
	// Transport must be a [heed.Transport] with [Hook], or lead to one.
	Transport http.RoundTripper

	ahead time.Duration // how far its clock was ahead of ours at its last reply
}

// now returns the time on the site's clock, up to a second early.
func (s *Site) now() time.Time { return time.Now().Add(s.ahead) }

// ParseURL reads a site's address: its home page's, or one of the import API's.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("give the site's address with its scheme, such as https://www.example.com")
	}
	if u.RawQuery != "" {
		return nil, errors.New("give the site's address with no query: the token goes in HEED_ANQICMS_TOKEN, and site_id in --site-id")
	}
	prefix, _, _ := strings.Cut(u.Path+"/", apiPath)
	return &url.URL{Scheme: u.Scheme, User: u.User, Host: strings.ToLower(u.Host), Path: strings.TrimRight(prefix, "/")}, nil
}

// name identifies the site, with no secret.
func (s *Site) name() string { return secret.Origin(s.URL) + s.URL.Path + "#" + s.ID }

// A request is one for a route of the API: a GET, or with a form or a file a POST.
type request struct {
	route       string
	query, form url.Values
	fileName    string
	file        []byte
	repeatable  bool
}

// Sample returns a request like those of an import.
func (s *Site) Sample(ctx context.Context) (*http.Request, error) {
	return s.build(ctx, request{route: archiveRoute})
}

func (s *Site) build(ctx context.Context, r request) (*http.Request, error) {
	all := url.Values{"token": {s.Token}}
	maps.Copy(all, r.query)
	if s.ID != "" {
		all.Set("site_id", s.ID)
	}
	u := *s.URL
	u.Path, u.RawQuery, u.User = u.Path+r.route, all.Encode(), nil

	method, header := http.MethodGet, http.Header{"User-Agent": {"heed"}} // the limiter may drop a request with none
	var body io.Reader
	if r.form != nil || r.fileName != "" {
		encoded, contentType := r.encode()
		method, body = http.MethodPost, bytes.NewReader(encoded)
		header.Set("Content-Type", contentType)
	}
	req, err := http.NewRequestWithContext(ctx, method, u.String(), body)
	if err != nil {
		return nil, secret.Error(err)
	}
	req.Header = header
	if user := s.URL.User; user != nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	return req, nil
}

func (r request) encode() (body []byte, contentType string) {
	if encoded := r.form.Encode(); len(encoded) <= maxURLEncoded && r.fileName == "" {
		return []byte(encoded), "application/x-www-form-urlencoded"
	}
	var buffer bytes.Buffer
	w := multipart.NewWriter(&buffer)
	for name, values := range r.form {
		for _, value := range values {
			_ = w.WriteField(name, value) // to memory, which cannot fail
		}
	}
	if r.fileName != "" {
		part, _ := w.CreateFormFile("file", r.fileName)
		_, _ = part.Write(r.file)
	}
	_ = w.Close()
	return buffer.Bytes(), w.FormDataContentType()
}

// A reply is an answer of the import code. HTTP 200 says nothing; Code does.
type reply struct {
	Code *int            `json:"code"`
	Msg  string          `json:"msg"`
	Data json.RawMessage `json:"data"`
}

// call makes one request, and follows no redirect, since the token would go along.
// The outcome is Done only if the import code answered and took the token.
func (s *Site) call(ctx context.Context, what request) (reply, job.Outcome) {
	call := heed.CallFrom(ctx)
	call.Fresh, call.Report = true, cmp.Or(call.Report, new(heed.Report))
	call.Repeatable, call.Patient = what.repeatable, true
	req, err := s.build(heed.WithCall(ctx, call), what)
	if err != nil {
		return reply{}, job.Outcome{State: job.Failed, Err: err}
	}
	resp, err := s.Transport.RoundTrip(req)
	o := job.Judge(resp, err, *call.Report)
	var r reply
	if err == nil {
		defer resp.Body.Close()
		if date, err := http.ParseTime(resp.Header.Get("Date")); err == nil {
			s.ahead = time.Until(date)
		}
		r, o = s.read(resp, o)
	}
	o.Attempts = 0 // an item's attempts are the writes of its document
	if o.Err != nil {
		o.Err = secret.Error(o.Err)
	}
	return r, o
}

func (s *Site) read(resp *http.Response, o job.Outcome) (reply, job.Outcome) {
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	var r reply
	switch status := resp.StatusCode; {
	case status >= 300 && status < 400:
		return r, unanswered(o, resp, redirected(resp))
	case o.State == job.Failed && isBan(status, body): // its text came too late for the hook
		o.State, o.Reason, o.RetryAt = job.Pending, job.Deferred, time.Now().Add(banLength)
	case o.State != job.Done:
	case err != nil:
		return r, unanswered(o, resp, fmt.Errorf("the reply was cut short: %w", err))
	case json.Unmarshal(body, &r) != nil || r.Code == nil:
		return reply{}, unanswered(o, resp, errors.New("the reply was not the import API's"))
	case slices.Contains(badTokenMessages, r.Msg):
		o.State, o.Reason, o.Err = job.Pending, job.BadCredential, ErrBadToken
	}
	if len(s.Token) >= 8 {
		r.Msg = strings.ReplaceAll(r.Msg, s.Token, "***")
	}
	return r, o
}

// unanswered makes a read a failure, and a write uncertain.
func unanswered(o job.Outcome, resp *http.Response, err error) job.Outcome {
	o.State, o.Err = job.Failed, err
	if resp.Request.Method == http.MethodPost {
		o.State = job.Uncertain
	}
	return o
}

func redirected(resp *http.Response) error {
	to, err := resp.Location()
	switch {
	case err != nil:
		return fmt.Errorf("the reply was %d, a redirect to nowhere", resp.StatusCode)
	case strings.HasSuffix(to.Path, "/install"):
		return errors.New("the site has not been installed yet: open it in a browser first")
	}
	return fmt.Errorf("the site redirects to %s: give its final address as --url", secret.Origin(to))
}

// refusal is the error for a reply whose code is not that of success.
func (r reply) refusal() error { return fmt.Errorf("the site answered %.300q", r.Msg) }

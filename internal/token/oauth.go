package token

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/display"
	"github.com/heed/heed/internal/secret"
	"github.com/heed/heed/internal/wire"
)

// A Client is an OAuth 2 client. With a RefreshToken it uses that, and otherwise its own credentials.
type Client struct {
	URL          *url.URL // of the token endpoint
	ID, Secret   string
	Scopes       []string
	Params       url.Values
	RefreshToken string // as the user gave it, before any rotation
}

// FromOAuth returns a client's tokens. It asks for them through transport, and shares them with other processes through dir.
func FromOAuth(name string, c Client, transport *heed.Transport, dir string) *Source {
	identity := []string{c.URL.String(), c.ID, c.RefreshToken}
	if c.RefreshToken == "" {
		identity = append(identity, c.Secret, strings.Join(c.Scopes, " "), c.Params.Encode())
	}
	e := &endpoint{Client: c, transport: transport, file: newFile(dir, identity), inBody: c.Secret == ""}
	return newSource(name, e.issue, c.URL.String(), c.ID)
}

// An endpoint issues one client's tokens, one at a time.
type endpoint struct {
	Client
	transport *heed.Transport
	file      file
	inBody    bool // the client's id and secret go there, and not in a header
}

// issue takes a token that another process has got, or else gets one for them all.
func (e *endpoint) issue(ctx context.Context, old string) (_ grant, borrowed bool, _ error) {
	refreshes := e.RefreshToken != ""
	unlock, err := e.file.lock(ctx)
	if err == nil {
		defer unlock()
	} else if ctx.Err() != nil {
		return grant{}, false, &wire.TokenError{Err: errors.New("another process is slow to renew it")}
	}
	var kept record
	if err == nil {
		kept, err = e.file.read()
	}
	if kept.Access != "" && kept.Access != old && !passed(kept.RenewAt) {
		return kept.grant, true, nil
	}
	if refreshes {
		// The request may use up the refresh token, so its successor must have a place, and its reply be heard out.
		if err == nil {
			err = e.file.write(kept)
		}
		if err != nil {
			return grant{}, false, fmt.Errorf("a new refresh token could not be kept (%w): set HEED_HOME to a folder that you can write to", err)
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), patience)
		defer cancel()
	}
	e.inBody = e.inBody || kept.InBody
	if kept, err = e.ask(ctx, cmp.Or(kept.Refresh, e.RefreshToken)); err != nil {
		return grant{}, false, err
	}
	if err := e.file.write(kept); err != nil && refreshes {
		return grant{}, false, fmt.Errorf("the new refresh token could not be kept (%w): see to the disk, and sign in again", err)
	}
	return kept.grant, false, nil
}

// ask asks for a token. Servers differ in where they want the client's secret, and
// the library's own way to find out would ask twice after any error, a limit too.
func (e *endpoint) ask(ctx context.Context, refresh string) (record, error) {
	var report heed.Report
	ctx = context.WithValue(ctx, oauth2.HTTPClient, &http.Client{
		Transport:     e.transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	})
	// The scope is its own, since the call that wants the token holds a place in the API's. If
	// a reply is lost, asking again is all that can be done, even with a refresh token that rotates.
	scope := fmt.Sprintf("%s#%x", secret.Origin(e.URL), digest("endpoint", []string{e.ID})[:6])
	ctx = heed.WithCall(ctx, heed.Call{Scope: scope, Batch: "token", MaxWait: heed.NoWait, Repeatable: true, Report: &report})

	asked := time.Now()
	t, err := e.request(ctx, refresh)
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok && e.Secret != "" && advice[refusal.ErrorCode] == "" && report.RetryAt.IsZero() {
		e.inBody = !e.inBody
		t, err = e.request(ctx, refresh)
	}
	if err != nil {
		return record{}, e.explain(err, &report, refresh)
	}
	life := lifeOf(t.AccessToken)
	if !t.Expiry.IsZero() {
		life = time.Until(t.Expiry)
	}
	return record{lasting(t.AccessToken, asked, life), t.RefreshToken, e.inBody}, nil
}

func (e *endpoint) request(ctx context.Context, refresh string) (*oauth2.Token, error) {
	style := oauth2.AuthStyleInHeader
	if e.inBody {
		style = oauth2.AuthStyleInParams
	}
	if e.RefreshToken == "" {
		c := clientcredentials.Config{ClientID: e.ID, ClientSecret: e.Secret, TokenURL: e.URL.String(), Scopes: e.Scopes, EndpointParams: e.Params, AuthStyle: style}
		return c.Token(ctx)
	}
	c := oauth2.Config{ClientID: e.ID, ClientSecret: e.Secret, Endpoint: oauth2.Endpoint{TokenURL: e.URL.String(), AuthStyle: style}}
	return c.TokenSource(ctx, &oauth2.Token{RefreshToken: refresh}).Token()
}

// explain says what a failure means and whether it will pass, with no secret that the server may have echoed.
func (e *endpoint) explain(err error, report *heed.Report, refresh string) error {
	where := secret.Origin(e.URL)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	if d, ok := errors.AsType[*heed.DeferredError](err); ok {
		cause := fmt.Errorf("%s is closed", where)
		if d.Response != nil {
			cause = fmt.Errorf("%s answered %s", where, display.Status(d.Response.StatusCode))
		} else if d.Err != nil {
			cause = fmt.Errorf("no reply from %s: %w", where, d.Err)
		}
		return &wire.TokenError{Err: cause, RetryAt: d.Until, Basis: "token endpoint: " + d.Basis, Source: string(d.Source)}
	}
	passes := !report.RetryAt.IsZero() || errors.Is(err, context.DeadlineExceeded)
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		var echoes secret.Scrubber
		for _, value := range []string{e.Secret, e.RefreshToken, refresh} {
			echoes.Add(value)
		}
		text := where + " answered " + display.Status(refusal.Response.StatusCode)
		if refusal.ErrorCode != "" { // the verdict's message has been cleared of the header's credential
			text += fmt.Sprintf(" (%.200q)", echoes.Text(strings.TrimSuffix(refusal.ErrorCode+": "+report.Verdict.Message, ": ")))
		}
		if passes = passes || refusal.Response.StatusCode >= 500; !passes {
			text += ": " + cmp.Or(advice[refusal.ErrorCode], "check token_url, client_id and client_secret")
		}
		err = errors.New(text)
	} else if strings.HasPrefix(err.Error(), "oauth2: cannot fetch token") {
		err, passes = fmt.Errorf("the reply from %s broke off", where), true
	} else if report.Effect == heed.Answered {
		err = fmt.Errorf("the reply from %s has no access_token: check token_url", where)
	}
	if passes {
		return &wire.TokenError{Err: secret.Error(err), RetryAt: report.RetryAt, Basis: "token endpoint: " + heed.BasisOutage}
	}
	return secret.Error(err)
}

// advice is for the refusals that are not about the client itself.
var advice = map[string]string{
	"invalid_grant": "sign in again, and give the new refresh_token",
	"invalid_scope": "check scopes",
}

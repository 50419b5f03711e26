package secret

import (
	"net/url"
	"regexp"
	"strings"
)

// Origin returns u's scheme and host in lower case, without a default port or user info.
func Origin(u *url.URL) string {
	scheme, host := strings.ToLower(u.Scheme), strings.ToLower(u.Host)
	switch scheme {
	case "http", "ws":
		host = strings.TrimSuffix(host, ":80")
	case "https", "wss":
		host = strings.TrimSuffix(host, ":443")
	}
	return scheme + "://" + strings.TrimSuffix(host, ":")
}

// URL returns as much of u as is safe to log: its [Origin] and [Path].
func URL(u *url.URL) string { return Origin(u) + Path(u.EscapedPath()) }

// maxSegments bounds the length of what Path returns.
const maxSegments = 12

// Path keeps a path's version segments and common API words, and puts * for
// every other segment. No rule can tell a token from a name, so what is not
// known to be harmless is masked.
func Path(path string) string {
	segments := strings.SplitN(path, "/", maxSegments+1)
	for i, segment := range segments {
		if segment != "" && !isHarmless(segment) {
			segments[i] = "*"
		}
	}
	return strings.Join(segments, "/")
}

var version = regexp.MustCompile(`^(v\d{1,2}(\.\d{1,2})?((alpha|beta)\d?)?|\d\.\d)$`)

// isHarmless accepts a version, a word, or two words such as users.json.
func isHarmless(segment string) bool {
	first, second, dotted := strings.Cut(strings.ToLower(segment), ".")
	return isWord(first) && (!dotted || isWord(second)) || (dotted || segment[0] == 'v') && version.MatchString(segment)
}

func isWord(s string) bool { return words[s] || words[strings.TrimSuffix(s, "s")] }

var words = func() map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(wordList) {
		set[word] = true
	}
	return set
}()

// wordList leaves out words that people pick as a trial credential: test, secret, password, admin, demo.
const wordList = `
	account action activity activities add address addresses alert analytics api app application archive article
	asset assistant attachment audio auth balance batch batches billing blob board book bot branch branches bucket
	build bulk calendar campaign cancel card cart catalog categories category channel charge chat check checkout
	collection comment commit companies company completion config contact content conversation count create csv
	customer data database dataset delete deployment detail device doc document domain download draft edit email
	embedding entries entry event export feed field file folder form generate generation geocode get gist graphql
	group health history hook html image import index indexnow info inventory invoice issue item job json label
	latest limit link list location log login lookup mail me media member message meta method metric model
	moderation note notification oauth oauth2 object order org organization page payment payment_intent people php
	ping plan playlist post postmessage price product profile project public publish pull push query queue quota
	rate_limit read record ref refund release repo report repositories repository request resource response rest
	result review robots row rpc run search send sendmessage service session setting sheet site sitemap sms stat
	status statuses stream submit submiturlbatch subscription svc sync table tag task team thread ticket topic track
	transaction transcription transfer translate tree tweet txt update upload url usage user value vector version
	video webhook webmaster workflow workspace write xml`

package secret

import (
	"regexp"
	"strings"
)

// A shape is the form of one vendor's tokens.
type shape struct {
	mark    string // what such a token begins with, or such a path has in it: it spares most texts the pattern
	pattern *regexp.Regexp
	shared  bool // the limit is not the token's own, so it makes no scope
}

var valueShapes = []shape{
	{mark: "xox", pattern: regexp.MustCompile(`^xox[a-z][-.][\w.-]{10,}$`)},                    // Slack
	{mark: "xapp-", pattern: regexp.MustCompile(`^xapp-\d-[\w-]{10,}$`)},                       // Slack
	{mark: "AIza", pattern: regexp.MustCompile(`^AIza[\w-]{16,}$`)},                            // Google
	{mark: "ya29.", pattern: regexp.MustCompile(`^ya29\.[\w.-]{20,}$`)},                        // Google
	{mark: "gh", pattern: regexp.MustCompile(`^gh[pousr]_[A-Za-z0-9]{30,}$`)},                  // GitHub
	{mark: "github_pat_", pattern: regexp.MustCompile(`^github_pat_\w{30,}$`)},                 // GitHub
	{mark: "glpat-", pattern: regexp.MustCompile(`^glpat-[\w.-]{20,}$`)},                       // GitLab
	{mark: "sk_", pattern: regexp.MustCompile(`^sk_(live|test)_[A-Za-z0-9]{16,}$`)},            // Stripe
	{mark: "rk_", pattern: regexp.MustCompile(`^rk_(live|test)_[A-Za-z0-9]{16,}$`)},            // Stripe
	{mark: "sk-", pattern: regexp.MustCompile(`^sk-[\w-]*[A-Za-z0-9]{20}[\w-]*$`)},             // OpenAI, Anthropic
	{mark: "hf_", pattern: regexp.MustCompile(`^hf_[A-Za-z0-9]{30,}$`)},                        // Hugging Face
	{mark: "shp", pattern: regexp.MustCompile(`^shp(at|ca|pa|ss)_[0-9a-fA-F]{32}$`)},           // Shopify
	{mark: "SG.", pattern: regexp.MustCompile(`^SG\.[\w-]{16,}\.[\w-]{16,}$`)},                 // SendGrid
	{mark: "eyJ", pattern: regexp.MustCompile(`^eyJ[\w-]+\.eyJ[\w-]+\.[\w-]+$`), shared: true}, // a JWT, often made for one request
}

// The first group of each of these is the token.
var pathShapes = []shape{
	{mark: "/bot", pattern: regexp.MustCompile(`/bot(\d{5,}:[\w-]{20,})`)},                                   // Telegram
	{mark: "/services/T", pattern: regexp.MustCompile(`/services/T[A-Z0-9]+/B[A-Z0-9]+/([A-Za-z0-9]{16,})`)}, // Slack
	{mark: "/workflows/T", pattern: regexp.MustCompile(`/workflows/T[A-Z0-9]+/A[A-Z0-9]+/\d+/(\w{16,})`)},    // Slack
	{mark: "/triggers/T", pattern: regexp.MustCompile(`/triggers/T[A-Z0-9]+/\d+/(\w{16,})`)},                 // Slack
	{mark: "/bot/v2/hook/", pattern: regexp.MustCompile(`/bot/v2/hook/([\w-]{20,})`)},                        // Feishu
	{mark: "/IncomingWebhook/", pattern: regexp.MustCompile(`/IncomingWebhook/([0-9a-f]{32})`)},              // Teams
	{mark: "/webhooks/", pattern: regexp.MustCompile(`/webhooks/\d{17,}/([\w-]{40,})`), shared: true},        // Discord, which also limits the address
}

// vendorHeaders carry credentials, though their names alone would leave a doubt.
var vendorHeaders = map[string]bool{
	"X-Amz-Security-Token": true, "X-Consul-Token": true, "X-Figma-Token": true, "X-Finnhub-Token": true, "X-Plex-Token": true,
	"X-Postmark-Server-Token": true, "X-Riot-Token": true, "X-Subscription-Token": true, "X-Vault-Token": true,
}

// accountHeaders are no secret, but name the account whose limit a credential spends.
var accountHeaders = []string{"Stripe-Account"}

// minShaped is the length of the shortest text that has any of the shapes.
const minShaped = 15

func shapeOf(value string) *shape {
	if len(value) >= minShaped {
		for i := range valueShapes {
			if s := &valueShapes[i]; strings.HasPrefix(value, s.mark) && s.pattern.MatchString(value) {
				return s
			}
		}
	}
	return nil
}

func tokenInPath(path string) (token string, shared bool) {
	if len(path) >= minShaped {
		for _, s := range pathShapes {
			if !strings.Contains(path, s.mark) {
				continue
			}
			if match := s.pattern.FindStringSubmatch(path); match != nil {
				return match[1], s.shared
			}
		}
	}
	return "", false
}

// FindToken returns the token of a known shape that text is or, if text is an
// unescaped path, holds. It returns "" if there is none.
func FindToken(text string) string {
	if token, _ := tokenInPath(text); token != "" {
		return token
	}
	for segment := range strings.SplitSeq(text, "/") {
		if shapeOf(segment) != nil {
			return segment
		}
	}
	return ""
}

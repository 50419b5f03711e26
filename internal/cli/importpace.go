package cli

import (
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heed/heed"
	"github.com/heed/heed/internal/anqicms"
	"github.com/heed/heed/internal/display"
)

// importRates returns the pace: the user's, or else one that the site's limiter allows.
func (a *app) importRates(cmd *cobra.Command, flags *importFlags, site *url.URL) ([]heed.Rate, error) {
	cfg, err := a.loadConfig()
	if err != nil {
		return nil, err
	}
	var own []heed.Rate
	if api := cfg.Match(site.JoinPath("/api/import/archive")); api != nil {
		if own = api.Rate; api.Repeatable || api.IdempotencyHeader != "" {
			return nil, usagef("AnQiCMS may store a repeated write twice: remove repeatable and idempotency_header from [api.%s]", api.Name)
		}
	}
	for _, rates := range [][]heed.Rate{flags.rates, own, cfg.Rate} {
		if len(rates) > 0 {
			return rates, nil
		}
	}
	if anqicms.Exempt(cmd.Context(), net.DefaultResolver, site.Hostname()) {
		return nil, nil
	}
	return []heed.Rate{anqicms.DefaultRate}, nil
}

// notesShown is how many faults, and how many notices, a real run prints. A dry run prints all.
const notesShown = 10

// importNotes says what is worth knowing before the first of the pending documents is sent.
func importNotes(plan anqicms.Plan, pending int, rates []heed.Rate, most int) (notes []string) {
	for _, fault := range plan.Faults[:min(len(plan.Faults), most)] {
		notes = append(notes, "will not be sent: "+fault)
	}
	if more := len(plan.Faults) - most; more > 0 {
		notes = append(notes, "will not be sent: "+display.Count(more, "other row"))
	}
	notes = append(notes, plan.Notices[:min(len(plan.Notices), most)]...)
	if more := len(plan.Notices) - most; more > 0 {
		notes = append(notes, fmt.Sprintf("more notices, which --dry-run lists: %d", more))
	}
	if len(plan.Custom) > 0 {
		notes = append(notes, fmt.Sprintf("sent as custom fields, which the site ignores unless its model has them: %.300s", strings.Join(plan.Custom, ", ")))
	}
	if len(rates) == 0 || plan.Documents == 0 {
		return notes
	}
	estimate := fmt.Sprintf("%s will take about %s", display.Count(pending, "document"), display.Duration(plan.Duration(pending, rates)))
	if !slices.Equal(rates, []heed.Rate{anqicms.DefaultRate}) {
		return append(notes, estimate+" at the rate given")
	}
	return append(notes,
		fmt.Sprintf("%s at %s, which keeps under the site's default limit; going over it bans this address for an hour", estimate, anqicms.DefaultRate),
		"to go faster, add --rate 10/s if the site's limiter is off or lets this address through, or run heed on the server against loopback: --url http://127.0.0.1:8001")
}

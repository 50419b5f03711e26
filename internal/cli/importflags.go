package cli

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/heed/heed/internal/anqicms"
	"github.com/heed/heed/internal/anqicms/source"
)

// importFlags are the flags of heed import anqicms.
type importFlags struct {
	jobFlags
	source source.Options

	url, siteID, tokenFile, category    string
	settle                              time.Duration
	overwrite, createCategories, dryRun bool
}

func (f *importFlags) add(cmd *cobra.Command) {
	f.job.Workers, f.timeout, f.settle = 1, 2*time.Minute, anqicms.DefaultSettle
	f.source.Map, f.source.Defaults = map[string]string{}, map[string]string{}
	f.jobFlags.add(cmd, "repeatable", "scope", "cache")

	set := cmd.Flags()
	set.Lookup("timeout").Usage = "give up on a request with no reply after this long; 0 for never"
	set.Lookup("workers").Hidden = true // the site takes one document at a time
	set.Lookup("again").Usage = "look every document up again; with --overwrite, also replace text that an editor has changed"
	set.StringVar(&f.url, "url", "", "the site's `URL`, such as https://www.example.com")
	set.StringVar(&f.siteID, "site-id", "", "the site's `ID`, where one installation has several")
	set.StringVar(&f.tokenFile, "token-file", "", "read the token from this `FILE`, not from HEED_ANQICMS_TOKEN")
	set.StringVar(&f.category, "category", "", "the category, by `ID or name`, of the documents that give none")
	set.BoolVar(&f.createCategories, "create-categories", false, "create a category that the site doesn't have, instead of stopping")
	set.BoolVar(&f.source.Draft, "draft", false, "import every document as a draft")
	set.BoolVar(&f.overwrite, "overwrite", false, "update the documents that have changed in the source")
	set.Var(parsed("COLUMN=FIELD", "", addPair(f.source.Map)), "map", "take a field from a column with another name; COLUMN= leaves the column out")
	set.Var(parsed("FIELD=VALUE", "", addPair(f.source.Defaults)), "set", "a field's value for the documents that give none")
	set.Var(parsed("format", "", into(&f.source.Format, source.ParseFormat)), "content-format",
		"text, markdown, html or raw (default: by a file's extension; in a row, HTML if it has tags, else text)")
	set.Var(parsed("zone", "", into(&f.source.Zone, source.ParseZone)), "timezone", "the server's time zone, such as Asia/Shanghai, for converting times that name theirs")
	set.Var(parsed("order", "", into(&f.source.DateOrder, source.ParseDateOrder)), "date-order", "how to read 01/02/2030: dmy or mdy")
	set.StringVar(&f.source.Encoding, "encoding", "", "the source's encoding if it is not UTF-8, such as gbk or windows-1251")
	set.StringVar(&f.source.Sheet, "sheet", "", "the workbook's sheet, if several have documents")
	set.StringSliceVar(&f.source.PostTypes, "post-type", nil, "the `TYPES` to take from a WordPress export, such as post,page (default: post)")
	set.Var(durationFlag(&f.settle), "settle-after", "how long a write whose reply was lost may still take, once the site has stored a later one")
	set.BoolVar(&f.dryRun, "dry-run", false, "check the source and print each document's fields; send nothing")
}

// into returns a flag's setter that stores what parse makes of the text.
func into[T any](value *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*value, err = parse(text)
		return err
	}
}

func addPair(pairs map[string]string) func(string) error {
	return func(text string) error {
		name, value, ok := strings.Cut(text, "=")
		if name = strings.TrimSpace(name); !ok || name == "" {
			return errors.New("write it as a name, an equals sign and a value")
		}
		pairs[name] = strings.TrimSpace(value)
		return nil
	}
}

// importer returns the import that the flags describe, still without its token and transport.
func (f *importFlags) importer() (*anqicms.Importer, error) {
	site, err := anqicms.ParseURL(f.url)
	if err != nil {
		return nil, usagef("--url: %w", err)
	}
	if strings.Trim(f.siteID, "0123456789") != "" {
		return nil, usagef("--site-id is %q: give the number from the admin panel's list of sites", f.siteID)
	}
	if f.category != "" {
		f.source.Defaults["category"] = strings.TrimSpace(f.category)
	}
	return &anqicms.Importer{
		Site:      anqicms.Site{URL: site, ID: f.siteID},
		Overwrite: f.overwrite, CreateCategories: f.createCategories, Settle: max(f.settle, 0), Zone: f.source.Zone,
		Again: f.job.Again, Raw: f.source.Format == source.Raw, MaxWait: f.maxWait,
	}, nil
}

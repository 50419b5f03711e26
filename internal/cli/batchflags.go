package cli

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/heed/heed/internal/batch"
	"github.com/heed/heed/internal/input"
	"github.com/heed/heed/job"
)

// batchFlags say how a file's rows become requests. run and settle share them.
type batchFlags struct {
	jobFlags
	batch batch.Options

	baseURL, encoding, save string
	headers                 []string
	paging                  pagingFlags
	template                batch.TemplateText
	id                      string
	checkURL                string
	checking                batch.Check
}

// add gives cmd all the flags, apart from those named in except. Values that
// may hold a credential are read later, since cobra would quote a bad one.
func (f *batchFlags) add(cmd *cobra.Command, except ...string) {
	f.jobFlags.add(cmd, except...)
	f.batch.MaxBody, f.checking.After = 1<<30, 30*time.Second
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.StringVar(&f.baseURL, "base-url", "", "put relative URLs under this `URL`; its host alone gets the credentials given with -H")
	set.StringArrayVarP(&f.headers, "header", "H", nil, "add a header, written `'Name: value'`, to rows that lack it")
	set.StringVar(&f.encoding, "encoding", "", "the input's encoding, such as gbk or windows-1251, if it is not UTF-8")
	set.StringVar(&f.batch.Sheet, "sheet", "", "the sheet to read, in a workbook that has several")
	set.Var(parsed("I/N", "", f.setShard), "shard", "do only share I of N, counting from 0, so that several hosts can split one input")
	f.paging.add(set)
	set.BoolVar(&f.batch.Verbatim, "no-redact", false, "keep replies as they are, with any credential or cookie in them")
	set.BoolVar(&f.job.SameRows, "same-rows", false, "a token in the rows or the base URL was replaced: go on, and repeat nothing")
	set.BoolVar(&f.job.NewRows, "new-rows", false, "rows that differ from sent ones only in what may be a token are new: send them")
	set.Var(parsed("size", "1GiB", f.setMaxBody), "max-body", "the largest reply body to keep; with --save there is no default")
	set.StringVar(&f.save, "save", "", "keep each body as a file, named by this `TEMPLATE`, such as 'files/{url.path}'; it also takes {url.host}, {filename} and a {column}")

	set.StringVar(&f.template.URL, "url", "", "make a request from each row of a table, with this `TEMPLATE` as its URL and {column} for a cell")
	set.StringVarP(&f.template.Method, "method", "X", "", "with --url: the method (default GET, or POST with a body)")
	set.StringVar(&f.template.JSON, "json-body", "", "with --url: a JSON `TEMPLATE` for the body, such as '{\"name\":\"{name}\",\"age\":{age}}', or @FILE")
	set.StringArrayVar(&f.template.Form, "form", nil, "with --url: a form field, written `'name={column}'`")
	set.StringArrayVarP(&f.template.Multipart, "multipart", "F", nil, "with --url: a field of a multipart form, written `'name={column}'`, or 'name=@{column}' for a file")
	set.StringVar(&f.id, "id", "", "with --url: the `COLUMN` that names each row, or '' for none (default: id, if there is one)")

	set.StringVar(&f.checkURL, "check", "", "settle uncertain writes with a GET of this `TEMPLATE`, such as '/orders/{id}': 2xx is applied, 404 is not")
	set.StringVar(&f.checking.Field, "check-field", "", "with --check: a `PATH` in the JSON reply, such as data.0, that is empty unless the write was applied")
	set.Var(durationFlag(&f.checking.After), "check-after", "with --check: how long a write may take to show")
	set.BoolVar(&f.checking.Trusted, "trust-check", false, "with --check: believe it without first trying it on a write whose fate is known")
	addFlags(cmd, set, except)
}

func (f *batchFlags) setShard(text string) error {
	index, count, _ := strings.Cut(text, "/")
	i, errIndex := strconv.Atoi(index)
	n, errCount := strconv.Atoi(count)
	if errIndex != nil || errCount != nil || i < 0 || i >= n {
		return errors.New("write I/N with I from 0 to N-1: three hosts take 0/3, 1/3 and 2/3")
	}
	f.job.Shard = job.Shard{Index: i, Count: n}
	return nil
}

func (f *batchFlags) setMaxBody(text string) error {
	number := strings.TrimRight(strings.ToUpper(text), "KMGIB ")
	unit := strings.TrimRight(strings.TrimSpace(strings.ToUpper(text)[len(number):]), "IB")
	shift, known := map[string]int{"": 0, "K": 10, "M": 20, "G": 30}[unit]
	n, err := strconv.ParseInt(number, 10, 64)
	if err != nil || !known || n < 1 || n > 1<<(50-shift) {
		return errors.New("write a size such as 500KB, 20MB or 4GB")
	}
	f.batch.MaxBody = n << shift
	return nil
}

// needs lists the flags that mean nothing without another.
var needs = [][2]string{
	{"method", "url"}, {"json-body", "url"}, {"form", "url"}, {"multipart", "url"}, {"id", "url"},
	{"check-field", "check"}, {"check-after", "check"}, {"trust-check", "check"}, {"poll", "until"}, {"until", "poll"},
}

// batchOptions returns the options that come from the flags alone.
func (f *batchFlags) batchOptions(cmd *cobra.Command) (opts batch.Options, err error) {
	changed := cmd.Flags().Changed
	for _, pair := range needs {
		if changed(pair[0]) && !changed(pair[1]) {
			return opts, fmt.Errorf("--%s goes with --%s, which is not given", pair[0], pair[1])
		}
	}
	opts = f.batch
	opts.Header = http.Header{}
	if err := f.paging.read(&opts); err != nil {
		return opts, err
	}
	if changed("save") {
		if opts.Paging.Follows() || opts.Paging.Records != "" || opts.Since != nil || opts.Poll != nil {
			return opts, errors.New("--save does not go with paging or polling: list the files' URLs in one run, and save them in another")
		}
		if opts.Save, err = batch.ParseSave(f.save); err != nil {
			return opts, fmt.Errorf("--save: %w", err)
		}
		if !changed("max-body") {
			opts.MaxBody = 1 << 50
		}
	}
	for _, header := range f.headers {
		if err := batch.ParseHeader(opts.Header, header); err != nil {
			return opts, fmt.Errorf("-H: %w", err)
		}
		name, _, _ := strings.Cut(header, ":")
		opts.HeaderNames = append(opts.HeaderNames, strings.TrimSpace(name))
	}
	if changed("base-url") {
		if opts.Base, err = batch.ParseBaseURL(f.baseURL); err != nil {
			return opts, fmt.Errorf("--base-url: %w", err)
		}
	}
	if changed("check") {
		opts.Check = &f.checking
		if err := opts.Check.SetURL(f.checkURL); err != nil {
			return opts, fmt.Errorf("--check: %w", err)
		}
	}
	if changed("url") {
		if f.template.Header = opts.Header; changed("id") {
			f.template.ID = &f.id
		}
		text := f.template
		if path, ok := strings.CutPrefix(text.JSON, "@"); ok {
			if text.JSON, err = readTemplate(path); err != nil {
				return opts, fmt.Errorf("--json-body: %w", err)
			}
		}
		opts.Template, err = batch.ParseTemplate(text)
	}
	return opts, err
}

func readTemplate(path string) (string, error) {
	file, err := input.Open(path, strings.NewReader(""), "")
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := file.Text()
	if text = strings.TrimRight(text, " \t\n"); err == nil && text == "" {
		err = fmt.Errorf("%s has no template in it: name a file that does", path)
	}
	return text, err
}

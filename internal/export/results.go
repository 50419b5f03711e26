package export

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/heed/heed/internal/input"
	"github.com/heed/heed/internal/jsonpath"
	"github.com/heed/heed/internal/jsontext"
	"github.com/heed/heed/job"
)

// Results are a job's results as they stood at one moment.
type Results struct {
	Name string
	// One of these is nil.
	file *source
	job  *job.Snapshot
}

// Open opens the results at path, or on stdin if path is "-". It reads the job's
// ledger instead if that may have more, or if they are to be joined to an [Input].
func Open(path string, stdin io.Reader, join bool) (*Results, error) {
	if join || job.Unfinished(path) {
		snapshot, err := job.OpenSnapshot(path)
		switch {
		case err == nil:
			return &Results{Name: path, job: snapshot}, nil
		case !errors.Is(err, job.ErrNoSnapshot):
			return nil, err
		case join:
			return nil, fmt.Errorf("%s: %w, which --input needs: name the job's own results file, or run the job's command once more", path, err)
		}
	}
	file, err := openSource(path, stdin)
	if err != nil {
		return nil, err
	}
	return &Results{Name: file.name, file: file}, nil
}

// Close releases the results.
func (r *Results) Close() {
	if r.job != nil {
		r.job.Close()
	} else {
		r.file.close()
	}
}

// Pending counts the items that the job has yet to finish.
func (r *Results) Pending() (count int) {
	for n := 0; r.job != nil && n < r.job.Len(); n++ {
		if r.job.Pending(n) {
			count++
		}
	}
	return count
}

// eachOf visits the results of one of the job's items.
func (r *Results) eachOf(item int, visit func(result) error) error {
	return r.job.EachLine(item, func(line []byte) error { return visit(result{Result: gjson.ParseBytes(line), file: r.Name}) })
}

// each visits the results from the first.
func (r *Results) each(visit func(result) error) (err error) {
	if r.job != nil {
		for item := 0; item < r.job.Len() && err == nil; item++ {
			err = r.eachOf(item, visit)
		}
		return err
	}
	f, err := r.file.read("")
	if err != nil {
		return err
	}
	return input.Each(f.Records(), func(line input.Line) error {
		one := result{parseOneLine(line.Text), r.Name, line.Number}
		if !json.Valid(line.Text) || !one.Get("state").Exists() {
			return one.fault(errors.New("not a result: give the file that 'heed run' wrote, not the one that it read"))
		}
		return visit(one)
	})
}

// A result is one item's, or one page's.
type result struct {
	gjson.Result
	file string // that it is in
	line int
}

// parseOneLine parses JSON, less its spacing if it has several lines.
func parseOneLine(text []byte) gjson.Result {
	if compact := new(bytes.Buffer); bytes.ContainsAny(text, "\r\n") && json.Compact(compact, text) == nil {
		return gjson.Parse(compact.String())
	}
	return gjson.ParseBytes(text)
}

func (r result) fault(err error) error { return &input.Error{File: r.file, Line: r.line, Err: err} }

func (r result) isDone() bool {
	state := r.Get("state").Str
	return state == "done" || state == "exists"
}

func isInBody(path string) bool {
	return path == "body" || strings.HasPrefix(path, "body.")
}

// openBody opens the file that the body is kept in. It returns nil if there is none, or the body has been loaded.
func (r result) openBody() (*os.File, error) {
	name := r.Get("body_file").Str
	if name == "" || r.Get("body").Exists() {
		return nil, nil
	}
	if !filepath.IsLocal(name) {
		return nil, r.fault(errors.New("its body_file is outside the results' folder"))
	}
	file, err := os.Open(filepath.Join(filepath.Dir(r.file), name))
	if err != nil {
		return nil, r.fault(fmt.Errorf("its body cannot be read (%w): keep the folder of bodies beside the results", err))
	}
	return file, nil
}

// loadBody puts a body that is kept in a file into the result. The file's name stands for one that is not text.
func (r *result) loadBody() error {
	file, err := r.openBody()
	if file == nil {
		return err
	}
	defer file.Close()
	text, err := io.ReadAll(file)
	if err != nil {
		return r.fault(err)
	}
	if text = bytes.TrimPrefix(text, []byte(byteOrderMark)); !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		text = []byte(r.Get("body_file").Str)
	}
	whole := bytes.NewBufferString(r.Raw[:len(r.Raw)-1] + `,"body":`)
	if json.Compact(whole, text) != nil {
		whole.Write(jsontext.AppendString(nil, string(text)))
	}
	whole.WriteByte('}')
	r.Result = gjson.Parse(whole.String())
	return nil
}

// eachRecord visits the elements of the list at path or, if something else is there, that.
func (r result) eachRecord(path string, visit func(gjson.Result) error) (found bool, err error) {
	if isInBody(path) {
		if found, err = r.streamRecords(strings.Split(path, ".")[1:], visit); found || err != nil {
			return found, err
		}
		if err = r.loadBody(); err != nil {
			return false, err
		}
	}
	records := jsonpath.Get(r.Result, path)
	if records.IsArray() {
		records.ForEach(func(_, record gjson.Result) bool { err = visit(record); return err == nil })
	} else if records.Type != gjson.Null {
		err = visit(records)
	}
	return records.Type != gjson.Null, err
}

// streamRecords visits a list in a body's file without holding the body, if plain names lead to one.
func (r result) streamRecords(names []string, visit func(gjson.Result) error) (found bool, _ error) {
	file, err := r.openBody()
	if file == nil {
		return false, err
	}
	defer file.Close()
	in := json.NewDecoder(file)
	if !enterList(in, names) {
		return false, nil
	}
	var raw json.RawMessage
	var compact bytes.Buffer
	for in.More() {
		if err = in.Decode(&raw); err != nil {
			break
		}
		compact.Reset()
		_ = json.Compact(&compact, raw) // it has just been decoded
		if err := visit(gjson.Parse(compact.String())); err != nil {
			return true, err
		}
	}
	if err == nil {
		_, err = in.Token()
	}
	if err != nil {
		return true, r.fault(fmt.Errorf("its body, %s, is not whole JSON: %w", file.Name(), err))
	}
	return true, nil
}

// enterList reads as far as the first element of the list that the names lead to.
func enterList(in *json.Decoder, names []string) bool {
	for _, name := range names {
		if token, _ := in.Token(); token != json.Delim('{') {
			return false
		}
		for key, _ := in.Token(); key != name; key, _ = in.Token() {
			if _, isKey := key.(string); !isKey || in.Decode(new(json.RawMessage)) != nil {
				return false
			}
		}
	}
	token, _ := in.Token()
	return token == json.Delim('[')
}

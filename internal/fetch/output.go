package fetch

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/heed/heed/internal/display"
)

// An output is where the parts of a reply go.
type output struct {
	stdout  io.Writer
	body    io.Writer
	headers []io.Writer
	closers []io.Closer
}

func openOutput(options *Options, stdout io.Writer) (*output, error) {
	o := &output{stdout: stdout}
	if display.IsTerminal(stdout) && options.Output != "-" {
		terminal := newTerminal(stdout)
		o.stdout, o.closers = terminal, []io.Closer{terminal}
	}
	var err error
	if o.body, err = o.open(options.Output); err != nil {
		return nil, errors.Join(fmt.Errorf("-o: %w", err), o.close())
	}
	if options.Include || options.Head {
		o.headers = append(o.headers, o.body)
	}
	if options.DumpHeader != "" {
		dump, err := o.open(options.DumpHeader)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("-D: %w", err), o.close())
		}
		o.headers = append(o.headers, dump)
	}
	return o, nil
}

func (o *output) open(name string) (io.Writer, error) {
	if name == "" || name == "-" {
		return o.stdout, nil
	}
	_, err := os.Lstat(name)
	file := &lateFile{created: errors.Is(err, fs.ErrNotExist)}
	if file.file, err = os.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o666); err != nil {
		return nil, err
	}
	o.closers = append(o.closers, file)
	return file, nil
}

func (o *output) close() (err error) {
	for _, c := range o.closers {
		err = errors.Join(err, c.Close())
	}
	return err
}

func (o *output) print(text string) (err error) {
	if text != "" {
		_, err = io.WriteString(o.stdout, text)
	}
	return err
}

func (o *output) writeHeader(resp *http.Response) error {
	for _, w := range o.headers {
		if _, err := io.WriteString(w, headerText(resp)); err != nil {
			return fmt.Errorf("its header could not be saved: %w", err)
		}
	}
	return nil
}

func (o *output) writeBody(body io.Reader) (int64, error) {
	n, err := io.Copy(o.body, body)
	if file, ok := o.body.(*lateFile); ok && err == nil {
		err = file.begin() // an empty body makes an empty file
	}
	if err != nil {
		return n, fmt.Errorf("its body broke off after %s: %w", display.Count(int(n), "byte"), err)
	}
	return n, nil
}

// headerText writes a reply's header as curl does, but sorted: net/http does not keep the order.
func headerText(resp *http.Response) string {
	var text strings.Builder
	header, spell := resp.Header.Clone(), func(name string) string { return name }
	if resp.ProtoMajor == 2 {
		fmt.Fprintf(&text, "HTTP/2 %d \r\n", resp.StatusCode)
		spell = strings.ToLower
	} else {
		fmt.Fprintf(&text, "%s %s\r\n", resp.Proto, resp.Status)
	}
	if len(resp.TransferEncoding) > 0 {
		header["Transfer-Encoding"] = resp.TransferEncoding
	}
	for _, name := range slices.Sorted(maps.Keys(header)) {
		for _, value := range header[name] {
			fmt.Fprintf(&text, "%s: %s\r\n", spell(name), value)
		}
	}
	return text.String() + "\r\n"
}

// A lateFile is opened before anything is sent, so that a bad path costs no
// request, but changed only once there is something to put in it.
type lateFile struct {
	file           *os.File
	created, begun bool
}

func (f *lateFile) begin() error {
	if f.begun {
		return nil
	}
	f.begun = true
	info, err := f.file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	return f.file.Truncate(0)
}

func (f *lateFile) Write(p []byte) (int, error) {
	if err := f.begin(); err != nil {
		return 0, err
	}
	return f.file.Write(p)
}

func (f *lateFile) Close() error {
	err := f.file.Close()
	if f.created && !f.begun {
		return os.Remove(f.file.Name())
	}
	return err
}

// A terminal shows a server's text line by line, with its control characters made harmless.
type terminal struct {
	*io.PipeWriter
	done chan struct{}
}

func newTerminal(w io.Writer) *terminal {
	r, pipe := io.Pipe()
	t := &terminal{pipe, make(chan struct{})}
	go func() {
		defer close(t.done)
		for lines := bufio.NewReaderSize(r, maxInline); ; {
			line, err := lines.ReadSlice('\n')
			fmt.Fprint(w, display.SafeLines(strings.Replace(string(line), "\r\n", "\n", 1)))
			if errors.Is(err, io.EOF) {
				return
			}
		}
	}()
	return t
}

func (t *terminal) Close() error {
	err := t.PipeWriter.Close()
	<-t.done
	return err
}

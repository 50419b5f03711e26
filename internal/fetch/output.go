package fetch

import (
	"bytes"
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

// openOutput settles where the parts of a reply go.
func (f *Fetch) openOutput() (err error) {
	if display.IsTerminal(f.stdout) && f.Output != "-" {
		screen := &terminal{screen: f.stdout}
		f.stdout, f.closers = screen, append(f.closers, screen)
	}
	if f.body, err = f.create(f.Output); err != nil {
		return fmt.Errorf("-o: %w", err)
	}
	if f.header = io.Discard; f.DumpHeader != "" {
		if f.header, err = f.create(f.DumpHeader); err != nil {
			return fmt.Errorf("-D: %w", err)
		}
	}
	if f.Include || f.Head {
		f.header = io.MultiWriter(f.body, f.header)
	}
	return nil
}

func (f *Fetch) create(name string) (io.Writer, error) {
	if name == "" || name == "-" {
		return f.stdout, nil
	}
	_, err := os.Lstat(name)
	file := &lateFile{created: errors.Is(err, fs.ErrNotExist)}
	if file.file, err = os.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o666); err != nil {
		return nil, err
	}
	f.closers = append(f.closers, file)
	return file, nil
}

// A counter counts the bytes written to it.
type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

func (f *Fetch) writeBody(resp *http.Response) (err error) {
	body := io.TeeReader(resp.Body, &f.size)
	if f.Compressed {
		if body, err = unpack(body, resp.Header); err != nil {
			return err
		}
	}
	_, err = io.Copy(f.body, body)
	if file, ok := f.body.(*lateFile); ok && err == nil {
		err = file.begin() // an empty body makes an empty file
	}
	if err != nil {
		return fmt.Errorf("its body broke off after %s: %w", display.Count(int(f.size), "byte"), err)
	}
	return nil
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
	screen io.Writer
	line   []byte // so far
}

func (t *terminal) Write(p []byte) (int, error) {
	t.line = append(t.line, p...)
	end := bytes.LastIndexByte(t.line, '\n') + 1
	if len(t.line) > maxInline {
		end = len(t.line)
	}
	_, err := io.WriteString(t.screen, display.SafeLines(string(t.line[:end])))
	t.line = t.line[end:]
	return len(p), err
}

func (t *terminal) Close() error {
	_, err := io.WriteString(t.screen, display.SafeLines(string(t.line)))
	return err
}

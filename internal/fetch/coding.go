package fetch

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
)

// unpackers are the content codings that --compressed takes off.
var unpackers = map[string]func(io.Reader) (io.Reader, error){
	"identity": func(r io.Reader) (io.Reader, error) { return r, nil },
	"deflate":  func(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) },
	"gzip":     func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) },
	"x-gzip":   func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) },
}

// askForKnownCodings takes out of Accept-Encoding what could not be unpacked,
// such as the br and zstd of a command that was copied from a browser.
func askForKnownCodings(header http.Header) {
	lines, typed := header["Accept-Encoding"]
	if typed && lines == nil {
		return // the user has removed it
	}
	known := slices.DeleteFunc(strings.Split(strings.Join(lines, ","), ","), func(item string) bool {
		coding, _, _ := strings.Cut(strings.ToLower(item), ";")
		return unpackers[strings.TrimSpace(coding)] == nil
	})
	header.Set("Accept-Encoding", cmp.Or(strings.TrimSpace(strings.Join(known, ",")), "gzip"))
}

// unpack takes the codings that header lists off body.
func unpack(body io.Reader, header http.Header) (_ io.Reader, err error) {
	buffered := bufio.NewReader(body)
	if _, err := buffered.Peek(1); err != nil { // as after HEAD, there is nothing to unpack
		return body, nil //nolint:nilerr // reading it gives the error again
	}
	body = buffered
	codings := strings.Fields(strings.ReplaceAll(strings.Join(header.Values("Content-Encoding"), ","), ",", " "))
	for _, coding := range slices.Backward(codings) {
		unpacker := unpackers[strings.ToLower(coding)]
		if unpacker == nil {
			return nil, fmt.Errorf("its body is packed with %.20q, and heed unpacks gzip and deflate: leave out --compressed to get it as it is", coding)
		} else if body, err = unpacker(body); err != nil {
			return nil, fmt.Errorf("its body cannot be unpacked: %w", err)
		}
	}
	return body, nil
}

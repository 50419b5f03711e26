package cache

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"net/textproto"
	"time"
)

// An entry's file is this line, the header as in HTTP/1.1, the body, and a
// CRC-32 of all that. Files are not synced, so the checksum is what keeps a
// power cut from turning into a wrong reply.
const firstLine = "heed-cache 1 status=%d born=%d\n"

var errDamaged = errors.New("the entry is damaged")

// An entry is a reply with its whole body, on disk or on its way there.
type entry struct {
	record
	size int64
	open func() io.ReadCloser
}

// notStored answers a request that must not be sent (RFC 9111 §5.2.1.7).
var notStored = entry{record: record{status: http.StatusGatewayTimeout}, open: func() io.ReadCloser { return http.NoBody }}

// reply returns a response of the caller's own, whose Cache-Status says how it came about.
func (e *entry) reply(how string, header http.Header) Reply {
	resp := &http.Response{
		Status: fmt.Sprint(e.status, " ", http.StatusText(e.status)), StatusCode: e.status, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: header.Clone(), ContentLength: e.size, Body: e.open(),
	}
	resp.Header.Add("Cache-Status", "heed; "+how)
	return Reply{Response: resp, Reused: true}
}

func writeEntry(w io.Writer, rec record, body io.Reader) error {
	head := bytes.NewBuffer(fmt.Appendf(nil, firstLine, rec.status, rec.born.UnixMilli()))
	if err := rec.header.Write(head); err != nil {
		return err
	}
	head.WriteString("\r\n")
	sum := crc32.NewIEEE()
	if _, err := io.Copy(io.MultiWriter(w, sum), io.MultiReader(head, body)); err != nil {
		return err
	}
	_, err := w.Write(sum.Sum(nil))
	return err
}

func readEntry(file io.ReaderAt, size int64) (*entry, error) {
	size = max(size-crc32.Size, 0)
	got, want := crc32.NewIEEE(), make([]byte, crc32.Size)
	if _, err := io.Copy(got, io.NewSectionReader(file, 0, size)); err != nil {
		return nil, err
	}
	if _, err := file.ReadAt(want, size); err != nil || !bytes.Equal(got.Sum(nil), want) {
		return nil, errDamaged
	}

	content := io.NewSectionReader(file, 0, size)
	r := bufio.NewReader(content)
	var status int
	var born int64
	if _, err := fmt.Fscanf(r, firstLine, &status, &born); err != nil {
		return nil, err
	}
	header, err := textproto.NewReader(r).ReadMIMEHeader()
	if err != nil {
		return nil, err
	}
	start, _ := content.Seek(int64(-r.Buffered()), io.SeekCurrent)
	open := func() io.ReadCloser { return io.NopCloser(io.NewSectionReader(file, start, size-start)) }
	return &entry{record{status, http.Header(header), time.UnixMilli(born)}, size - start, open}, nil
}

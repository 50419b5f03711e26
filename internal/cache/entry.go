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

// An entry is a stored reply, open for reading.
type entry struct {
	record
	body  *io.SectionReader
	close func()
}

func (e *entry) openBody() io.ReadCloser {
	return io.NopCloser(io.NewSectionReader(e.body, 0, e.body.Size()))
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
	size -= crc32.Size
	if size < 0 {
		return nil, errDamaged
	}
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
	return &entry{record: record{status, http.Header(header), time.UnixMilli(born)}, body: io.NewSectionReader(file, start, size-start)}, nil
}

package upload

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heed/heed/internal/testenv"
)

func TestAFileThatChangesWhileItIsSentIsCutShort(t *testing.T) {
	for _, later := range []string{"ab", "abcdefgh"} {
		name := filepath.Join(t.TempDir(), "f")
		testenv.Must(t, os.WriteFile(name, []byte("123456"), 0o600))
		file, err := new(Files).Get(Path{Name: name})
		testenv.Must(t, err)
		req := &http.Request{Header: http.Header{}}
		Whole(file).Attach(req)
		_, err = req.Body.Read(make([]byte, 3))
		testenv.Must(t, err)
		testenv.Must(t, os.WriteFile(name, []byte(later), 0o600))
		if rest, err := io.ReadAll(req.Body); len(rest) > 0 || err == nil || !strings.Contains(err.Error(), "has changed") {
			t.Errorf("the rest was %q, with error %v", rest, err)
		}
		req.Body.Close()
	}
}

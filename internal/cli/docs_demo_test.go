//go:build unix

package cli

import (
	"fmt"
	"io"
	"net"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/heed/heed/internal/demo"
	"github.com/heed/heed/internal/testenv"
)

var (
	demoAddr = fmt.Sprint("127.0.0.1:", demoPort)
	prompt   = regexp.MustCompile(`(?m)^\$ `)
	// varying finds what differs from run to run: figures, and which of two equal waits is named.
	varying = regexp.MustCompile(`\d+(\.\d+)?( waits?|ms|s)?|\((quota|Retry-After),`)
	// outcome finds the counts that must be as the page has them.
	outcome = regexp.MustCompile(`\d+ items: .*|\d+ created|\d+ requests checked`)
)

// followWithDemo types a page's commands into one shell, against the real
// "heed demo --serve", and waits to see what the page shows after each.
func (r docsReader) followWithDemo(page string) {
	if testing.Short() {
		r.Skip("the demo's limit is kept to in real time")
	}
	addr := testenv.FreeAddr(r)
	_, port, _ := net.SplitHostPort(addr)
	term := r.openTerminal()
	if !strings.Contains(page, "$ heed demo --serve") {
		term.enter("heed demo --serve --port "+port+" &", "An API is listening…")
	}
	page = strings.NewReplacer(demoAddr, addr, "demo --serve", "demo --serve --port "+port).Replace(page)
	for _, block := range fencedBlock.FindAllStringSubmatch(page, -1) {
		switch block[1] {
		case "jsonl":
			r.write("orders.jsonl", r.local(strings.TrimSpace(block[2])))
		case "console":
			for _, step := range prompt.Split(block[2], -1)[1:] {
				command, shown, _ := strings.Cut(step, "\n")
				if strings.HasPrefix(command, "curl ") {
					time.Sleep(demo.Slow.Window) // a reader takes longer, and so curl begins a window
				}
				term.enter(r.local(command), shown)
			}
		default:
			r.follow(block[1], block[2])
		}
	}
}

// A docsTerminal is a shell that keeps its background jobs from one command to the next.
type docsTerminal struct {
	*jobProcess
	keys io.Writer
}

func (r docsReader) openTerminal() docsTerminal {
	shell := r.command(testenv.Program(r, "bash"))
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	keys, err := shell.StdinPipe()
	testenv.Must(r, err)
	testenv.Must(r, shell.Start())
	r.Cleanup(func() {
		_ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) // with what it left in the background
		_ = shell.Wait()
	})
	return docsTerminal{shell, keys}
}

// enter types a command, and returns when it has succeeded and printed what is shown.
func (t docsTerminal) enter(command, shown string) {
	t.Helper()
	before := len(t.read(t.log))
	printed := func() string { return string(t.read(t.log)[before:]) }
	_, err := fmt.Fprintf(t.keys, "%s\necho \"[exit $?]\"\n", command)
	testenv.Must(t.T, err)
	t.until(command+" has ended", func() bool { return strings.Contains(printed(), "[exit ") })

	// What is in the background may print later.
	want, late := patternOf(shown), strings.HasSuffix(command, "&") || strings.HasPrefix(command, "kill ")
	for deadline := time.Now().Add(time.Minute); late && !want.MatchString(printed()) && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	got := strings.TrimPrefix(printed(), "\ufeff") // a terminal shows no byte order mark
	t.Logf("$ %s\n%s", command, got)
	if !strings.Contains(got, "[exit 0]") || !want.MatchString(got) {
		t.Fatalf("the page has it succeed, and print:\n%s", shown)
	}
}

// patternOf matches output that has the lines shown, in order. "…" stands for anything.
func patternOf(shown string) *regexp.Regexp {
	var lines []string
	for line := range strings.Lines(shown) {
		line = strings.TrimSpace(line)
		if line == "" || line == "…" {
			continue
		}
		var pattern strings.Builder
		exact := append(outcome.FindAllString(line, -1), "")
		for i, rest := range outcome.Split(line, -1) {
			rest = regexp.QuoteMeta(varying.ReplaceAllLiteralString(rest, "\x00"))
			pattern.WriteString(strings.ReplaceAll(rest, "\x00", "(?:"+varying.String()+")") + regexp.QuoteMeta(exact[i]))
		}
		lines = append(lines, `(?m:^ *`+strings.ReplaceAll(pattern.String(), "…", ".*")+`$)`)
	}
	return regexp.MustCompile(strings.Join(lines, `(?s:.*)`))
}

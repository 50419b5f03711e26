package cli

import (
	"bytes"
	"regexp"
	"strings"
	"testing"

	"github.com/heed/heed/internal/push/pushtest"
)

func inChinese(args ...string) (stdout, stderr string) {
	var out, errs bytes.Buffer
	Main(args, strings.NewReader(`{"title":"a","content":"b","draft":"maybe"}`), &out, &errs, func(name string) string {
		return map[string]string{"LANG": "zh_CN.UTF-8"}[name]
	})
	return out.String(), errs.String()
}

func TestHelpInChinese(t *testing.T) {
	han := regexp.MustCompile(`\p{Han}`)
	for _, args := range []string{"import --help", "import anqicms -h", "help import anqicms", "push --help", "help push"} {
		help, _ := inChinese(strings.Fields(args)...)
		for line := range strings.Lines(help) {
			if text := strings.TrimSpace(line); text != "" && !han.MatchString(text) && !strings.HasPrefix(text, "heed ") && !strings.HasPrefix(text, "export ") {
				t.Errorf("%s: %s", args, text)
			}
		}
	}
	if help, _ := inChinese("run", "--help"); han.MatchString(help) {
		t.Error("a command with no translation is half in Chinese")
	}
}

func TestJSONStaysInEnglish(t *testing.T) {
	stdout, stderr := inChinese("import", "anqicms", "-", "--url", "http://127.0.0.1:1", "--category", "1", "--dry-run")
	if !strings.Contains(stdout, "is neither yes nor no") || !strings.Contains(stderr, `不会发送：stdin：第 1 行：draft: "maybe" 既不是`) {
		t.Errorf("stdout: %s\nstderr: %s", stdout, stderr)
	}
}

func TestPushInChinese(t *testing.T) {
	u := newPushUser(t, "baidu", 2)
	u.env = append(u.env, "HEED_LANG=zh", "TZ=Asia/Shanghai")
	u.says(u.push(exitDeferred, pushtest.Sitemap(3)), `3 条链接：完成 2，待处理 1`, `请在 \S+ \S+ \(UTC\S+\) 之后再运行：\n  heed push baidu`)
	u.says(u.push(exitDeferred, "", "--json"), `"advice":"nothing is lost: from \S+Z, run again"`)
}

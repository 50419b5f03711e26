package locale

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestLines(t *testing.T) {
	l := Chinese(time.FixedZone("", 8*3600))
	for english, want := range map[string]string{
		"heed: open a.csv: no such file or directory":                                     "heed: 无法打开 a.csv：文件或文件夹不存在",
		"12 documents: 9 done, 2 already there, 1 failed":                                 "12 篇文档：完成 9，已存在 2，失败 1",
		"heed: will not be sent: a, b.csv: line 3: it has no title; it has no content":    "heed: 不会发送：a, b.csv：第 3 行：没有标题；没有正文",
		"nothing is lost: from 2030-01-01T16:00:00Z, run again:":                          "没有任何丢失：请在 2030-01-02 00:00:00 (UTC+08:00) 之后再运行：",
		"deferred: Baidu answered over quota (HTTP 400)":                                  "已暂缓：百度返回 over quota（超出配额）（HTTP 400）",
		`the site answered "it has no title: 2030-01-01T16:00:00Z"`:                       `网站返回 "it has no title: 2030-01-01T16:00:00Z"`,
		"heed: waiting 2s for x (Retry-After, from the server); batch: #1, 3 URLs":        "heed: 等待 2s：x（Retry-After，来自服务器）；批次：#1, 3 条链接",
		"3/10 done, 1 failed, 2.5/s, 3s left":                                             "已完成 3/10，失败 1，2.5/s, 还需 3s",
		`something new: "a: interrupted", 100%d ${x}`:                                     `something new: "a: interrupted", 100%d ${x}`,
		"results: 100%s ${x}.jsonl":                                                       "结果文件：100%s ${x}.jsonl",
		"  heed push baidu --site 'interrupted: deferred' 2030-01-01T16:00:00Z, deferred": "  heed push baidu --site 'interrupted: deferred' 2030-01-01T16:00:00Z, deferred",
	} {
		var out strings.Builder
		fmt.Fprintln(Writer{l, &out}, english)
		if got := out.String(); got != want+"\n" {
			t.Errorf("%s\n got %swant %s", english, got, want)
		}
	}
}

func TestWhichLocale(t *testing.T) {
	for settings, want := range map[string]bool{
		"LANG=zh_CN.UTF-8": true, "LANG=zh_TW": true, "LC_MESSAGES=zh-Hans LANG=C": true, "HEED_LANG=zh LC_ALL=C": true,
		"LANG=en_US.UTF-8": false, "LC_ALL=C LANG=zh_CN.UTF-8": false, "HEED_LANG=en LANG=zh_CN.UTF-8": false, "LANG=zu_ZA": false,
	} {
		got := FromEnv(func(name string) string {
			_, rest, _ := strings.Cut(" "+settings, " "+name+"=")
			value, _, _ := strings.Cut(rest, " ")
			return value
		})
		if (got != nil) != want {
			t.Errorf("%s: Chinese is %v", settings, got != nil)
		}
	}
}

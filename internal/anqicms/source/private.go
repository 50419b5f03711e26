package source

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/width"
)

var (
	yesWords   = strings.Fields("true 1 1.0 yes y t on x ✓ ✔ √ 是 真 да истина wahr ja vrai oui")
	noWords    = strings.Fields("false 0 0.0 no n f off × ✗ 否 不 假 无 нет ложь falsch nein faux non")
	draftWords = strings.Fields(`draft drafts auto-draft private pending review unpublished unlisted hidden hide protected password
		secret trash trashed deleted archived disabled inactive offline
		草稿 草稿箱 未发布 不发布 待发布 待审 待审核 未审核 审核中 未通过 私密 私有 保密 加密 隐藏 已隐藏 不显示 不公开 未公开 仅自己可见 密码保护
		下架 已下架 未上架 下线 已下线 禁用 停用 关闭 删除 已删除 回收站`)
	liveWords = strings.Fields(`publish published public live visible show online active enabled
		发布 已发布 发表 已发表 正常 公开 显示 上架 已上架 上线 已上线 启用 已审核 通过 已通过 审核通过`)
	plannedWords = strings.Fields("future scheduled planned 定时 定时发布 计划发布")
)

func among(text string, lists ...[]string) bool {
	return slices.Contains(slices.Concat(lists...), strings.ToLower(width.Fold.String(text)))
}

// A mark reads a column by which other systems keep a document from the public.
// Each column is read on its own, so that no "yes" outvotes a "no".
type mark func(b *builder, text string) (private bool, err error)

var marks = func() map[string]mark {
	all := map[string]mark{}
	for _, kind := range []struct {
		read  mark
		names string
	}{
		{privateIfYes, "draft hidden hide private secret unlisted unpublished protected encrypt encrypted deleted headless 草稿 隐藏 私密 私有 保密 加密 删除 下架"},
		{privateIfNo, "published publish public visible 发布 已发布 发表 公开 显示 可见 上架 上线 启用 审核"},
		{privateByStatus, "status visibility publish_status 状态 发布状态 审核状态 显示状态 上架状态 可见性"},
		{privateIfSaid, "state layout access"},
		{privateIfLocked, "password passwd 密码 访问密码 阅读密码 查看密码"},
		{privateIfPast, "expirydate expiry_date unpublishdate"},
	} {
		for name := range strings.FieldsSeq(kind.names) {
			all[name] = kind.read
		}
	}
	return all
}()

var markPrefix = regexp.MustCompile(`^(is_?|post_?|是否|文章|文档)`)

// markNamed returns the mark that a column's key names, such as is_hidden or 是否发布, or nil.
func markNamed(key string) mark { return marks[markPrefix.ReplaceAllString(key, "")] }

// setMark makes a draft of a document that is private or may be.
func setMark(b *builder, field string, v value) error {
	private, err := markNamed(field)(b, v.text)
	if private || err != nil {
		b.Form.Set("draft", "true")
	}
	// The site's model may have a field of this name too. A password is for nobody's eyes.
	if field != "draft" && !strings.Contains(field, "passw") && isASCII(field) {
		b.Form.Set(field, v.text)
	}
	return err
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r > 127 })
}

func privateIfYes(_ *builder, text string) (bool, error) {
	if among(text, noWords, liveWords) {
		return false, nil
	}
	if among(text, yesWords, draftWords) {
		return true, nil
	}
	return true, fmt.Errorf("%.40q is neither yes nor no, so heed cannot tell whether to publish the document: write true or false", text)
}

func privateIfNo(b *builder, text string) (bool, error) {
	if hasDate(value{text: text}) { // some generators date a post with "published"
		if b.Form.Has("publish_time") {
			return false, nil
		}
		return false, setTime(b, "publish_time", value{text: text})
	}
	return privateByStatus(b, text)
}

func hasDate(v value) bool {
	_, err := parseTime(v.text, time.UTC, DayFirst)
	return err == nil
}

func privateByStatus(b *builder, text string) (bool, error) {
	switch {
	case among(text, yesWords, liveWords):
		return false, nil
	case among(text, noWords, draftWords):
		return true, nil
	case among(text, plannedWords): // with no time, it would go out now
		return !b.Form.Has("publish_time"), nil
	}
	return true, fmt.Errorf("%.40q does not say whether to publish the document: write published or draft, or leave the column out with --map COLUMN=", text)
}

// privateIfSaid is for a column that is more often about something else.
func privateIfSaid(_ *builder, text string) (bool, error) { return among(text, draftWords), nil }

func privateIfLocked(b *builder, text string) (bool, error) {
	if among(text, []string{"false", "无"}) {
		return false, nil
	}
	b.Notices = append(b.Notices, "it has a password, which the site's import cannot set, so it is a draft: set the password in the admin panel before you publish it")
	return true, nil
}

func privateIfPast(b *builder, text string) (bool, error) {
	zone := cmp.Or(b.opts.Zone, time.Local)
	end, err := parseTime(text, zone, b.opts.DateOrder)
	return end <= time.Now().In(zone).Format(time.DateTime), err
}

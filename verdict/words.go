package verdict

import (
	"regexp"
	"strings"
)

// A role is what a JSON key says about the object that has it.
type role uint8

const (
	unknown     role = iota // a result, for all heed knows
	aside                   // comes with any reply, good or bad
	results                 // holds the results
	identity                // the object is a record of something
	finding                 // the object is a log entry or the result of a check, whose errors are its content
	flag                    // false for a failure
	state                   // a word or a number, which may say "error"
	oneError                // an error, as an object, a text or a code
	manyErrors              // a list of them
	errorCode               // zero, or an error's code
	errorText               // empty, or an error's message
	plainCode               // a code, of success or of failure
	message                 // words, about success or failure
	caption                 // lesser words
	details                 // more about an error
	waitSeconds             // a wait
	waitMilliseconds
	costs // what the request used
)

// roles has keys in lower case, without separators.
var roles = func() map[string]role {
	m := map[string]role{}
	for r, keys := range map[role]string{
		aside: "requestid reqid rid traceid logid correlationid hostid userid jsonrpc timestamp time ts servertime took elapsed version apiversion " +
			"path method instance warning warnings messages responsemetadata servedby docs docsurl documentationurl moreinfo help hint links " +
			"hasmore needed provided limit remaining reset balance retryable stack trace field param htmlattributions",
		results:          "data result results items records responses response payload value values rows",
		identity:         "id uuid sid name state jobid taskid runid buildid eventid createdat updatedat startedat finishedat completedat progress",
		finding:          "level severity logger valid isvalid passed verified",
		flag:             "ok success succeeded successful issuccess",
		state:            "status stat type object",
		oneError:         "error err exception fault errorresponse haserror iserror",
		manyErrors:       "errors errormessages errorcodes errorlist haserrors failures failed usererrors",
		errorCode:        "errcode errorcode errno errorno errorid errorname errortype",
		errorText:        "errmsg errormsg errormessage errordescription errortext errorinfo",
		plainCode:        "code ret retcode statuscode resultcode responsecode subcode infocode reason",
		message:          "message msg detail description retmsg statusmsg statusmessage resultmsg submsg info",
		caption:          "title note information",
		details:          "details parameters metadata meta baseresp responsestatus headers body cause innererror",
		waitSeconds:      "retryafter retryafterseconds retryaftersec retryaftersecs retryin retryinseconds retrydelay waitseconds backoff backoffseconds",
		waitMilliseconds: "retryafterms retryaftermillis retryaftermilliseconds retryinms retrydelayms waitms backoffms",
		costs:            "usage usagemetadata extensions",
	} {
		for key := range strings.FieldsSeq(keys) {
			m[key] = r
		}
	}
	return m
}()

// roleOf reads error_code, errorCode and "Error Code" alike. It allocates nothing.
func roleOf(key string) role {
	var letters [24]byte
	n := 0
	for i := range len(key) {
		switch c := key[i]; {
		case c == '_' || c == '-' || c == ' ':
		case n == len(letters):
			return unknown
		default:
			letters[n] = c | 0x20 // lower case
			n++
		}
	}
	return roles[string(letters[:n])]
}

// letters returns a code's letters and digits, in lower case.
func letters(code string) string {
	return strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' {
			return r
		}
		return -1
	}, strings.ToLower(code))
}

// These read the [letters] of a code.
var (
	throttleCode = regexp.MustCompile(`^429$|throttl|ratelimit|toomany(requests|calls)|slowdown|requestlimitexceeded|throughputexceeded|qps.*limit|(query|frequency)limit|toofrequent`)
	// settingCode is an error about a limit that the request was trying to set.
	settingCode    = regexp.MustCompile(`invalid|notfound|exists`)
	spentCode      = regexp.MustCompile(`^402$|paymentrequired|(insufficient|outof|notenough|no)(credits?|quota)$|(daily|monthly|usage|billing|credit)(limit|quota)(exceeded|reached)|daily.*overlimit|^quota(exceeded|exhausted)$`)
	declinedCode   = regexp.MustCompile(`^card|card$|declin|insufficientfunds`)
	credentialCode = regexp.MustCompile(`(invalid|expired|missing|revoked|bad)(apikey|userkey|accesskey(id)?|accesstoken)$|(apikey|accesstoken)(invalid|expired|missing|revoked)|unauthenticated|^authfailure`)
	// tokenCode stands in for a 401 inside a success. A 400 or a 403 that has it may mean a token among the request's data.
	tokenCode = regexp.MustCompile(`^(401|unauthori[sz]ed|notauthed|notauthenticated|(invalid|expired|bad)(auth|token|credentials?)|token(expired|revoked|invalid)|auth(entication)?(error|failed|required))(exception)?$`)
)

// These read a message.
var (
	throttleText = regexp.MustCompile(`(?i)rate[ -]limited|rate[ -]limit (\w+ ){0,2}(exceeded|reached|hit)|\b(exceeded|hit|reached) [\w' ]{0,40}rate[ -]limit|` +
		`too many (requests|calls|visits)|(^|(is|was|been|being|request) )throttled|too frequent|过于频繁|太频繁`)
	limitText      = regexp.MustCompile(`(?i)rate limit`)
	declinedText   = regexp.MustCompile(`(?i)declined`)
	credentialText = regexp.MustCompile(`(?i)\b(invalid|incorrect|expired|missing) (api[ _]?key|access[ _]token)|(api[ _]?key|access[ _]token) (is |has )?(invalid|not valid|expired|missing)`)
	waitText       = regexp.MustCompile(`(?i)(?:again|retry|available|wait)(?: in| after| for)? (?:((?:[\d.]+(?:ms|[hms]))+)\b|(\d+(?:\.\d+)?) (millisecond|second|sec|minute|min|hour))`)
	tooLargeText   = regexp.MustCompile(`(?i)limit:? (\d+), (?:used:? \d+, )?requested:? (\d+)`)
	failureText    = regexp.MustCompile(`(?i)error|fail|invalid|denied|forbidden|unauthori|missing|required|exceed|expired|limit|illegal|cannot|unable|(\b|_)(not?|bad)(\b|_)|notfound|` +
		`失败|错误|无效|异常|不存在|不能|非法|过期|频繁`)
	successText = regexp.MustCompile(`(?i)\b(ok|success\w*|succeeded|done|created|accepted|queued|sent|saved|updated|deleted|completed?|received)\b|成功`)
)

// isOneOf compares without regard to case.
func isOneOf(text string, words ...string) bool {
	for _, word := range words {
		if strings.EqualFold(text, word) {
			return true
		}
	}
	return false
}

// saysSuccess recognises the codes and words that stand for "no error".
func saysSuccess(text string) bool {
	return strings.Trim(text, "0") == "" || len(text) == 3 && text[0] == '2' && isDigits(text) ||
		isOneOf(text, "ok", "success", "successful", "succeeded", "none", "null", "false", "no error", "no_error", "noerror", "成功")
}

// saysFailure recognises the words that stand for "error" and say no more.
func saysFailure(text string) bool {
	return isOneOf(text, "error", "err", "fail", "nok", "notok", "ko")
}

// isConstant recognises a code that is written LIKE_THIS.
func isConstant(text string) bool {
	return strings.Contains(text, "_") && strings.Trim(text, "_ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789") == ""
}

func isThrottleCode(code string) bool {
	code = letters(code)
	return throttleCode.MatchString(code) && !settingCode.MatchString(code)
}

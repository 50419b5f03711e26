package heed

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/heed/heed/internal/gate"
)

const (
	// bytesPerToken is how LLM APIs themselves estimate a prompt before admitting it.
	bytesPerToken = 4
	// attachmentTokens stands for an inline image or file, whose size says little about its cost.
	attachmentTokens = 1000
)

// estimateTokens guesses what an LLM request will be charged: its text, and the most output that it allows.
func estimateTokens(body []byte) gate.Cost {
	var cost gate.Cost
	choices := 1.0
	gjson.ParseBytes(body).ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "max_tokens", "max_completion_tokens", "max_output_tokens":
			cost.Output = max(cost.Output, value.Num)
		case "n":
			choices = max(value.Num, 1)
		case "model":
		default:
			cost.Input += promptTokens(value, 0)
		}
		return true
	})
	cost.Output *= choices
	// Repetitive text takes fewer tokens than its length suggests, but not half as many.
	cost.Least = max(cost.Input/2+cost.Output, 1)
	return cost
}

func promptTokens(value gjson.Result, depth int) (tokens float64) {
	const maxDepth = 32
	switch text := value.Str; {
	case value.Type == gjson.JSON && depth < maxDepth:
		value.ForEach(func(_, item gjson.Result) bool {
			tokens += promptTokens(item, depth+1)
			return true
		})
		return tokens
	case len(text) > bytesPerToken*attachmentTokens && (strings.HasPrefix(text, "data:") || depth > 2 && isBase64(text[:1024])):
		return attachmentTokens
	case value.Type == gjson.Number:
		return 1 // a prompt may be given as token ids
	default:
		return float64(len(text)) / bytesPerToken
	}
}

func isBase64(text string) bool {
	return strings.Trim(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/") == ""
}

package payload

import (
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	// bytesPerToken is how LLM APIs themselves estimate a prompt before admitting it.
	bytesPerToken = 4
	// attachmentTokens stands for an inline image or file, whose size says little about its cost.
	attachmentTokens = 1000
)

var (
	// answersOnly matches the paths at which a model answers and nothing else happens.
	// Others that take a model and a prompt start a job, make a file or add to a thread.
	answersOnly = regexp.MustCompile(`(/(completions|embeddings|embed|moderations|rerank|count_tokens|v1/messages|v1/responses|v2/chat|api/chat|api/generate)/?|` +
		`:(generateContent|streamGenerateContent|embedContent|batchEmbedContents|countTokens))$`)
	// speechPath matches calls that only answer whatever their body, which may be a form.
	speechPath = regexp.MustCompile(`/(v1|deployments/[^/]+)/audio/(speech|transcriptions|translations)$`)
	// paintsAtOnce matches the models whose image is in the reply. With others, the same path starts a job.
	paintsAtOnce = regexp.MustCompile(`^(dall-e|gpt-image)-`)
	modelInPath  = regexp.MustCompile(`/(?:models|deployments)/([^/:]+)[/:]`)
)

// readModelCall knows a call to a model by its having both a model and a prompt.
func readModelCall(path string, body gjson.Result) Payload {
	var p Payload
	prompted, acts, choices := false, false, 1.0
	for name, value := range body.All() {
		switch name.Str {
		case "model":
			p.Model = value.Str
		case "max_tokens", "max_completion_tokens", "max_output_tokens":
			p.Output = max(p.Output, value.Num)
		case "n":
			choices = max(value.Num, 1)
		case "conversation", "background", "mcp_servers", "container":
			acts = acts || value.Type != gjson.Null && value.Type != gjson.False
		case "tools": // the server calls these itself, and they may do anything
			acts = acts || value.Get(`#(type=="mcp")`).Exists()
		case "messages", "prompt", "input", "inputs", "contents", "requests", "texts", "documents":
			prompted = true
		case "content":
			prompted = prompted || value.Get("parts").Exists()
		}
	}
	if prompted && p.Model == "" {
		if m := modelInPath.FindStringSubmatch(path); m != nil && answersOnly.MatchString(path) {
			p.Model = m[1]
		}
	}
	if !prompted || p.Model == "" {
		return Payload{ChangesNothing: prompted && strings.HasSuffix(path, "/v1/moderations")} // that has a default model
	}
	for name, value := range body.All() {
		if value.Type != gjson.Number && name.Str != "model" {
			p.Input += promptTokens(value, 0)
		}
	}
	p.Output *= choices
	p.ChangesNothing = !acts && answersOnly.MatchString(path) || strings.HasSuffix(path, "/images/generations") && paintsAtOnce.MatchString(p.Model)
	return p
}

func promptTokens(value gjson.Result, depth int) (tokens float64) {
	const maxDepth = 32
	switch text := value.Str; {
	case value.Type == gjson.JSON && depth < maxDepth:
		for item := range value.Values() {
			tokens += promptTokens(item, depth+1)
		}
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

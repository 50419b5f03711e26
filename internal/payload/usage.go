package payload

import "github.com/tidwall/gjson"

// usageForms are where APIs report a call's tokens. Each path of a side adds to it.
var usageForms = []struct{ input, output []string }{
	{[]string{"usage.prompt_tokens"}, []string{"usage.completion_tokens"}}, // OpenAI's completions and embeddings
	{ // OpenAI's responses, and Anthropic, which counts cached input apart
		[]string{"usage.input_tokens", "usage.cache_creation_input_tokens", "usage.cache_read_input_tokens"}, []string{"usage.output_tokens"},
	},
	{[]string{"usageMetadata.promptTokenCount"}, []string{"usageMetadata.candidatesTokenCount", "usageMetadata.thoughtsTokenCount"}}, // Gemini
	{[]string{"usage.inputTokens"}, []string{"usage.outputTokens"}},                                                                  // Bedrock
	{[]string{"usage.billed_units.input_tokens"}, []string{"usage.billed_units.output_tokens"}},                                      // Cohere
	{[]string{"prompt_eval_count"}, []string{"eval_count"}},                                                                          // Ollama
	{[]string{"usage.total_tokens"}, nil},                                                                                            // embeddings that report nothing else
}

// Usage returns the tokens that a model's reply says were used.
func Usage(reply gjson.Result) (input, output float64, ok bool) {
	sum := func(paths []string) (tokens float64) {
		for _, path := range paths {
			tokens += reply.Get(path).Num
		}
		return tokens
	}
	for _, form := range usageForms {
		if reply.Get(form.input[0]).Type == gjson.Number {
			return sum(form.input), sum(form.output), true
		}
	}
	return 0, 0, false
}

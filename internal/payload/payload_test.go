package payload

import (
	"strings"
	"testing"
)

func TestWhatABodySays(t *testing.T) {
	const chat = `"messages":[{"role":"user","content":"hi"}]`
	for _, c := range []struct {
		path, body, model string
		changesNothing    bool
	}{
		{"/v1/chat/completions", `{"model":"m",` + chat + `}`, "m", true},
		{"/v1/messages", `{"model":"m","max_tokens":9,` + chat + `}`, "m", true},
		{"/v1/embeddings", `{"model":"m","input":["a","b"]}`, "m", true},
		{"/v1/responses", `{"model":"m","input":"hi","background":false}`, "m", true},
		{"/v1beta/models/g-2.5:generateContent", `{"contents":[{"parts":[{"text":"hi"}]}]}`, "g-2.5", true},
		{"/v1beta/models/g:embedContent", `{"content":{"parts":[{"text":"hi"}]}}`, "g", true},
		{"/openai/deployments/mine/chat/completions", `{` + chat + `}`, "mine", true},
		{"/v1/moderations", `{"input":"hi"}`, "", true},
		{"/v1/audio/speech", `{"model":"m","input":"hi"}`, "m", true},
		{"/openai/deployments/mine/audio/transcriptions", "", "", true},
		{"/v1/images/generations", `{"model":"gpt-image-1","prompt":"a cat","background":"opaque"}`, "gpt-image-1", true},

		{"/v1/responses", `{"model":"m","input":"hi","conversation":"c1"}`, "m", false},
		{"/v1/responses", `{"model":"m","input":"pay","tools":[{"type":"function"},{"type":"mcp"}]}`, "m", false},
		{"/v1/images/generations", `{"model":"m","prompt":"a cat"}`, "m", false},
		{"/v1/moderations", `{"post":7,"action":"hide"}`, "", false},
		{"/library/audio/transcriptions", "", "", false},
		{"/v1/videos", `{"model":"m","prompt":"a cat"}`, "m", false},
		{"/v1/threads/t1/messages", `{"model":"m",` + chat + `}`, "m", false},
		{"/v1/messages", `{"to":"+15550100","text":"hi"}`, "", false},
		{"/v1/messages", `{"messages":[{"to":"+15550100"}]}`, "", false},
		{"/cars", `{"model":"T","content":"black"}`, "", false},
		{"/models/t/orders", `{"input":"black"}`, "", false},

		{"/graphql", `{"query":"{ viewer { login } }"}`, "", true},
		{"/gql", `{"query":"# mutation\nquery Q($a: Int) { mutation(a: $a) { ...F } } fragment F on T { id }","variables":{"a":1}}`, "", true},
		{"/graphql", `{"query":"query A { a } mutation B { b }","operationName":"A"}`, "", true},
		{"/graphql", `{"query":"query A { a } mutation B { b }","operationName":"B"}`, "", false},
		{"/graphql", `{"query":"query A { a } mutation B { b }"}`, "", false},
		{"/graphql", `{"query":"fragment F on T { id } mutation { pay { ...F } }"}`, "", false},
		{"/graphql", `{"extensions":{"persistedQuery":{"sha256Hash":"ab"}}}`, "", false},
		{"/saved", `{"query":"{ a }","name":"mine"}`, "", false},
		{"/sql", `{"query":"DELETE FROM users"}`, "", false},
		{"/graphql", `{"query":"` + strings.Repeat("{a", 1<<20) + `"}`, "", false},
	} {
		if p := Read(c.path, []byte(c.body), true); p.Model != c.model || p.ChangesNothing != c.changesNothing {
			t.Errorf("%s %.80s: got %+v", c.path, c.body, p)
		}
	}
}

func TestTheStartOfABodyProvesNothingHarmless(t *testing.T) {
	if p := Read("/v1/responses", []byte(`{"model":"m","input":"a long`), false); p.ChangesNothing {
		t.Errorf("got %+v", p)
	}
}

func TestTokensAreEstimated(t *testing.T) {
	body := `{"model":"m","max_tokens":50,"n":2,"temperature":1,"prompt":"` + strings.Repeat("word", 100) + `"}`
	if p := Read("/v1/completions", []byte(body), true); p.Input != 100 || p.Output != 100 {
		t.Errorf("got %+v", p)
	}
}

module github.com/heed/heed/examples/clients

go 1.26.0

require (
	github.com/openai/openai-go/v3 v3.105.0
	github.com/heed/heed v0.0.0
)

require (
	github.com/coder/websocket v1.8.15 // indirect
	github.com/gofrs/flock v0.13.2 // indirect
	github.com/tidwall/gjson v1.22.1 // indirect
	github.com/tidwall/match v1.2.2 // indirect
	github.com/tidwall/pretty v1.3.2 // indirect
	github.com/tidwall/sjson v1.2.12 // indirect
	golang.org/x/sys v0.51.0 // indirect
)

replace github.com/heed/heed => ../../

module github.com/heed/heed/examples/github

go 1.26.0

require (
	github.com/google/go-github/v93 v93.0.0
	github.com/heed/heed v0.0.0
	golang.org/x/oauth2 v0.38.0
)

require (
	github.com/gofrs/flock v0.13.2 // indirect
	github.com/google/go-querystring v1.2.0 // indirect
	github.com/tidwall/gjson v1.22.1 // indirect
	github.com/tidwall/match v1.2.2 // indirect
	github.com/tidwall/pretty v1.3.2 // indirect
	github.com/valkey-io/valkey-go v1.0.80 // indirect
	github.com/vektah/gqlparser/v2 v2.5.64 // indirect
	golang.org/x/net v0.64.0 // indirect
	golang.org/x/sys v0.51.0 // indirect
	golang.org/x/text v0.44.0 // indirect
)

replace github.com/heed/heed => ../..

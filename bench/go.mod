module github.com/heed/heed/bench

go 1.26.0

require (
	github.com/heed/heed v0.0.0
	github.com/valkey-io/valkey-go v1.0.80
)

require (
	github.com/gofrs/flock v0.13.2 // indirect
	github.com/tidwall/gjson v1.22.1 // indirect
	github.com/tidwall/match v1.2.2 // indirect
	github.com/tidwall/pretty v1.3.2 // indirect
	golang.org/x/sys v0.51.0 // indirect
)

replace github.com/heed/heed => ../

module github.com/heed/heed/bench

go 1.26.0

require github.com/heed/heed v0.0.0

replace github.com/heed/heed => ../

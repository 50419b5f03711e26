// Command heed gets HTTP work through rate-limited APIs as fast as they allow.
package main

import (
	"os"

	"github.com/heed/heed/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr, os.Getenv)) }

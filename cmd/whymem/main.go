// Command whymem says why a job's memory grows.
package main

import (
	"os"

	"whymem/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }

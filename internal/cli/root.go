// Package cli is whymem's commands and their flags. The work is done in internal/app.
package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"whymem/internal/capture/launch"
	"whymem/internal/scrub"
	"whymem/internal/view/text"
	"whymem/python"
)

// The exit codes of every command but run, which passes on the job's.
const (
	exitFailed = 1
	exitUsage  = 2
)

// exitError is an error with its exit code, or a code alone if the message has been printed.
// Any other error is a mistake on the command line.
type exitError struct {
	code int
	error
}

func failed(err error) error {
	if err == nil {
		return nil
	}
	return exitError{exitFailed, err}
}

// Main runs a command line and returns the exit code.
func Main(arguments []string) int {
	root := &cobra.Command{
		Use:   "whymem",
		Short: "whymem says why a job's memory grows",
		Example: `  whymem run -- python train.py
  whymem report
  whymem explain allocator-slack`,
		Version:       python.Version(),
		SilenceErrors: true, SilenceUsage: true, DisableSuggestions: true,
	}
	root.AddCommand(
		runCommand(), reportCommand(), diffCommand(), fixCommand(), checkCommand(), sizeCommand(), attachCommand(), topCommand(),
		exportCommand(), kernelCommand(), testsCommand(), explainCommand(), doctorCommand(), callsCommand(),
	)
	root.SetArgs(arguments)
	command, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	var exit exitError
	if errors.As(err, &exit) {
		if exit.error != nil {
			say("%v", err)
		}
		return exit.code
	}
	say("%v; see: %s --help", err, command.CommandPath())
	if command.Name() == "run" {
		return launch.ExitFailed
	}
	return exitUsage
}

// say writes one line of whymem's own to stderr.
func say(format string, arguments ...any) {
	fmt.Fprintln(os.Stderr, "whymem: "+scrub.Text(fmt.Sprintf(format, arguments...)))
}

func isScreen(out *os.File) bool {
	return term.IsTerminal(int(out.Fd())) && os.Getenv("TERM") != "dumb"
}

func styleFor(out *os.File) text.Style {
	return text.Style{Color: isScreen(out) && os.Getenv("NO_COLOR") == ""}
}

func writeJSON(out io.Writer, value any) error {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(out, scrub.JSON(encoded.String()))
	return err
}

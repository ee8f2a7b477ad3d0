package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"whymem/internal/app/publish"
	"whymem/internal/app/session"
	"whymem/internal/capture/launch"
	"whymem/internal/fault"
	"whymem/internal/view/text"
)

func runCommand() *cobra.Command {
	var given jobFlags
	var quiet bool
	command := &cobra.Command{
		Use:   "run [flags] -- COMMAND...",
		Short: "Run a job, record its memory, and print the verdict",
		Long: `Run a job unchanged, record its memory, and print the verdict on stderr.

The job's exit status becomes whymem's. 123 means that --limit stopped the job,
124 that --for did, 125 that whymem could not start it, 126 that the command is
not executable, and 127 that it was not found.`,
		Example: `  whymem run -- python train.py --epochs 3
  whymem run --remedy gc,trim -- python serve.py
  whymem run --limit auto --limit-signal USR1 --limit-grace 2m -- python train.py
  whymem run -o /scratch/recordings/ --quiet -- ./serve.sh`,
		DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, job []string) error {
			if len(job) == 0 {
				return errors.New("run needs a command, as in: whymem run -- python train.py")
			}
			options, err := given.options(job, command.Flags())
			if err != nil {
				return err
			}
			ran, err := session.Run(job, options)
			if err != nil {
				return notStarted(err)
			}
			if ran.Recording != "" && !quiet {
				printVerdict(ran.Recording)
			}
			launch.Mirror(ran.Status())
			return nil
		},
	}
	given.declare(command.Flags())
	given.metrics.declare(command.Flags())
	command.Flags().StringVar(&given.Publish.MessagePath, "termination-log", publish.PodMessage, "keep the verdict current in this `file` of a pod; '' for none")
	command.Flags().IntVar(&given.Keep, "keep", 0, "delete whymem's oldest recordings in the output folder, leaving `N`")
	command.Flags().BoolVarP(&quiet, "quiet", "q", false, "do not print the verdict")
	return command
}

func printVerdict(path string) {
	defer fault.Handle(func(cause error) { say("no verdict: %v; the recording is %s", cause, path) })
	if shown, r, err := session.Verdict(path, say); err != nil {
		say("no verdict: %v", err)
	} else if r != nil {
		fmt.Fprint(os.Stderr, "\n"+text.Verdict(r, shown, styleFor(os.Stderr)))
	}
}

// notStarted gives the status that a shell would for a job that could not start.
func notStarted(err error) error {
	if refused, ok := errors.AsType[*launch.StartError](err); ok {
		return exitError{refused.ExitCode, err}
	}
	return exitError{launch.ExitFailed, err}
}

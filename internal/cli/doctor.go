package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"whymem/internal/app/doctor"
	"whymem/internal/app/session"
	"whymem/internal/view/text"
	"whymem/python"
)

func doctorCommand() *cobra.Command {
	var interpreter string
	command := &cobra.Command{
		Use:     "doctor",
		Short:   "Say what works on this machine, and why not",
		Example: "  whymem doctor\n  whymem doctor --python .venv/bin/python",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			rows := [][]string{{"ok", "whymem", python.Version() + " on Linux " + session.KernelRelease()}}
			for _, check := range doctor.Examine(interpreter) {
				rows = append(rows, []string{string(check.Outcome), check.Subject, check.Detail})
			}
			_, err := fmt.Fprint(os.Stdout, text.Table(rows))
			return failed(err)
		},
	}
	command.Flags().StringVar(&interpreter, "python", "python3", "the `interpreter` to try the probe in")
	return command
}

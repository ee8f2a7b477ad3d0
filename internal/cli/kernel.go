package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"whymem/internal/app/jupyter"
	"whymem/internal/app/session"
	"whymem/internal/capture/launch"
)

func kernelCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "kernel install|remove",
		Short: "Add a Jupyter kernel that runs under whymem",
		Long: `Add a Jupyter kernel that runs under whymem. In it, %whymem shows the verdict,
and near a limit the running cell is interrupted before anything is killed.`,
		Example:               "  whymem kernel install\n  whymem kernel remove",
		DisableFlagsInUseLine: true,
		RunE:                  func(*cobra.Command, []string) error { return errors.New("kernel needs install or remove") },
	}
	command.AddCommand(kernelInstallCommand(), kernelRemoveCommand(), kernelStartCommand())
	return command
}

func kernelInstallCommand() *cobra.Command {
	var place kernelPlace
	var options kernelOptions
	command := &cobra.Command{
		Use:   "install [flags]",
		Short: "Add the kernel, or bring it up to date",
		Example: `  whymem kernel install
  whymem kernel install --python ~/envs/vision/bin/python --name vision --limit 8G
  whymem kernel install --prefix /opt/conda`,
		Args:                  cobra.NoArgs,
		DisableFlagsInUseLine: true,
		RunE: func(*cobra.Command, []string) error {
			if _, _, err := options.check(); err != nil {
				return err
			}
			folder, err := place.folder()
			if err != nil {
				return err
			}
			return failed(installKernel(folder, place, options))
		},
	}
	place.declare(command.Flags())
	options.declare(command.Flags())
	return command
}

func installKernel(folder string, place kernelPlace, options kernelOptions) error {
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	interpreter, err := jupyter.FindInterpreter(options.python, binary)
	if err != nil {
		return err
	}
	// A kernel starts in its notebook's folder.
	if options.output != "" && !strings.HasPrefix(options.output+"/", "~/") {
		options.output, err = filepath.Abs(options.output)
		if err != nil {
			return err
		}
	}
	options.python = interpreter.Path
	spec := interpreter.Spec
	spec.Argv, spec.DisplayName = options.argv(binary, folder), "Python "+interpreter.Version+" (whymem)"
	if place.name != defaultKernelName {
		spec.DisplayName = place.name + " (whymem)"
	}
	if err := jupyter.Install(folder, spec); err != nil {
		return fmt.Errorf("cannot install the kernel: %w", err)
	}
	say("installed the kernel %q, which runs %s, in %s", spec.DisplayName, interpreter.Path, folder)
	say("choose it in Jupyter, and run %%whymem in a cell; its recordings go to %s", cmp.Or(options.output, jupyter.DefaultStore()))
	say("to remove it: %s", place.removeCommand())
	return nil
}

func kernelRemoveCommand() *cobra.Command {
	var place kernelPlace
	command := &cobra.Command{
		Use:                   "remove [flags]",
		Short:                 "Remove the kernel; its recordings stay",
		Example:               "  whymem kernel remove --name vision",
		Args:                  cobra.NoArgs,
		DisableFlagsInUseLine: true,
		RunE: func(*cobra.Command, []string) error {
			folder, err := place.folder()
			if err != nil {
				return err
			}
			if err := jupyter.Remove(folder); err != nil {
				return failed(err)
			}
			say("removed %s", folder)
			return nil
		},
	}
	place.declare(command.Flags())
	return command
}

// kernelStartCommand is what the kernelspec runs: run, with a socket to the extension and a place for the recording.
func kernelStartCommand() *cobra.Command {
	var options kernelOptions
	var folder string
	command := &cobra.Command{
		Use:     "start --folder KERNELSPEC --python INTERPRETER [flags] -- ARGUMENT...",
		Short:   "Run ipykernel under whymem, for Jupyter",
		Example: "  whymem kernel start --folder ~/.local/share/jupyter/kernels/whymem --python python3 -- -f kernel.json",
		Hidden:  true,
		RunE: func(_ *cobra.Command, arguments []string) error {
			limit, remedies, err := options.check()
			if err != nil {
				return err
			}
			kernel := jupyter.Kernel{Python: options.python, SpecFolder: folder, Arguments: arguments, Recordings: options.output, Keep: options.keep}
			ran, err := kernel.Run(session.Options{
				Limit: limit.Limit, Interrupts: limit.IsSet(), MaxPause: session.DefaultMaxPause, Remedies: remedies, Say: say, Stderr: os.Stderr,
			})
			if err != nil {
				return failed(fmt.Errorf("the kernel did not start: %w", err))
			}
			launch.Mirror(ran.Status())
			return nil
		},
	}
	options.declare(command.Flags())
	command.Flags().StringVar(&folder, "folder", "", "the kernelspec's `folder`")
	_ = command.MarkFlagRequired("folder")
	_ = command.MarkFlagRequired("python")
	return command
}
